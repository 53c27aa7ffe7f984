"""Tables as people save them, read as text; and BIDS tables written."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip
from numpy.typing import NDArray

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_text, write_bytes

MISSING = "n/a"


def column_name(header: str) -> str:
    """The name under which `read_table` gives a column: `Trial Type` is `trial_type`."""
    return "_".join(header.lower().split())


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table whose cells are split by tabs, commas or semicolons.

    Headers are lower-cased, cells are trimmed text (`n/a` where empty), empty rows are dropped and
    the index is the line number in the file. No `required` or `optional` column may occur twice.
    """
    text = read_text(path)
    first = next((line for line in text.splitlines() if line.strip(" \t,;")), "")
    reader = csv.reader(io.StringIO(text), delimiter=max("\t;,", key=first.count), skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[reader.line_num] = cells
            if any("\n" in cell and reader.dialect.delimiter in cell for cell in row):
                raise csv.Error("a quotation that was opened above runs on to here")
    except csv.Error as error:
        raise StriateError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from error
    if not rows:
        raise StriateError(f"{path} is empty; it needs the columns {', '.join(required)}.")
    header = [column_name(name) for name in rows.pop(min(rows))]
    while not header[-1]:
        header.pop()
    for name in required:
        if name not in header:
            raise StriateError(f"{path}: its first row names no column {name!r}. {suggestion(name, header)}")
    if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise StriateError(f"{path} has two columns named {twice[0]!r}. Rename one.")
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise StriateError(
                f"{path}, line {line} has {len(cells)} cells but the header has {len(header)}. "
                "Use one separator throughout."
            )
    body = [
        [cell or MISSING for cell in (cells + [""] * len(header))[: len(header)]] for cells in rows.values()
    ]
    return pd.DataFrame(body, columns=header, index=list(rows), dtype=object)


def numbers(table: pd.DataFrame, column: str, path: Path) -> NDArray[np.float64]:
    """A column of `read_table` as floats, with NaN for `n/a`."""
    values: NDArray[np.float64] = pd.to_numeric(table[column], errors="coerce").to_numpy(float)
    bad = ~np.isfinite(values) & ~table[column].str.lower().isin([MISSING, "na", "nan"]).to_numpy(bool)
    if bad.any():
        line = table.index[bad][0]
        raise StriateError(
            f"{path}, line {line}: {column} is {table[column][line]!r}. "
            "Write a plain number with a decimal point, such as 12.5."
        )
    return values


def write_table(path: Path, table: pd.DataFrame, header: bool = True) -> None:
    """Write a BIDS TSV file, compressed if `path` ends in .gz."""
    content = table.to_csv(sep="\t", index=False, header=header, na_rep=MISSING, lineterminator="\n").encode()
    write_bytes(path, igzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
