"""The commands behind the stages of dvc.yaml and the targets of the Makefile."""

from __future__ import annotations

import json
import os
import subprocess
import sys

from physnb.project import ROOT, Run, notebooks


def dataset(name: str) -> None:
    from physnb.mini import datasets

    datasets.save(name, ROOT / "data" / "datasets" / name)


def train() -> None:
    """Two processes of one thread each, which is a third faster than one process of two."""
    launch = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 -m physnb.mini.train"
    subprocess.run([sys.executable, *launch.split()], cwd=ROOT, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def samples(profile: str, backbone: str) -> None:
    from physnb import load_backbone
    from physnb.mini.quality import sample_quality

    Run(profile, backbone, save=True).table("sample_quality", sample_quality(load_backbone(backbone)))


def run(name: str, backbone: str = "", recording_only: bool = False) -> None:
    values = notebooks.parameters(name)
    values.update(save=True, **({"backbone": backbone} if backbone else {}))
    results = Run(values["profile"], backbone)
    output = results.path("build/notebooks", f"{name}.ipynb")
    notebooks.execute(name, values, output, recording_only)
    if not recording_only:
        output.with_suffix(".json").write_text(json.dumps(values) + "\n")
        print(f"Ran {output.relative_to(ROOT)}; its figures are in {results.path('figures', '').relative_to(ROOT)}")


def record(name: str, backbone: str) -> None:
    run(name, backbone, recording_only=True)


if __name__ == "__main__":
    commands = (dataset, train, samples, run, record, notebooks.write_code, notebooks.refresh)
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
