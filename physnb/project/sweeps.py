"""The tables of a long sweep, kept with a record of what made them."""

import json
import sys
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


def _mismatch(folder: Path, wanted: dict[str, Any]) -> str | None:
    """Why the stored tables will not do. One that a killed run left half replaced fails its digest too."""
    if not (folder / RECORD).is_file():
        return "there are none"
    made, inputs = json.loads((folder / RECORD).read_bytes()), json.loads(json.dumps(wanted["inputs"]))
    if (made["fingerprint"], made["method"]) != (wanted["fingerprint"], METHOD):
        changed = [name for name in made["inputs"] | inputs if made["inputs"].get(name) != inputs.get(name)]
        return f"they were made with other {', '.join(changed) or 'code'}"
    files = {folder / f"{name}.csv": stored for name, stored in made["tables"].items()}
    edited = [file.name for file, stored in files.items() if not file.is_file() or digest_file(file) != stored]
    return f"{', '.join(edited)} has changed since" if edited else None


def _read(folder: Path) -> Tables:
    made = json.loads((folder / RECORD).read_bytes())
    how: Any = {"dtype": dict.fromkeys(made["text"], str), "keep_default_na": False, "na_values": [""]}
    return {name: pd.read_csv(folder / f"{name}.csv", **how) for name in made["tables"]}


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
    if not rerun:
        if (reason := _mismatch(folder, wanted)) is None:
            return _read(folder)
        if rerun is False:
            raise ValueError(f"The tables in {folder} cannot be used: {reason}, and rerun is False.")
        if (folder / RECORD).is_file():
            print(f"Running {function.__name__} in place of reading its stored tables: {reason}.", file=sys.stderr)
    tables = {name: table.round(5).reset_index(drop=True) for name, table in function().items()}
    if save:
        _write(folder, tables, wanted)
    return tables
