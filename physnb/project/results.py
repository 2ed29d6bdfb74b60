"""Read the tables of all a profile's backbones, for the notebooks that compare them."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

import physnb
from physnb.names import BACKBONES
from physnb.project import sources
from physnb.published import PUBLISHED


def _files(profile: str, name: str) -> dict[str, Path]:
    """By backbone: the named ones in their order, then the user's own."""
    folder = sources.ROOT / "data" / "results" / profile
    found = {file.relative_to(folder).parts[0]: file for file in folder.glob(f"*/{name}.csv")}
    return {
        one: found[one]
        for one in [*(known for known in BACKBONES if known in found), *sorted(found - BACKBONES.keys())]
    }


def _read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file, dtype={"split": str, "category": str})


def by_backbone(profile: str, name: str) -> dict[str, pd.DataFrame]:
    """The table `name` of each backbone that has it."""
    return {backbone: _read(file) for backbone, file in _files(profile, name).items()}


def studies(profile: str, name: str) -> pd.DataFrame:
    """One table of notebook 02, for each of the profile's datasets and each backbone that has it.

    A table made on other clips or splits than the dataset's first cannot be compared, and is left out with a note.
    """
    tables = []
    for dataset in sources.params()[profile]["datasets"]:
        first = None
        for backbone, file in _files(profile, f"{dataset}/{name}").items():
            made = json.loads(file.with_name("settings.json").read_bytes())
            how = {key: made[key] for key in ("protocol", "seeds", "clips")}
            if how != (first := first or how):
                print(
                    f"Left out: the {name} of {backbone} on {dataset}, made with {how} and not {first}.",
                    file=sys.stderr,
                )
                continue
            tables.append(_read(file).assign(dataset=dataset, backbone=backbone, protocol=made["protocol"]))
    if not tables:
        raise FileNotFoundError(f"The {profile} profile has no results yet. `make heatmap` makes the first.")
    return pd.concat(tables, ignore_index=True)


def sizes(generators: Iterable[str]) -> pd.DataFrame:
    """The `width` and `parameters` of those that are named backbones. A published one is not downloaded."""
    found = {}
    for name in (name for name in generators if name in BACKBONES):
        if name in PUBLISHED:
            found[name] = PUBLISHED[name].width, PUBLISHED[name].parameters
        elif Path(BACKBONES[name]).is_dir():
            model = physnb.load_backbone(name, device="cpu")
            found[name] = model.width, model.transformer.num_parameters()
    return pd.DataFrame.from_dict(found, "index", columns=["width", "parameters"])
