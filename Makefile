PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
export BACKBONE
export DATASET
BIN := $(CURDIR)/.venv/bin
RUN := PATH="$(BIN):$$PATH"
READY := .venv/ready
REPEATABLE := $(filter-out notebooks/12_%,$(wildcard notebooks/*.ipynb))  # 12's outputs are timings

.PHONY: heatmap figures everything batch cost fetch benchmark lab notebooks test test-all lint

heatmap: $(READY)  ## the main job: notebooks 00 to 02 for mini-wan; under the paper profile, Wan's heatmap on IntPhys
	$(RUN) python -m physnb.project main_job

figures: $(READY)  ## every figure and table
	$(RUN) dvc repro

everything: $(READY)  ## the same, after the frozen stages: training the mini models, V-JEPA 2, the long sweeps and the benchmark
	for name in mini-wan mini-cogvideox mini-ltx mini-videomae; do $(RUN) python -m physnb.project train $$name || exit 1; done
	$(RUN) python -m physnb.project vjepa2
	$(RUN) python -m physnb.project sweeps
	$(RUN) python -m physnb.project speed
	$(RUN) dvc repro code
	$(RUN) dvc commit --force train vjepa2 sweep evolution students speed
	$(RUN) dvc repro

batch: $(READY)  ## the per-backbone notebooks, into figures/<profile>/<backbone>/
	$(RUN) python -m physnb.project batch "$$BACKBONE" "$$DATASET"

cost: $(READY)  ## the paper profile's downloads, disk space and transformer passes
	@$(RUN) python -m physnb.project cost

fetch: $(READY)  ## the profile's weights, datasets and prompt embeddings; all else then runs offline
	$(RUN) python -m physnb.project fetch

benchmark: $(READY)  ## every row of docs/speed.md against the authors' recipe, as CSV
	@$(RUN) python -m physnb.speed

lab: $(READY)  ## GPU containers often have only root, which Jupyter refuses unless told
	$(RUN) jupyter lab --LabApp.default_url=/lab/tree/notebooks $$(test "$$(id -u)" = 0 && echo --allow-root)

notebooks: $(READY)  ## run the notebooks and store their outputs in place
	for name in $(REPEATABLE); do $(RUN) python -m physnb.project refresh "$$(basename $$name .ipynb)" || exit 1; done

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

test test-all: lint  ## lint, the unit tests, and the main notebooks, or all, against their stored outputs
	$(RUN) OMP_NUM_THREADS=1 pytest $(VALIDATED) tests --nbval --nbval-current-env -n 2 --dist loadscope

test: VALIDATED = notebooks/0[012]_*.ipynb notebooks/13_*.ipynb
test-all: VALIDATED = $(REPEATABLE)
test-all: export PHYSNB_ALL = 1

$(READY): pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("physnb needs Python 3.14: make PYTHON=/path/to/python3.14")'
	.venv/bin/python -c 'import pip, sys; assert sys.version_info >= (3, 14)' 2>/dev/null || $(PYTHON) -m venv --clear .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[notebooks,test]'
	touch $@
