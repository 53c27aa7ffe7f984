"""The trials of an events file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING, column_name, numbers, read_table

Labels = NDArray[np.str_]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
_OWN_COLUMNS = ("sequence", "fixation_break")


@dataclass(frozen=True)
class Trials:
    """One run's trials in order of onset."""

    onset_s: Floats
    duration_s: Floats
    trial_type: Labels
    sequence: Integers
    """Which sequence of its run a trial belongs to; 0 where the design has none."""
    fixation_break: Flags
    line: Integers
    """Its line in the file."""

    def __getitem__(self, index: NDArray[Any]) -> "Trials":
        return Trials(*(getattr(self, field.name)[index] for field in fields(self)))

    def members(self, conditions: Labels) -> Floats:
        """1 where a trial is of a condition: (trials, conditions)."""
        return np.equal.outer(self.trial_type, conditions).astype(float)

    def __len__(self) -> int:
        return len(self.onset_s)


def read_trials(
    path: Path,
    *,
    column: str = "trial_type",
    duration_s: float | None = None,
    baseline: Sequence[str] = (),
    own: bool = False,
) -> tuple[Trials, list[str]]:
    """The rows whose `column` names a condition, and the labels of the rest: `n/a` or one of `baseline`.

    `duration_s` replaces every duration. Sequences and fixation breaks are read only from striate's `own`
    files, since another program's columns of those names may mean something else.
    """
    column = column_name(column)
    table = read_table(path, ["onset"], ["duration", column, *(_OWN_COLUMNS if own else ())])
    if column not in table and set(table.columns) <= {"onset", "duration"}:
        raise StriateError(
            f"{path} has no column {column!r}, and none to name with --condition-column. To give all rows "
            "one condition, move it out of the dataset and run: "
            f"striate import-events MOVED --condition NAME --zero 0 --out {path}"
        )
    if column not in table:
        raise StriateError(
            f"{path} has no column {column!r}. Name the one that holds the conditions with "
            f"--condition-column. {suggestion(column, table.columns)}"
        )
    unmodelled = table[column].str.lower().isin([MISSING, *(name.lower() for name in baseline)])
    if (named := table[~unmodelled]).empty:
        raise StriateError(f"{path} has no row with a {column} other than n/a or a --baseline.")
    onset_s = numbers(named, "onset", path)
    if np.isnan(onset_s).any():
        raise StriateError(f"{path}, line {named.index[np.isnan(onset_s)][0]} has no onset. Add it.")
    if duration_s is not None:
        durations_s = np.full(len(named), float(duration_s))
    elif "duration" in named:
        durations_s = numbers(named, "duration", path)
    else:
        raise StriateError(f"{path} has no column 'duration'. Add it, or give one for all with --duration.")
    if (bad := ~(durations_s >= 0)).any():
        line = named.index[bad][0]
        raise StriateError(
            f"{path}, line {line}: duration is {named.duration[line]}. "
            "Write seconds, 0 or more, or give one duration for all with --duration."
        )
    sequence, breaks = (
        np.nan_to_num(numbers(named, name, path)) if own and name in named else np.zeros(len(named))
        for name in _OWN_COLUMNS
    )
    labels = named[column].to_numpy(str)
    trials = Trials(
        onset_s, durations_s, labels, sequence.astype(np.intp), breaks > 0, named.index.to_numpy()
    )
    return trials[np.argsort(onset_s, kind="stable")], table[column][unmodelled].tolist()
