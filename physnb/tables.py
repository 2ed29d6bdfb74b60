"""Write a table that is safe to open in a spreadsheet."""

import re

import pandas as pd

from physnb.files import PathLike, replacing

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\w +'-]*$)")  # a sign and plain words, as in "+ reasoning", can run nothing


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(path: PathLike, table: pd.DataFrame) -> None:
    """A CSV in UTF-8. Text that a spreadsheet would run as a formula, such as a file's name, gets a leading quote."""
    with replacing(path) as scratch:
        named = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
        named.map(_as_text).to_csv(scratch, index=False)
