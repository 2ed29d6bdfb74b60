"""JSON Lines, each line checked against a schema."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from physnb.clips import raise_all
from physnb.files import PathLike, replacing


def read_lines[T: BaseModel](path: PathLike, schema: type[T]) -> list[T]:
    """Every faulty line is named."""
    try:
        lines = Path(path).expanduser().read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    rows, problems = [], []
    for number, line in enumerate(lines, 1):
        try:
            rows += [schema.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            problems += [": ".join(map(str, (f"line {number}", *one["loc"], one["msg"]))) for one in error.errors()]
    raise_all(f"{path} must be UTF-8, with one JSON object on each line:", problems)
    return rows


def write_lines(path: PathLike, rows: Iterable[BaseModel]) -> None:
    with replacing(path) as scratch:
        scratch.write_text("".join(f"{row.model_dump_json()}\n" for row in rows), encoding="utf-8", newline="\n")
