"""Clips from a CSV manifest."""

import csv
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from physnb.clips import Clips, VideoFile, raise_all, unreadable

_DECODED_ON_REFUSAL = 100  # clips
_PLAUSIBLE = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "plausible"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "implausible"), False),
    "": None,
}


def read_rows(path: Path, column: str) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The separator that finds `column`, the header, and the rows that are not blank with their numbers."""
    for separator in ",;\t":
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                cells = [[cell.strip() for cell in row] for row in csv.reader(file, delimiter=separator)]
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"{path} is not a CSV file in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
        rows = [(number, row) for number, row in enumerate(cells, 1) if any(row)]
        if rows and column in (header := [name.lower() for name in rows[0][1]]):
            return separator, header, rows[1:]
    found = f"it holds {separator.join(rows[0][1])[:80]!r}" if rows else "the file is blank"
    raise ValueError(f"The first row of {path} must name its columns, one of them {column!r}; {found}.")


def _seconds(row: dict[str, str], column: str) -> float | None:
    if not row.get(column):
        return None
    try:
        seconds = float(row[column])
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{column} is {row[column]!r}; write seconds, such as 1.5")
    return seconds


def _located(folder: Path, name: str) -> tuple[Path, tuple[int, int]]:
    """The file that a row names, and what tells it from others by whatever name."""
    # macOS writes an accent as a second character and other systems as one, in file names and in spreadsheets alike.
    for form in ("NFC", "NFD"):
        with suppress(FileNotFoundError, NotADirectoryError):
            status = (path := folder / os.path.expanduser(normalize(form, name))).stat()
            return path, (status.st_dev, status.st_ino or hash(path.resolve()))
    raise ValueError(f"{folder / name} does not exist")


def _parse(row: dict[str, str], folder: Path) -> tuple[dict[str, Any], VideoFile, object]:
    if row.get("plausible", "").lower() not in _PLAUSIBLE:
        raise ValueError(f"plausible is {row['plausible']!r}; write 1 or 0, true or false, yes or no")
    if not row["path"]:
        raise ValueError("path is empty")
    start, end, (path, file) = _seconds(row, "start"), _seconds(row, "end"), _located(folder, row["path"])
    source = VideoFile(path, start, end)
    if source.end is not None and source.end <= (source.start or 0):
        raise ValueError("end is not after start")
    parsed = {"plausible": _PLAUSIBLE[row.get("plausible", "").lower()], "start": source.start, "end": source.end}
    record = {name: parsed.get(name, normalize("NFC", value) or None) for name, value in row.items() if name}
    return record, source, (file, start or 0, end, record.get("category"))


def read_manifest(path: Path) -> Clips:
    """The clips that a CSV lists, with paths relative to it. All problems are reported together."""
    separator, header, rows = read_rows(path, "path")
    repeated = [f"the column {name!r} appears twice" for name in set(header) if name and header.count(name) > 1]
    problems: dict[int, object] = {}
    first: dict[object, tuple[int, object]] = {}
    numbers, records, sources, folder = [], [], [], path.absolute().parent
    for number, cells in rows:
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"it has {len(cells)} cells, but the header has {len(header)}")
            row = dict(zip(header, cells + [""] * len(header), strict=False))
            if separator == ";":  # which spreadsheets write where the comma is the decimal mark
                row |= {name: row[name].replace(",", ".") for name in row.keys() & {"start", "end"}}
            record, source, clip = _parse(row, folder)
            earlier, scene = first.setdefault(clip, (number, record.get("scene")))
            if scene != record.get("scene"):
                raise ValueError(f"row {earlier} has this clip in another scene, so a probe could be tested on it too")
        except (OSError, ValueError) as error:
            problems[number] = error
        else:
            numbers.append(number)
            records.append(record)
            sources.append(source)
    # The manifest must be mended anyway, so if that is quick, say now what `activations` would find next.
    if (problems or repeated) and len(sources) <= _DECODED_ON_REFUSAL:
        problems |= {number: why for number, why in zip(numbers, unreadable(sources), strict=True) if why}
    listed = repeated + [f"row {number}: {problems[number]}" for number in sorted(problems)]
    raise_all(f"{path} cannot be used:", listed if rows else ["it lists no clips"])
    return Clips(pd.DataFrame(records), sources)
