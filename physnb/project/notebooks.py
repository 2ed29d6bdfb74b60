"""Run notebooks through papermill, with the checks that it lacks."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from physnb.extras import require
from physnb.files import replacing
from physnb.project.sources import ROOT, params

require("notebooks", "Running a notebook", "nbformat", "papermill", "ipykernel")

import nbformat  # noqa: E402
import papermill  # noqa: E402
from traitlets.config import Config  # noqa: E402

BUILD = ROOT / "build"
_WIDGET = "application/vnd.jupyter.widget-view+json"  # which shows as an error once its kernel has gone


def read(name: str, recording_only: bool = False) -> Any:
    """A notebook, or its cells up to the last one tagged `record`."""
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    if recording_only:
        last = max(index for index, cell in enumerate(notebook.cells) if "record" in cell.metadata.get("tags", []))
        del notebook.cells[last + 1 :]
    return notebook


def code(notebook: Any) -> str:
    """The code cells and their tags: what is left when outputs, prose and counters are set aside."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    return "".join(f"# %% {sorted(cell.metadata.get('tags', []))}\n{cell.source}\n" for cell in cells)


def write_code(name: str) -> None:
    """What the costly stages depend on in place of the notebook, so that saving it reruns nothing."""
    notebook, folder = read(name), BUILD / "code" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "all.txt").write_text(code(notebook), encoding="utf-8")
    if any("record" in cell.metadata.get("tags", []) for cell in notebook.cells):
        (folder / "record.txt").write_text(code(read(name, recording_only=True)), encoding="utf-8")


def parameters(name: str, profile: str = "profile") -> dict[str, Any]:
    """A notebook's parameters in a profile of params.yaml, by default the active one."""
    values = params()[profile]
    return {"profile": values["name"], **values[name]}


def execute(name: str, values: dict[str, Any], output: Path, recording_only: bool = False) -> Any:
    """Run a notebook into `output`. papermill only warns of a parameter that the notebook lacks; this refuses."""
    known = papermill.inspect_notebook(str(ROOT / "notebooks" / f"{name}.ipynb"))
    if unknown := [key for key in values if key not in known]:
        raise ValueError(
            f"{name} has no parameter {', '.join(map(repr, unknown))}; it has {', '.join(known)}. See params.yaml."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(read(name, recording_only), output)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not a user's own of the same name
    with tempfile.TemporaryDirectory() as private:  # talk to the kernel through files, not ports that others can read
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{private}/kernel"}})
        options = {"kernel_name": "python3", "progress_bar": False, "stderr_file": sys.stderr, "config": config}
        return papermill.execute_notebook(output, output, values, cwd=ROOT, **options)


def refresh(name: str) -> None:
    """Run a notebook as it stands, and keep its outputs in place, without timings or progress bars."""
    os.environ.update(TQDM_DISABLE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    notebook, executed = read(name), execute(name, {}, BUILD / "notebooks" / f"{name}.ipynb")
    for cell, done in zip(notebook.cells, executed.cells, strict=True):
        if cell.cell_type == "code":
            cell.outputs = [output for output in done.outputs if _WIDGET not in output.get("data", {})]
            cell.execution_count = done.execution_count
    with replacing(ROOT / "notebooks" / f"{name}.ipynb") as scratch:
        nbformat.write(notebook, scratch)
