"""Putting a tracker's clock on a run's, by the messages that the experiment sent it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.gaze.recording import Message
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.schedule import BREAK, STIMULUS_TRACK, TASK_TRACK
from striate.protocols.tables import MISSING, column_name, numbers, read_table

TOLERANCE_S = 0.05
_SEARCH_S = 0.25
_MIN_SHARE, _MIN_MARKS = 0.8, 3
_MAX_DRIFT = 0.005
_MAX_PAIRS = 2_000_000
_N_CANDIDATES = 8
_LABEL_CHARACTERS = 100
"""Fewer than are left of a label when the tracker's limit cuts a message."""
_ONSET = re.compile(rf"ONSET ({STIMULUS_TRACK}|{TASK_TRACK}) [0-9]+ (.*)")
_PRESS = re.compile(r"BUTTON .*age_ms=(-?[0-9]+\.[0-9]+)")
_LAG = re.compile(r"DISPLAY_LAG_MS ([0-9]+(?:\.[0-9]+)?)")
_TRIALS, _TARGETS, _PRESSES = "trial onsets", "task targets", "button presses"

type Marks = dict[tuple[str, str], list[float]]
"""Times, by the kind of thing that happened and its label."""
type Pairs = list[tuple[str, Floats, Floats]]
"""For each label, its kind and its sorted times on the tracker's clock and on the run's."""


@dataclass(frozen=True)
class Alignment:
    """A time on the run's clock is (the tracker's time - `zero_s`) / (1 + `drift_ppm` / 1e6)."""

    zero_s: float
    drift_ppm: float = 0.0
    n_matched: int = 0
    """Trials whose message was found; 0 if the fit could not be checked."""
    n_trials: int = 0
    worst_ms: float | None = None

    def run_time(self, tracker_s: Floats) -> Floats:
        return (tracker_s - self.zero_s) / (1 + self.drift_ppm / 1e6)


def from_zero(messages: list[Message], text: str, path: Path) -> Alignment:
    """Take the first message that starts with `text` as time zero."""
    for message in messages:
        if message.text.startswith(text):
            return Alignment(message.time_s)
    raise StriateError(f"{path} has no message that starts with {text!r}. {_examples(messages)}")


def _examples(messages: list[Message]) -> str:
    starts = pd.Series([own.text.partition(" ")[0][:30] for own in messages], dtype=object).value_counts()
    return f"Its commonest start with: {', '.join(starts.index[:8])}." if messages else "It has none at all."


def align(
    messages: list[Message], events: Path, path: Path, start: str | None = None, column: str = "trial_type"
) -> Alignment:
    """Fit offset and drift between the messages of the file `path` and the rows of `events`.

    The messages are striate's own; or those that begin with `start`, one at each trial's onset; or those
    that have a trial type as a word. striate's also mark task targets and presses, which tell apart runs
    that show the same things at the same times. `column` stands in for a missing `trial_type`.
    """
    table = read_table(events, ["onset"], ["trial_type"])
    table = table.assign(onset=numbers(table, "onset", events)).dropna(subset="onset")
    column = "trial_type" if "trial_type" in table else column_name(column)
    types = table[column].tolist() if column in table else [MISSING] * len(table)
    if start is not None:
        sent: Marks = {(_TRIALS, ""): [own.time_s for own in messages if own.text.startswith(start)]}
        logged: Marks = {(_TRIALS, ""): table.onset.tolist()}
    elif sent := _own_marks(messages):
        escaped = [" ".join(own.encode("unicode_escape").decode().split()) for own in types]
        logged = _by_label(table, [own[:_LABEL_CHARACTERS] for own in escaped]) | _answers(table)
    else:
        logged, sent = _by_label(table, types), defaultdict(list)
        for message in messages:
            for word in {message.text, *message.text.split()}.intersection(types):
                sent[_TRIALS, word].append(message.time_s)
    n_sent, n_logged = _counts(sent), _counts(logged)
    if min(n_sent[_TRIALS], len(table)) < _MIN_MARKS:
        raise StriateError(
            f"{path} has {n_sent[_TRIALS]} messages that mark trials of {events}; a fit needs {_MIN_MARKS}. "
            f"Name the one sent at each onset with --message, or at time zero with --zero. "
            + _examples(messages)
        )
    pairs = [
        (key[0], np.sort(sent[key]), np.sort(own)) for key, own in logged.items() if own and sent.get(key)
    ]
    fits = [_refine(pairs, zero_s) for zero_s in _candidates(pairs)] or [(Alignment(0.0), {})]
    scores = [sum(map(len, errors.values())) for _, errors in fits]
    fit, errors = fits[int(np.argmax(scores))]
    for kind in (_TRIALS, _TARGETS, _PRESSES):
        # A lost link leaves out messages, and an aborted run leaves out rows.
        possible, found = min(n_sent[kind], n_logged[kind]), len(errors.get(kind, []))
        if possible >= _MIN_MARKS and found < max(_MIN_SHARE * possible, _MIN_MARKS):
            raise StriateError(
                f"{path} is not of the run in {events}: at best {found} of {possible} {kind} have their "
                f"message within {TOLERANCE_S * 1000:g} ms. Give the events of the same run and attempt."
            )
    for (other, _), score in zip(fits, scores, strict=True):
        if score == max(scores) and abs(other.zero_s - fit.zero_s) > _SEARCH_S:
            raise StriateError(
                f"{path} fits {events} as well from {fit.zero_s:.3f} s as from {other.zero_s:.3f} s. "
                "Name the message that was sent at time zero with --zero."
            )
    worst_ms = 1000 * max(map(abs, errors[_TRIALS]))
    return Alignment(fit.zero_s, fit.drift_ppm, len(errors[_TRIALS]), len(table), worst_ms)


