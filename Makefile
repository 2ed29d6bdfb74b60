PYTHON ?= python3
export BACKBONE ?= mini-wan
BIN := $(CURDIR)/.venv/bin
RUN := PATH="$(BIN):$$PATH"
READY := .venv/ready

.PHONY: heatmap figures everything batch lab notebooks test test-all lint

heatmap: $(READY)  ## the main job: notebooks 00 to 02 for mini-wan
	$(RUN) dvc repro tasks fidelity heatmap
	@echo "The heatmap is figures/mini/mini-wan/heatmap.png"

figures: $(READY)  ## every figure and table
	$(RUN) dvc repro

everything: $(READY)  ## the same, after training the mini models again
	$(RUN) python -m physnb.project train
	$(RUN) dvc commit --force train
	$(RUN) dvc repro

batch: $(READY)  ## the per-backbone notebooks, into figures/<profile>/<backbone>/
	$(RUN) python -m physnb.project run 01_inversion_fidelity "$$BACKBONE"
	$(RUN) python -m physnb.project run 02_probe_heatmaps "$$BACKBONE"

lab: $(READY)  ## GPU containers often have only root, which Jupyter refuses unless told
	$(RUN) jupyter lab notebooks $$(test "$$(id -u)" = 0 && echo --allow-root)

notebooks: $(READY)  ## run the notebooks and store their outputs in place
	for name in notebooks/*.ipynb; do $(RUN) python -m physnb.project refresh "$$(basename $$name .ipynb)" || exit 1; done

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

test test-all: lint  ## lint, the unit tests, and every notebook against its stored outputs
	$(RUN) pytest tests notebooks --nbval --nbval-current-env

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("physnb needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[notebooks,test]'
	touch $@
