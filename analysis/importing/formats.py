"""Telling the formats apart."""

import re
from itertools import pairwise
from pathlib import Path

from striate.analysis.importing.options import Format
from striate.analysis.importing.timing import Line, is_number, read_lines
from striate.protocols.errors import StriateError

_ROUNDING_S = 0.011


def format_of(path: Path, stated: Format | None) -> Format:
    """The format of `path`. Where numbers could be read in two ways, the user must have `stated` it."""
    lines, suffix = read_lines(path), path.suffix.lower()
    if _is_motion(lines):
        raise StriateError(
            f"{path} has six numbers a line ({' '.join(lines[0].words[:2])} ...): it is a motion file, not a "
            "paradigm. Leave it out here. striate glm takes it as confounds when it is named "
            "<run>_motion.par and lies beside the image."
        )
    if stated:
        return stated
    if suffix == ".prt" or (lines and lines[0].text.lower().startswith("fileversion")):
        return "prt"
    if suffix in (".par", ".para"):
        return _paradigm_format(lines)
    if lines and not (re.match(r"[-+]?\.?\d", lines[0].text) or _ends_like_fsl(lines[0])):
        return "table"
    if suffix not in (".csv", ".tsv", ".1d"):
        return "fsl"
    if not lines:
        raise StriateError(f"{path} is empty. Give the run's timing file.")
    raise lines[0].error(
        "Nothing says what these numbers are. Add a row of column names; or if they are onset, "
        "duration and weight, give --format fsl."
    )


def _ends_like_fsl(line: Line) -> bool:
    """A first row whose onset is NaN is not a header."""
    return len(line.words) == 3 and all(map(is_number, line.words[1:]))


def _is_motion(lines: list[Line]) -> bool:
    rows = [line.words for line in lines]
    # A paradigm with numbers for names has six too, but its second is a condition's whole number.
    return all(len(row) == 6 and all(map(is_number, row)) for row in rows) and any(
        not float(row[1]).is_integer() for row in rows
    )


def _paradigm_format(lines: list[Line]) -> Format:
    """The third column is a name in mrVista and a duration in FS-FAST, but a name can be a number."""
    rows = [line.words for line in lines]
    numeric = [[is_number(word) for word in row[:5]] for row in rows]
    # A duration with a decimal comma must not pass for a name.
    if not any(third := [is_number("".join(row[2:3]).replace(",", ".")) for row in rows]):
        return "mrvista"
    if all(flags in ([True] * 4, [True] * 4 + [False]) for flags in numeric):
        return "fsfast"
    if len(rows) > 2 and all(flags[:3] == [True] * 3 for flags in numeric):
        gaps_s = (float(after[0]) - float(row[0]) - float(row[2]) for row, after in pairwise(rows))
        if all(abs(gap_s) < _ROUNDING_S for gap_s in gaps_s):
            return "fsfast"
    raise lines[third.index(True)].error(
        "Its third column could be a duration (give --format fsfast), a name (--format mrvista) "
        "or a weight (--format fsl)."
    )