def _counts(marks: Marks) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    for (kind, _), times_s in marks.items():
        counts[kind] += len(times_s)
    return counts


def _own_marks(messages: list[Message]) -> Marks:
    """Empty unless striate ran the experiment. It sends an onset at the flip, before the screen's lag."""
    marks: Marks = defaultdict(list)
    lag_s = 0.0
    for time_s, text in messages:
        if lag := _LAG.fullmatch(text):
            lag_s = float(lag[1]) / 1000
        elif press := _PRESS.fullmatch(text):
            marks[_PRESSES, ""].append(time_s - float(press[1]) / 1000)
        elif (onset := _ONSET.fullmatch(text)) and onset[2] != BREAK:
            key = (_TARGETS, "") if onset[1] == TASK_TRACK else (_TRIALS, onset[2][:_LABEL_CHARACTERS])
            marks[key].append(time_s + lag_s)
    return marks


def _by_label(table: pd.DataFrame, labels: list[str]) -> Marks:
    return {(_TRIALS, label): own.tolist() for label, own in table.onset.groupby(np.array(labels))}


def _answers(table: pd.DataFrame) -> Marks:
    def listed(column: str) -> Floats:
        cells = ",".join(table[column]).split(",") if column in table else []
        return np.asarray(pd.to_numeric(cells, errors="coerce"), float)

    targets_s, delays_s = listed("probe_onsets"), listed("probe_response_times")
    asked_s, delays_s = (targets_s, delays_s) if len(targets_s) else (table.onset, listed("response_time"))
    presses_s = np.asarray(asked_s) + delays_s if len(asked_s) == len(delays_s) else np.empty(0)
    return {
        (kind, ""): own[np.isfinite(own)].tolist()
        for kind, own in [(_TARGETS, targets_s), (_PRESSES, presses_s)]
    }


def _candidates(pairs: Pairs) -> list[float]:
    """The offsets between the clocks that most pairs of a message and a like row agree on."""
    if not pairs:
        return []
    stride = 1 + sum(len(sent) * len(logged) for _, sent, logged in pairs) // _MAX_PAIRS
    offsets = np.sort(np.concatenate([(sent[:, None] - own[::stride]).ravel() for _, sent, own in pairs]))
    votes = np.searchsorted(offsets, offsets + _SEARCH_S) - np.arange(len(offsets))
    found: list[float] = []
    while len(found) < _N_CANDIDATES and votes.any():
        best = votes.argmax()
        found.append(float(offsets[best + votes[best] // 2]))
        votes[abs(offsets - offsets[best]) <= _SEARCH_S] = 0
    return found


def _refine(pairs: Pairs, zero_s: float) -> tuple[Alignment, dict[str, list[float]]]:
    """The line through ever closer pairs; and by kind, how far from it each pair that remains lies."""
    kinds = np.concatenate([[kind] * len(logged) for kind, _, logged in pairs])
    run_s, drift = np.concatenate([logged for *_, logged in pairs]), 0.0

    def errors_s() -> Floats:
        return np.concatenate([_nearest(sent, zero_s + own * (1 + drift)) for _, sent, own in pairs])

    for tolerance_s in (_SEARCH_S, _SEARCH_S, _SEARCH_S / 2, TOLERANCE_S):
        if not (near := abs(errors := errors_s()) <= tolerance_s).any():
            break
        slope = np.polyfit(run_s[near], errors[near], 1)[0] if np.ptp(run_s[near]) > 10 else 0.0
        slope *= abs(drift + slope) <= _MAX_DRIFT
        zero_s, drift = zero_s + float(np.median(errors[near] - slope * run_s[near])), drift + float(slope)
    near = abs(errors := errors_s()) <= TOLERANCE_S
    return Alignment(zero_s, drift * 1e6), {
        kind: errors[near & (kinds == kind)].tolist() for kind in set(kinds)
    }


def _nearest(sent_s: Floats, expected_s: Floats) -> Floats:
    """From each expected time to the nearest message."""
    nearest: Floats = sent_s[np.searchsorted((sent_s[1:] + sent_s[:-1]) / 2, expected_s)]
    return nearest - expected_s
