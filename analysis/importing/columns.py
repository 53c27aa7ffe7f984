"""Events from the named columns of a table: PsychoPy Builder's CSV, or any other."""

from pathlib import Path

import numpy as np

from striate.analysis.importing.clocks import check_clock, find_zero
from striate.analysis.importing.logs import Log, candidates
from striate.analysis.importing.options import ImportOptions, one_each
from striate.analysis.importing.timing import Event, Timing
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text
from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING, column_name, read_table

_COLUMN_OPTIONS = ("onset_columns", "condition_columns", "duration_columns", "end_columns", "zero_columns")


def read_columns(path: Path, options: ImportOptions) -> Timing:
    """An event for each filled cell of each onset column, counted from the sum of the zero columns."""
    named = {name: tuple(map(column_name, getattr(options, name))) for name in _COLUMN_OPTIONS}
    required = [column for columns in named.values() for column in columns]
    log = Log(path, read_table(path, required, ["onset", "duration", "trial_type"]))
    if log.table.empty:
        raise StriateError(f"{path} has no rows under its first. Give the run's whole log.")
    _refuse_summary_row(log)
    options = _with_bids_names(log, options.model_copy(update=named))
    _check_complete(log, options)
    zero = find_zero(log, list(options.zero_columns), options) if options.zero_columns else None
    events, notes = [], list(zero.notes) if zero else []
    if log.from_psychopy and not read_text(path).endswith("\n"):
        notes.append(f"{path} ends within a line, which PsychoPy's files do not. Check that it is whole.")
    used = np.zeros(len(log.table), bool)
    for index, column in enumerate(options.onset_columns):
        onsets_s = log.times(column) / options.units_per_s
        if not (shown := ~np.isnan(onsets_s)).any():
            raise StriateError(f"{path} has nothing in {column}. Name another --onset-column.")
        if log.from_psychopy:
            check_clock(log, column, zero)
        labels = _labels(log, options, index)
        durations_s = _durations(log, options, index, shown & (np.array(labels) != MISSING))
        onsets_s -= zero.time_s if zero else 0
        events += [
            Event(onsets_s[row], durations_s[row], labels[row], f"{path}, line {log.table.index[row]}")
            for row in np.flatnonzero(shown).tolist()
        ]
        used |= shown
    if not used.all():
        notes.append(f"Left out {sum(~used)} row(s) with no onset (first: line {log.table.index[~used][0]}).")
    return Timing(events, notes)


def _refuse_summary_row(log: Log) -> None:
    """A spreadsheet's row of sums would pass for one more trial."""
    above, last = log.table.to_numpy()[:-1], log.table.to_numpy()[-1]
    for index, cell in enumerate(last):
        if cell.lower().rstrip(":") in ("total", "sum", "mean", "average") and cell not in above[:, index]:
            raise StriateError(
                f"{log.path}, line {log.table.index[-1]} is marked {cell!r} and looks like a summary of the "
                "rows above. Delete it; or if it is a trial, reword that cell."
            )


def _with_bids_names(log: Log, options: ImportOptions) -> ImportOptions:
    """Fill in what BIDS defines. In PsychoPy's files such names are planned times, on no known clock."""
    found: dict[str, object] = {}
    if "trial_type" in log.table and not (options.conditions or options.condition_columns):
        found["condition_columns"] = ("trial_type",)
    if not log.from_psychopy:
        if "onset" in log.table and not options.onset_columns:
            found["onset_columns"] = ("onset",)
        if "duration" in log.table and not any(_duration_options(options)):
            found["duration_columns"] = ("duration",)
        if options.zero_s is None and log.path.name.endswith("events.tsv") and "onset_columns" in found:
            found["zero_s"] = 0.0
    return options.model_copy(update=found)


def _duration_options(options: ImportOptions) -> list[bool]:
    return [bool(options.durations_s), bool(options.duration_columns), bool(options.end_columns)]


def _check_complete(log: Log, options: ImportOptions) -> None:
    """Name every option that is still needed, in one message."""
    needs = []
    if not options.onset_columns:
        starts = [name for name in log.time_columns() if not name.endswith(".stopped")]
        needs.append(f"--onset-column NAME, once for each stimulus.{candidates(starts)}")
    if not (options.conditions or options.condition_columns):
        needs.append(
            "--condition NAME to give all rows one, or --condition-column NAME."
            + candidates(log.condition_columns())
        )
    if not any(_duration_options(options)):
        ends = [name for name in log.time_columns() if name.endswith(".stopped")]
        needs.append(
            "--duration SECONDS, --duration-column NAME or --end-column NAME."
            + candidates(ends if log.from_psychopy else log.number_columns())
        )
    if options.zero_s is None and not options.zero_columns:
        needs.append(
            "When the first stored volume began: --zero SECONDS (0 if onsets count from it), or "
            "--zero-column NAME for each column to add up, with --pulse N if one holds a list."
            + candidates(log.zero_columns())
        )
    if needs:
        raise StriateError("\n  ".join([f"{log.path} needs these options:", *needs]))
    if sum(_duration_options(options)) > 1:
        raise StriateError("Give only one of --duration, --duration-column and --end-column.")
    if options.conditions and options.condition_columns:
        raise StriateError("Give --condition or --condition-column, not both.")
    if options.pulse and not options.zero_columns:
        raise StriateError("--pulse picks from the list in a --zero-column. Name that, or leave --pulse out.")
    if len(set(options.onset_columns)) < len(options.onset_columns):
        raise StriateError(f"--onset-column names a column of {log.path} twice. Name each once.")
    if options.end_columns and len(options.end_columns) != len(options.onset_columns):
        raise StriateError("Give one --end-column for each --onset-column, in the same order.")
    if log.stamps and options.time_unit != "s":
        raise StriateError(f"{log.path} is from PsychoPy, which logs seconds. Leave --time-unit out.")


def _labels(log: Log, options: ImportOptions, index: int) -> list[str]:
    count = len(options.onset_columns)
    if options.conditions:
        return [one_each(options.conditions, count, "--condition", "onset column")[index]] * len(log.table)
    column = one_each(options.condition_columns, count, "--condition-column", "onset column")[index]
    return [MISSING if label.lower() == MISSING else label for label in log.table[column]]


def _durations(log: Log, options: ImportOptions, index: int, needed: Flags) -> Floats:
    """The duration in each row for one onset column. Rows that are not `needed` may have none."""
    onset, count = options.onset_columns[index], len(options.onset_columns)
    if options.durations_s:
        return np.full(len(needed), one_each(options.durations_s, count, "--duration", "onset column")[index])
    if options.end_columns:
        column = options.end_columns[index]
        durations, fix = log.times(column) - log.times(onset), f"It must be a time from {onset} on"
    else:
        column = one_each(options.duration_columns, count, "--duration-column", "onset column")[index]
        if column in log.stamps:
            raise StriateError(f"{log.path}: {column} holds times, not durations. Give it as --end-column.")
        durations, fix = log.times(column), "It must be 0 or more"
    if (bad := needed & ~(durations >= 0)).any():
        line = log.table.index[bad][0]
        raise StriateError(
            f"{log.path}, line {line}: {column} is {log.table[column][line]}, where {onset} is "
            f"{log.table[onset][line]}. {fix}; mend it, or give seconds for all with --duration."
        )
    return np.asarray(durations / options.units_per_s)
