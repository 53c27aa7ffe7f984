"""Paradigm files (.par). Each line begins with an onset and a condition's number, and 0 is the baseline."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from striate.analysis.importing.options import ImportOptions
from striate.analysis.importing.timing import (
    DECIMALS,
    NUMBER,
    Event,
    Line,
    Timing,
    is_number,
    read_lines,
    without_switched_off,
)

_COLOUR = re.compile(rf"(?:^|\s)\[?\s*{NUMBER}(?:[\s,]+{NUMBER}){{2}}\s*\]?$")


def read_mrvista(path: Path, options: ImportOptions) -> Timing:
    """fLoc and mrVista: onset, number, and perhaps a name and a colour. A block lasts until the next."""
    lines = read_lines(path)
    codes = [_code(line) for line in lines]
    onsets_s = [line.number(0, "onset") for line in lines]
    durations_s = [round(after - before, DECIMALS) for before, after in pairwise(onsets_s)]
    for line, duration_s in zip(lines[1:], durations_s, strict=True):
        if duration_s <= 0:
            raise line.error("Its onset is not after the one above. Give one run, in order of onset.")
    names = _names(lines, codes, [_mrvista_name(line) for line in lines])
    notes = _baseline_note(codes)
    if options.zero_s is None:
        notes.append(
            "fLoc counts from the end of its countdown. If the image still has the countdown's volumes, "
            "give minus their length as --zero."
        )
    if not codes or codes[-1] == 0 or options.durations_s:
        last_s = 0.0
    elif options.last_duration_s is not None:
        last_s = options.last_duration_s
    elif len(durations_s) > 1 and len(set(durations_s)) == 1:
        last_s = durations_s[0]
        notes.append(
            f"No onset ends the last block ({lines[-1].where}), so it got the {last_s:g} s of all the "
            "others; --last-duration sets it. fLoc ends with a baseline block: check that the file is whole."
        )
    else:
        raise lines[-1].error("No later onset ends this block. Give its seconds with --last-duration.")
    blocks = zip(lines, codes, onsets_s, [*durations_s, last_s], strict=False)
    events = [Event(onset, length, names[code], line.where) for line, code, onset, length in blocks if code]
    return Timing(events, notes)


def read_fsfast(path: Path) -> Timing:
    """FS-FAST: onset, number, duration, and perhaps a weight and a name."""
    lines = read_lines(path)
    codes = [_code(line) for line in lines]
    weighted = any(is_number(word) for line in lines for word in line.words[3:4])
    for line in lines:
        if len(line.words) < 3 + weighted:
            raise line.error(f"Write an onset, a condition's number, a duration{' and a weight' * weighted}.")
    names = _names(lines, codes, [" ".join(line.words[3 + weighted :]) for line in lines])
    conditions: dict[int, list[Event]] = {code: [] for code in codes}
    for line, code in zip(lines, codes, strict=True):
        weights = (line.number(3, "weight"),) if weighted else ()
        onset_s, duration_s = line.number(0, "onset"), line.number(2, "duration")
        conditions[code].append(Event(onset_s, duration_s, names[code], line.where, weights))
    kept = [without_switched_off(events) for code, events in conditions.items() if code]
    return Timing(
        [event for timing in kept for event in timing.events],
        _baseline_note(codes) + [note for timing in kept for note in timing.notes],
    )


def _code(line: Line) -> int:
    if len(line.words) < 2:
        raise line.error(
            "A paradigm's line begins with an onset and a condition's number. Mend or delete it."
        )
    line.number(0, "onset")
    if not (code := line.number(1, "condition's number")).is_integer() or code < 0:
        raise line.error("Its second column must be a condition's number: 0, 1, 2 and so on.")
    return int(code)


def _mrvista_name(line: Line) -> str:
    rest = "".join(line.text.split(maxsplit=2)[2:])
    return (rest.partition("\t")[0] if "\t" in rest and rest[0].isalpha() else _COLOUR.sub("", rest)).strip()


def _names(lines: Sequence[Line], codes: Sequence[int], written: Sequence[str]) -> dict[int, str]:
    """Each number's name, which one line is enough to give; or else the number."""
    names: dict[int, str] = {}
    for line, code, name in zip(lines, codes, written, strict=True):
        if not (code and name):
            continue
        if code not in names and name in names.values():
            raise line.error(f"An earlier line gives {name!r} another number. Give each number its own name.")
        if names.setdefault(code, name) != name:
            raise line.error(f"An earlier line calls condition {code} {names[code]!r}. Use one name for it.")
    return {code: names.get(code, str(code)) for code in codes}


def _baseline_note(codes: Sequence[int]) -> list[str]:
    return [f"Left out {codes.count(0)} row(s) of condition 0, which is the baseline."] if 0 in codes else []
