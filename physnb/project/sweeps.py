"""The tables of a long sweep, kept with a record of what made them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from physnb.cache import METHOD
from physnb.files import digest_file, replacing
from physnb.fingerprint import fingerprint, plain_inputs
from physnb.project.sources import write_json

Tables = dict[str, pd.DataFrame]
RECORD = "made_by.json"


def _read(folder: Path, wanted: dict[str, Any]) -> Tables | None:
    """A table that was edited, or left by a run that was killed while writing, does not match its digest."""
    if not (folder / RECORD).is_file():
        return None
    made = json.loads((folder / RECORD).read_bytes())
    files = {name: folder / f"{name}.csv" for name in made["tables"]}
    found = {name: digest_file(file) for name, file in files.items() if file.is_file()}
    if made["fingerprint"] != wanted["fingerprint"] or made["method"] != METHOD or found != made["tables"]:
        return None
    how: Any = {"keep_default_na": False, "na_values": [""]}
    return {name: pd.read_csv(file, dtype=dict.fromkeys(made["text"], str), **how) for name, file in files.items()}


def _write(folder: Path, tables: Tables, wanted: dict[str, Any]) -> None:
    for name, table in tables.items():
        with replacing(folder / f"{name}.csv") as scratch:
            table.to_csv(scratch, index=False, lineterminator="\n")
    text = {name for table in tables.values() for name in table.select_dtypes(exclude=["number", "bool"])}
    digests = {name: digest_file(folder / f"{name}.csv") for name in tables}
    write_json(folder / RECORD, wanted | {"tables": digests, "text": sorted(text)})


def kept(function: Callable[[], Mapping[str, pd.DataFrame]], folder: Path, rerun: bool | None, save: bool) -> Tables:
    """The named tables of `function()`, or those in `folder` if the same code made them from the same inputs."""
    if not isinstance(rerun, bool | None):
        raise TypeError(f"rerun must be True, False or None, not {rerun!r}.")
    wanted = {"fingerprint": fingerprint(function, {}), "method": METHOD, "inputs": plain_inputs(function)}
    if not rerun and (tables := _read(folder, wanted)) is not None:
        return tables
    if rerun is False:
        raise ValueError(f"{folder} holds no tables from this code, weights and settings, and rerun is False.")
    tables = {name: table.round(5).reset_index(drop=True) for name, table in function().items()}
    if save:
        _write(folder, tables, wanted)
    return tables
