"""The suites' names, and their CSV and JSON files as tables."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from physnb.files import PathLike
from physnb.manifest import read_rows

# How many videos a whole run has.
SUITES = {
    "phygenbench": 160,
    "videophy2": 600,
    "videophy2-hard": 180,
    "physics-iq": 198,
    "physics-iq-verified": 198,
    "phyground": 250,
}
PHYGENBENCH = {"Force": "Mechanics", "Light": "Optics", "Heat": "Thermal"}
PHYGENBENCH |= dict.fromkeys(("Physical Properties", "Chemical Properties"), "Material")
GENERAL = ["sa", "ptv", "persistence"]  # PhyGround's ratings beside its laws
DOMAINS = {
    "Solid-Body": ["gravity", "inertia", "momentum", "impenetrability", "collision", "material"],
    "Fluid": ["buoyancy", "displacement", "flow_dynamics", "boundary_interaction", "fluid_continuity"],
    "Optical": ["reflection", "shadow"],
}


def family(name: str) -> str:
    if name not in SUITES:
        raise ValueError(f"There is no benchmark {name!r}; there are {', '.join(SUITES)}.")
    return name.removesuffix("-hard").removesuffix("-verified")


def having(table: pd.DataFrame, columns: Sequence[str], source: Any) -> pd.DataFrame:
    """`table`, if each of these columns is there and filled."""
    if table.empty or (missing := [name for name in columns if name not in table]):
        raise ValueError(
            f"{source} has no {'rows' if table.empty else ', '.join(missing)}. Is it another kind of file?"
        )
    blank = table[list(columns)].isna() | (table[list(columns)] == "")
    if blank.any(axis=None):
        row, name = blank.stack().idxmax()
        raise ValueError(f"In {source}, entry {row + 1} has no {name}.")
    return table


def csv_table(path: PathLike, column: str) -> pd.DataFrame:
    """All as text, with the names in lower case. `column` is one that the header must have."""
    _, header, rows = read_rows(Path(path).expanduser(), column)
    if long := [number for number, cells in rows if any(cells[len(header) :])]:
        raise ValueError(f"In {path}, row {long[0]} has more cells than the header.")
    return pd.DataFrame([dict(zip(header, cells, strict=False)) for _, cells in rows])


def json_table(path: PathLike, within: str = "") -> pd.DataFrame:
    """A list of objects, which may stand under the key `within`."""
    try:
        found = json.loads(Path(path).expanduser().read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    records = found.get(within) if isinstance(found, dict) else found
    if not isinstance(records, list) or not all(isinstance(one, dict) for one in records):
        raise ValueError(f"{path} holds no list of objects{f', bare or under {within!r}' if within else ''}.")
    return pd.DataFrame(records)


def numbers(column: pd.Series, low: float, high: float, source: Any) -> pd.Series:
    """A blank stays missing."""
    found = pd.to_numeric(column, errors="coerce")
    if len(wrong := column[column.notna() & (column != "") & ~found.between(low, high)]):
        entry = f"entry {column.index.get_loc(wrong.index[0]) + 1} has {column.name} {wrong.tolist()[0]!r}"
        raise ValueError(f"In {source}, {entry}; it must be a number from {low} to {high}.")
    return found.astype(float)


def hard(table: pd.DataFrame, source: Any) -> pd.DataFrame:
    """VideoPhy-2's hard rows."""
    flags = having(table, ["is_hard"], source).is_hard.astype(str).str.lower().replace({"true": "1", "false": "0"})
    return table[numbers(flags, 0, 1, source) == 1]


def bare(captions: pd.Series) -> pd.Series:
    """VideoPhy-2 writes one caption with and without quotes."""
    return captions.str.strip("\"' ")
