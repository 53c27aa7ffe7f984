"""What no run's events can be, and what glm will make of those that pass."""

import re
from collections.abc import Sequence
from itertools import pairwise

from striate.analysis.importing.options import ImportOptions
from striate.analysis.importing.timing import Event
from striate.analysis.options import GlmOptions
from striate.protocols.errors import StriateError
from striate.protocols.tables import MISSING

_LONGEST_RUN_S = 4 * 3600
_SHORTEST_RUN_S = 3
_LATE_START_S = 60
_JITTER_S = 0.1
_FRAME_S = 1 / 60


def check_events(events: Sequence[Event], options: ImportOptions) -> None:
    """Refuse events, in order of onset, that point to a wrong unit or zero."""
    for event in events:
        for name, value_s in (("onset", event.onset_s), ("duration", event.duration_s)):
            if abs(value_s) > _LONGEST_RUN_S:
                raise StriateError(
                    f"{event.where}: the {name} comes to {value_s:g} s, beyond any run. Check the zero and "
                    "the unit; for a table in milliseconds, give --time-unit ms."
                )
        if event.duration_s < 0:
            raise StriateError(f"{event.where}: the duration is {event.duration_s:g} s. Write 0 or more.")
        # A sign is harmless before a plain value, such as an orientation of -45.
        if not (label := event.trial_type).isprintable() or not re.match(r"[^-+=@]|[-+][\w. ]*$", label):
            raise StriateError(
                f"{event.where}: the condition is {label!r}, which would not stay text in a spreadsheet. "
                "Give it a printable name that starts with a letter or digit."
            )
    first, last = events[0], events[-1]
    if last.onset_s < 0:
        raise StriateError(
            f"{last.where}: even this last onset comes to {last.onset_s:g} s, before the first volume. "
            "Check that the zero is on the onsets' clock."
        )
    if options.time_unit == "ms" and 0 < last.onset_s - first.onset_s < _SHORTEST_RUN_S:
        raise StriateError(
            f"{last.where}: this last onset comes only {last.onset_s - first.onset_s:g} s after the first. "
            "If the table is in seconds, leave --time-unit out."
        )


def remarks(events: Sequence[Event]) -> list[str]:
    """What may surprise the user in events that are in order of onset."""
    notes = []
    trials = [event for event in events if event.trial_type != MISSING]
    if unnamed := [event for event in events if event.trial_type == MISSING]:
        notes.append(f"{_some(unnamed)} have no condition. They are written as n/a, which glm leaves out.")
    if early := [event for event in events if event.onset_s < 0]:
        notes.append(f"{_some(early)} begin before the first stored volume. Check the zero.")
    if 0 < (longest_s := max(event.duration_s for event in trials)) < _FRAME_S:
        notes.append(f"No event lasts over {longest_s:g} s. Check that durations have the onsets' unit.")
    if events[0].onset_s > _LATE_START_S:
        notes.append(f"Nothing happens in the first {events[0].onset_s:.0f} s. Check the zero.")
    by_time = sorted(trials, key=lambda event: (event.onset_s, event.duration_s))
    if twins := [b for a, b in pairwise(by_time) if (a.onset_s, a.duration_s) == (b.onset_s, b.duration_s)]:
        notes.append(
            f"{_some(twins)} have the onset and duration of another, and glm cannot tell such trials apart. "
            "Leave out repeated rows and parametric copies of a condition."
        )
    if overlapping := [
        after
        for before, after in pairwise(sorted(trials, key=lambda event: event.trial_type))
        if before.trial_type == after.trial_type
        and before.onset_s < after.onset_s < before.onset_s + before.duration_s - _JITTER_S
    ]:
        notes.append(f"{_some(overlapping)} begin within another of their condition. Check the durations.")
    names = sorted({event.trial_type for event in trials})
    if alike := [(a, b) for a, b in pairwise(sorted(names, key=str.lower)) if a.lower() == b.lower()]:
        notes.append(f"{alike[0][0]!r} and {alike[0][1]!r} differ only in case, and count as two conditions.")
    if resting := [name for name in names if name.lower() in GlmOptions().baseline]:
        notes.append(f"glm takes {', '.join(resting)} as baseline, unless it is given another --baseline.")
    return notes


def _some(events: Sequence[Event]) -> str:
    return f"{len(events)} event(s) (first: {events[0].where})"
