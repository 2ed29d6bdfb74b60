"""The commands behind the stages of dvc.yaml and the targets of the Makefile."""

import json
import os
import subprocess
import sys
from typing import Any

from physnb.project import ROOT, Run, notebooks, sources
from physnb.project.cost import cost

# Sixteen frames, and no control with random weights, which would double the time.
VJEPA2 = {"backbone": "vjepa2-vitl", "dataset": "voe-360", "frames": 16, "random_weights": None}


def dataset(name: str) -> None:
    from physnb.mini import datasets

    datasets.save(name, ROOT / "data" / "datasets" / name)


def train(name: str) -> None:
    """On a GPU, or as two processes of one thread each, which is a third faster than one process of two."""
    import torch

    two = (
        []
        if torch.cuda.is_available()
        else "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1".split()
    )
    command = [sys.executable, *two, "-m", "physnb.mini.train", name]
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def samples(profile: str, backbone: str) -> None:
    from physnb.mini.quality import sample_quality

    results = Run(profile, backbone, save=True)
    results.table("sample_quality", sample_quality(results.model()))


def _execute(name: str, values: dict[str, Any], dataset: str, recording_only: bool = False) -> None:
    results = Run(values["profile"], values.get("backbone", ""), dataset=dataset)
    output = results.path("build/notebooks", f"{name}.ipynb")
    notebooks.execute(name, values | {"save": True}, output, recording_only)
    if not recording_only:
        output.with_suffix(".json").write_text(json.dumps(values) + "\n")
        print(f"Ran {output.relative_to(ROOT)}; its figures are in {results.path('figures', '').relative_to(ROOT)}")


def run(name: str, backbone: str = "", dataset: str = "", recording_only: bool = False) -> None:
    given = {key: value for key, value in (("backbone", backbone), ("dataset", dataset)) if value}
    _execute(name, notebooks.parameters(name) | given, dataset, recording_only)


def record(name: str, backbone: str, dataset: str) -> None:
    run(name, backbone, dataset, recording_only=True)


def sweep(name: str, backbone: str) -> None:
    """A frozen sweep of the mini profile, afresh. Notebook 04 has one backbone, and so no such parameter."""
    given = {} if name == "04_width_trend" else {"backbone": backbone}
    _execute(name, notebooks.parameters(name, "mini") | given | {"rerun": True}, "", recording_only=True)


def vjepa2() -> None:
    _execute("02_probe_heatmaps", notebooks.parameters("02_probe_heatmaps", "mini") | VJEPA2, "voe-360")


def speed() -> None:
    _execute("12_speed", notebooks.parameters("12_speed", "mini"), "")


def batch(backbone: str, dataset: str) -> None:
    """Every notebook that a backbone can run, by default the profile's first. Given a dataset, notebook 02 alone."""
    from physnb.names import is_generator

    profile = sources.params()["profile"]
    backbone = backbone or profile["backbones"][0]
    for name in [dataset] if dataset else profile["datasets"]:
        run("02_probe_heatmaps", backbone, name)
    if dataset:
        return
    if is_generator(backbone, sources.revision(backbone)):
        run("01_inversion_fidelity", backbone)
        run("03_interventions", backbone)
        run("05_steps_and_heun", backbone)
    run("08_physical_parameters", backbone, profile["08_physical_parameters"]["dataset"])
    run("09_controls", backbone)


def sweeps() -> None:
    """Every frozen sweep that dvc.yaml lists."""
    for one in sources.stages()["sweep"]["foreach"].values():
        sweep(one["notebook"], one["backbone"])


def _repro(*arguments: str) -> None:
    if failure := subprocess.run([sys.executable, "-m", "dvc", "repro", *arguments], cwd=ROOT).returncode:
        sys.exit(failure)


def main_job() -> None:
    profile = sources.params()["profile"]
    _repro(*profile["main_job"])
    print("Heatmaps are in", f"figures/{profile['name']}/<backbone>/<dataset>/heatmap.png")


def fetch() -> None:
    """Forced, since a record that came with a clone says nothing of this machine's cache."""
    profile = sources.params()["profile"]
    stages = {"model": profile["backbones"], "download": profile["downloads"], "dataset": profile["simulated"]}
    _repro("--force", "--single-item", *(f"{stage}@{name}" for stage, names in stages.items() for name in names))
    if profile["prompted"] and not (roles := profile["06_physis_lang_captions"]).get("url"):
        from physnb.lang import models

        for name in {roles["captioner"], roles["writer"], roles.get("judge", models.JUDGE)}:
            print("Fetched", name, "into", models.load_model(name).weights.folder)


if __name__ == "__main__":
    of_stages = (
        dataset,
        train,
        samples,
        run,
        record,
        sweep,
        vjepa2,
        speed,
        sources.model,
        sources.download,
        notebooks.write_code,
    )
    commands = (*of_stages, batch, sweeps, main_job, fetch, cost, notebooks.refresh)
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
