"""A run's nuisance regressors and head motion, from a confounds table or an FSL motion file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_text
from striate.protocols.geometry import Floats
from striate.protocols.tables import column_name, numbers, read_table

ENDINGS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv", "_motion.par")
"""In order of preference."""
MOTION = ("rot_x", "rot_y", "rot_z", "trans_x", "trans_y", "trans_z")
"""Radians, then millimetres: the order of FSL's columns."""
NONE = "none"
_UNSTEADY = "non_steady_state_outlier*"
_DISPLACEMENT = "framewise_displacement"
_HEAD_RADIUS_MM = 50.0


@dataclass(frozen=True)
class Confounds:
    values: Floats
    """(volumes, columns), each with mean 0 and SD 1."""
    names: list[str]
    """Of those columns. Constant ones are left out."""
    motion_mm: Floats | None
    """Framewise displacement, 0 at the first volume: (volumes,)."""
    unsteady: Flags
    """The volumes that the file marks as taken before the signal settled: (volumes,)."""
    available: list[str]
    """Every column of the file."""

    @classmethod
    def empty(cls, n_volumes: int) -> "Confounds":
        return cls(np.empty((n_volumes, 0)), [], None, np.zeros(n_volumes, bool), [])


def confounds_table(path: Path, n_volumes: int) -> pd.DataFrame:
    """The file's cells as text."""
    if not read_text(path).strip():
        raise StriateError(f"{path} is empty. Copy it again, or go without: --confound none.")
    table = _motion_table(path) if path.suffix == ".par" else read_table(path, [])
    if len(table) != n_volumes:
        raise StriateError(
            f"{path} has {len(table)} rows of values, but its image has {n_volumes} volumes. "
            "Copy the run's own file, or go without: --confound none."
        )
    return table


def read_confounds(
    path: Path, n_volumes: int, patterns: Sequence[str] | None = None, n_used: int | None = None
) -> Confounds:
    """The columns that fit `patterns` (by default motion and unsteady volumes), in the first `n_used` rows.

    The file must have a row for each of the image's `n_volumes`.
    """
    table = confounds_table(path, n_volumes).iloc[:n_used]
    available = list(dict.fromkeys(table.columns))
    wanted = _matching(available, (*MOTION, _UNSTEADY) if patterns is None else patterns)
    columns = {name: values for name in wanted if np.ptp(values := _whole(table, name, path))}
    matrix = np.reshape(list(columns.values()), (-1, len(table))).T
    unsteady = np.zeros(len(table), bool)
    for name in _matching(available, [_UNSTEADY]):
        unsteady |= _column(table, name, path) > 0
    if unsteady.all():
        raise StriateError(f"{path} marks all {len(table)} volumes as not steady. Check {_UNSTEADY}.")
    standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    return Confounds(standard, list(columns), _displacement(table, path), unsteady, available)


def framewise_displacement(motion: Floats) -> Floats:
    """The summed absolute change of `MOTION`, (volumes, 6), with rotations as arcs of a 50 mm sphere."""
    steps = np.abs(np.diff(motion, axis=0, prepend=motion[:1]))
    return np.asarray(_HEAD_RADIUS_MM * steps[:, :3].sum(axis=1) + steps[:, 3:].sum(axis=1))


def check_patterns(available: Mapping[str, Sequence[str]], patterns: Sequence[str] | None) -> Iterator[str]:
    """Refuse a pattern that fits no column of any run, given each run's by its name. Yield warnings."""
    everything = sorted({name for names in available.values() for name in names})
    if list(patterns or ()) == [NONE] or not (everything or patterns):
        return
    for pattern in patterns or ():
        if not everything:
            run = next(iter(available))
            raise StriateError(
                f"There is no confounds file to take {pattern!r} from. "
                f"Put {run}{ENDINGS[0]} or {run}{ENDINGS[2]} beside the image, or give --derivatives."
            )
        if not _matching(everything, [pattern]):
            raise StriateError(
                f"No confounds file of {', '.join(available)} has a column {pattern!r}. "
                f"{suggestion(pattern, everything)}"
            )
    # A run with nothing to flag has no outlier columns.
    expected = [pattern for pattern in (MOTION if patterns is None else patterns) if "outlier" not in pattern]
    for run, names in available.items():
        if not names:
            yield f"{run} has no confounds file, unlike other runs, and is fitted without confounds."
        elif lacking := [pattern for pattern in expected if not _matching(names, [pattern])]:
            yield f"The confounds of {run} lack {', '.join(lacking)}."


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, column_name(own)) for own in patterns)]


def _motion_table(path: Path) -> pd.DataFrame:
    rows = {line: text.split() for line, text in enumerate(read_text(path).splitlines(), 1) if text.strip()}
    for line, cells in rows.items():
        if len(cells) != len(MOTION):
            raise StriateError(
                f"{path}, line {line} has {len(cells)} values. An FSL motion file has six, split by spaces: "
                "three rotations in radians, then three translations in mm."
            )
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=MOTION, dtype=object)


def _column(table: pd.DataFrame, name: str, path: Path) -> Floats:
    copies = table[[name]]
    if copies.shape[1] > 1 and (copies.nunique(axis=1) > 1).any():
        raise StriateError(f"{path} has two different columns named {name!r}. Rename one.")
    return numbers(copies.iloc[:, :1], name, path)


def _whole(table: pd.DataFrame, name: str, path: Path) -> Floats:
    values = _column(table, name, path)
    if (gaps := np.isnan(values[1:])).any():
        raise StriateError(
            f"{path}, line {table.index[1:][gaps][0]}: {name} is n/a, which only the first row may be. "
            "Fill it in, or choose other columns with --confound."
        )
    # A difference from the volume before has no first value.
    return np.where(np.isnan(values), np.median(values[1:]), values)


def _displacement(table: pd.DataFrame, path: Path) -> Floats | None:
    if _DISPLACEMENT in table and not np.isnan((stated := _column(table, _DISPLACEMENT, path))[1:]).any():
        return np.nan_to_num(stated)
    if not set(MOTION) <= set(table.columns):
        return None
    motion = np.column_stack([_column(table, name, path) for name in MOTION])
    return None if np.isnan(motion[1:]).any() else np.nan_to_num(framewise_displacement(motion))
