"""Where a table's time zero is, and whether its columns share a clock.

PsychoPy Builder logs `.started` and `.stopped` on the experiment's clock if the component is synchronised
with the screen, and otherwise from the start of its routine. A key's `.rt` counts from its own `.started`.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate.analysis.importing.logs import Log, candidates
from striate.analysis.importing.options import ImportOptions
from striate.analysis.importing.timing import is_number
from striate.protocols.errors import StriateError

_FEW_FRAMES_S = 0.25


@dataclass(frozen=True)
class Zero:
    """The sum of the zero columns."""

    time_s: float
    line: int
    notes: list[str]


def find_zero(log: Log, columns: list[str], options: ImportOptions) -> Zero:
    """Add up the one value of each of `columns`, taking the chosen pulse from a list."""
    if len(set(columns)) < len(columns):
        raise StriateError(f"--zero-column names a column of {log.path} twice. Name each once.")
    lines, lists = zip(*(_only_cell(log, column) for column in columns), strict=True)
    if options.pulse not in (None, 1) and max(map(len, lists)) == 1:
        raise StriateError(
            f"--pulse is {options.pulse}, but {log.path}, line {lines[-1]} has one time in {columns[-1]}. "
            "Give the seconds from that pulse to the first stored volume with --zero."
        )
    terms = []
    for column, line, values in zip(columns, lines, lists, strict=True):
        if len(values) > 1 and not (options.pulse and options.pulse <= len(values)):
            raise StriateError(
                f"{log.path}, line {line}: {column} lists {len(values)} times, from {values[0]:g} to "
                f"{values[-1]:g}. Say which is the first stored volume with --pulse, from 1 to {len(values)}."
            )
        terms.append(values[(options.pulse or 1) - 1 if len(values) > 1 else 0] / options.units_per_s)
    notes = [f"Zero is {' + '.join(f'{c} ({t:.3f} s)' for c, t in zip(columns, terms, strict=True))}."]
    for column, values in zip(columns, lists, strict=True):
        if len(gaps := np.diff(values)) and gaps.max() > 1.5 * gaps.min():
            notes.append(
                f"The times in {column} are {gaps.min():g} to {gaps.max():g} apart, so a pulse was missed "
                "or another key was pressed. Check that --pulse counts to the right entry."
            )
    if log.from_psychopy:
        notes += _check_key(log, columns, max(lines), last_press_s=sum(values[-1] for values in lists))
    return Zero(sum(terms), max(lines), notes)


def _only_cell(log: Log, column: str) -> tuple[int, list[float]]:
    """The line and the numbers of a column's one value, which may be a list and may repeat."""
    cells = log.cells(column).drop_duplicates()
    if cells.empty:
        raise StriateError(f"{log.path} has nothing in {column}. Name another --zero-column, or give --zero.")
    if len(cells) > 1:
        raise StriateError(
            f"{log.path}: {column} is {cells.iloc[0][:40]} in line {cells.index[0]} and {cells.iloc[1][:40]} "
            f"in line {cells.index[1]}, but a run has one zero. Keep one run's rows in the file, or give "
            "the seconds with --zero."
        )
    line, cell = int(cells.index[0]), cells.iloc[0]
    # Without brackets a comma is a decimal comma; numpy 2 prints a number in a list as np.float64(1.5).
    listed = re.fullmatch(r"\[(.*)\]", re.sub(r"np\.float64\((.*?)\)", r"\1", cell))
    words = [word.strip() for word in listed[1].split(",")] if listed else [cell]
    if not all(map(is_number, words)) or (np.diff(values := [float(word) for word in words]) <= 0).any():
        raise StriateError(
            f"{log.path}, line {line}: {column} is {cell[:60]!r}. A --zero-column holds a time such as "
            "12.5, or a rising list such as [12.5, 14.5]."
        )
    return line, values


def _check_key(log: Log, columns: list[str], line: int, last_press_s: float) -> list[str]:
    """Refuse half of a key's `.started` and `.rt`, and a `.started` that is on its routine's clock."""
    keys = [column for column in columns if column.endswith(".rt")]
    if keys and len(keys) == len(columns):
        raise StriateError(
            f"{log.path}: {keys[0]} counts from when that key was first awaited, not on the onsets' clock. "
            f"Add --zero-column {keys[0].removesuffix('.rt')}.started, or give the seconds with --zero."
        )
    if len(stamps := [column for column in columns if column in log.stamps]) > 1:
        raise StriateError(
            f"{log.path}: zero columns are added up, so name {stamps[0]} or {stamps[1]}, not both."
        )
    if not stamps:
        return []
    (stamp,) = stamps
    if not keys and (rt := stamp.replace(".started", ".rt")) != stamp and rt in log.table:
        raise StriateError(
            f"{log.path}: {stamp} is when the wait for that key began, not when it came. "
            f"Add --zero-column {rt}, or give the seconds with --zero."
        )
    times_s = log.table[log.stamps].apply(pd.to_numeric, errors="coerce")
    # The pulse that ends a wait starts the next routine, which confirms the sum independently.
    if keys and ((times_s.loc[line:].drop(columns=stamp) - last_press_s).abs() < _FEW_FRAMES_S).any(
        axis=None
    ):
        return []
    start_s = times_s[stamp].dropna().iloc[0]
    # Builder adds columns as they are first used, so those to the left were logged earlier.
    earlier = pd.concat([times_s.loc[: line - 1].max(), times_s.loc[line, :stamp]]).dropna()
    if earlier.max() > start_s + _FEW_FRAMES_S and (keys or start_s < _FEW_FRAMES_S):
        raise StriateError(
            f"{log.path}, line {line}: {stamp} is {start_s:g}, though {earlier.idxmax()} was already "
            f"{earlier.max():g}, so it counts from the start of its routine. In its place, name the .started "
            "of that routine or of a picture or text that appeared with it; or give the seconds with --zero."
        )
    if not keys:
        return []
    return [f"Nothing starts or stops with the last pulse of {keys[0]}, so the log does not confirm zero."]


def check_clock(log: Log, column: str, zero: Zero | None) -> None:
    """PsychoPy writes its rows in order, so onsets on the experiment's clock rise and follow the zero."""
    onsets_s = pd.Series(log.times(column), log.table.index).dropna()
    if len(falls := np.flatnonzero(np.diff(onsets_s) <= 0)):
        before, after = onsets_s.index[falls[0] : falls[0] + 2]
        raise StriateError(
            f"{log.path}, line {after}: {column} is {onsets_s[after]:g}, after {onsets_s[before]:g} in line "
            f"{before}, so its clock starts anew with each routine or run. Give one run's rows in their "
            f"order, or name another --onset-column.{candidates(log.time_columns())}"
        )
    if zero and len(
        early := onsets_s[(onsets_s.index > zero.line) & (onsets_s < zero.time_s - _FEW_FRAMES_S)]
    ):
        raise StriateError(
            f"{log.path}, line {early.index[0]}: {column} is {early.iloc[0]:g}, though it was logged after "
            f"the zero of {zero.time_s:g} in line {zero.line}, so their clocks differ. If the script "
            "resets its clock at the first stored volume, give --zero 0 and no --zero-column."
        )
