"""BrainVoyager's stimulation protocols (PRT), versions 2 and 3."""

import re
from collections import deque
from pathlib import Path

from striate.analysis.importing.timing import Event, Line, Timing, read_lines
from striate.protocols.errors import StriateError


def read_prt(path: Path, tr_s: float | None) -> Timing:
    """The intervals of a protocol.

    Volumes count from 1 and include both ends: onset = (first - 1) TR, duration = (last - first + 1) TR.
    In msec, onset = start / 1000 and duration = (end - start) / 1000.
    """
    lines, header = deque(read_lines(path, comments=False)), dict[str, Line]()
    while "nrofconditions" not in header:
        if not lines:
            raise StriateError(f"{path} ends before NrOfConditions. Give the whole BrainVoyager protocol.")
        line = lines.popleft()
        if header.setdefault(name := line.text.partition(":")[0].strip().lower(), line) is not line:
            raise line.error(f"The header has {name} twice. Delete one.")
    for name in ("FileVersion", "ResolutionOfTime"):
        if name.lower() not in header:
            raise StriateError(f"{path} has no line {name} in its header. Save it again from BrainVoyager.")
    if _count(header["fileversion"]) not in (2, 3):
        raise header["fileversion"].error("Only versions 2 and 3 are read. Save it again from BrainVoyager.")
    resolution = header["resolutionoftime"]
    if (unit := _value(resolution).lower()) not in ("volumes", "msec"):
        raise resolution.error("Write Volumes or msec.")
    notes = []
    if unit == "volumes":
        if tr_s is None:
            raise resolution.error("Give the seconds that a volume takes with --tr.")
        notes.append(
            f"Volume 1 begins at 0 s, and a volume takes {tr_s:g} s. If BrainVoyager skipped volumes "
            "that the image still has, give minus their length as --zero."
        )
    elif tr_s is not None:
        tr_s = None
        notes.append("The protocol is in msec, so --tr was not needed.")
    n_weights = _count(header["parametricweights"]) if "parametricweights" in header else 0
    n_conditions, events, names = _count(header["nrofconditions"]), [], set()
    for index in range(n_conditions):
        if len(lines) < 2:
            raise header["nrofconditions"].error(
                f"The file ends after {index} of them. It was cut short; copy it again."
            )
        if (title := lines[0]).text in names:
            raise title.error("An earlier condition has this name. Rename one.")
        names.add(title.text)
        if not (rows := _take_condition(lines)):
            notes.append(f"{title.text!r} has no events in this run.")
        events += [_event(row, title.text, tr_s, n_weights) for row in rows]
    if lines:
        raise lines[0].error(f"NrOfConditions is {n_conditions}, but more follows. Correct the count.")
    return Timing(events, notes)


def _value(line: Line) -> str:
    return line.text.rpartition(":")[2].strip()


def _count(line: Line) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", _value(line)):
        raise line.error("A whole number belongs here. Mend the line, or save it again from BrainVoyager.")
    return int(_value(line))


def _take_condition(lines: deque[Line]) -> list[Line]:
    """Remove a condition's name, count, rows and colour from `lines`, and return the rows."""
    title, count, rows = lines.popleft(), lines.popleft(), []
    n_rows = _count(count)
    while lines and not lines[0].text.lower().startswith("color:"):
        rows.append(lines.popleft())
    if not lines:
        raise StriateError(
            f"{(rows or [count])[-1].where}: the file ends within {title.text!r}, after {len(rows)} of "
            f"{n_rows} rows and before its Color line. It was cut short; copy it again."
        )
    lines.popleft()
    if len(rows) != n_rows:
        raise count.error(
            f"But {len(rows)} rows of {title.text!r} precede the next Color line. Correct count or rows."
        )
    return rows


def _event(row: Line, name: str, tr_s: float | None, n_weights: int) -> Event:
    if len(row.words) not in (2, 2 + n_weights):
        raise row.error(f"Write a start, an end and, as ParametricWeights says, {n_weights} weight(s).")
    start, end = row.number(0, "start"), row.number(1, "end")
    weights = tuple(row.number(index, "weight") for index in range(2, len(row.words)))
    if end < start:
        raise row.error("It ends before it starts. Write the start and the end, not a duration.")
    if not (start.is_integer() and end.is_integer()):
        raise row.error("Volumes and msec are whole numbers. Check ResolutionOfTime, and mend the line.")
    if tr_s is None:
        return Event(start / 1000, (end - start) / 1000, name, row.where, weights)
    if start < 1:
        raise row.error("BrainVoyager counts volumes from 1. If these count from 0, add 1 to all of them.")
    return Event((start - 1) * tr_s, (end - start + 1) * tr_s, name, row.where, weights)
