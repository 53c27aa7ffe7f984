"""The pure function that advances a schedule by one frame.

A timed phase ends at its planned start plus its duration, however late the frame, so errors never add
up. A phase that a press or the gaze ends hands over at the start of that frame.
"""

import math
from typing import Any, NamedTuple

from striate.protocols.schedule import BREAK, Phase, Scene, Schedule, Staircase, Trial

Record = dict[str, Any]
_BETWEEN = -1
_ROUNDING_S = 1e-9


class Press(NamedTuple):
    time_s: float
    """On the run's clock."""
    button: int
    stamp: float
    """On the computer's clock; passed through to the record."""


class Inputs(NamedTuple):
    """What the participant did since the last step."""

    presses: tuple[Press, ...] = ()
    steady: bool = False
    broken: bool = False


class Cursor(NamedTuple):
    """Progress along one track."""

    queue: tuple[int, ...]
    """Trials still to finish, the current one first."""
    phase: int = _BETWEEN
    since_s: float = 0.0
    correct: bool | None = None
    """None until the current trial is answered."""
    marked: bool = False
    failed: tuple[int, ...] = ()
    """Every aborted attempt so far, by trial."""
    failures_running: int = 0
    staircase: Staircase | None = None


class State(NamedTuple):
    schedule: Schedule
    cursors: tuple[Cursor, ...]
    done: bool = False
    scene: Scene = Scene()
    quiet_until_s: float = -math.inf
    """Before this, only a press or a fixation break can change anything."""


def start(schedule: Schedule) -> State:
    """The state before the first frame."""
    queues = (tuple(range(len(trials))) for trials in schedule.tracks.values())
    return State(schedule, tuple(Cursor(queue, staircase=schedule.staircase) for queue in queues))


def is_onset(record: Record) -> bool:
    """Whether a record marks the moment at which a trial's stimulus appears."""
    return bool(record.get("onset", record["kind"] == "trial"))


def step(
    state: State, time_s: float, inputs: Inputs, frame_s: float = 0.0
) -> tuple[State, Scene, list[Record]]:
    """Advance to `time_s` on the run's clock: the new state, what to show, and what happened.

    `time_s` is the middle of a frame of `frame_s`. A press goes to the first track that is waiting for one;
    if none is, it is a false alarm.
    """
    if time_s < state.quiet_until_s and not inputs.presses and not inputs.broken:
        return state, state.scene, []
    schedule = state.schedule
    records: list[Record] = []
    presses = list(inputs.presses)
    scene = schedule.rest
    cursors = []
    changes_s = [math.inf if schedule.duration_s is None else schedule.duration_s]
    for (name, trials), cursor in zip(schedule.tracks.items(), state.cursors, strict=True):
        track = _Track(schedule, name, trials, records)
        if cursor.phase != _BETWEEN:
            cursor = track.react(cursor, time_s - frame_s / 2, inputs, presses)
        cursor = track.advance(cursor, time_s)
        if cursor.phase != _BETWEEN:
            phase = trials[cursor.queue[0]].phases[cursor.phase]
            own, left_s = _frame(phase, time_s - cursor.since_s, cursor)
            scene = Scene(own.stimulus or scene.stimulus, own.fixation or scene.fixation)
            left_s = 0.0 if phase.gaze == "acquire" else left_s
            changes_s += (time_s + left_s, cursor.since_s + phase.duration_s)
        elif cursor.queue:
            changes_s.append(track.onset_s(cursor))
        cursors.append(cursor)
    for press in presses:
        records.append({"kind": "false_alarm", "button": press.button, "pressed": press.stamp})
    done = not cursors[0].queue if schedule.duration_s is None else time_s >= schedule.duration_s
    return State(schedule, tuple(cursors), done, scene, min(changes_s) - _ROUNDING_S), scene, records


def _frame(phase: Phase, elapsed_s: float, cursor: Cursor) -> tuple[Scene, float]:
    """What the phase shows, and for how much longer if the phase goes on."""
    if cursor.correct is not None and (feedback := phase.if_correct if cursor.correct else phase.if_wrong):
        return feedback, math.inf
    if phase.by_level and cursor.staircase:
        return phase.frames[cursor.staircase.level], math.inf
    if phase.frame_s:
        elapsed_s %= sum(phase.frame_s)
        for frame, frame_s in zip(phase.frames, phase.frame_s, strict=True):
            if (elapsed_s := elapsed_s - frame_s) < 0:
                return frame, -elapsed_s
        return phase.frames[0], 0.0
    return phase.frames[0], math.inf


class _Track(NamedTuple):
    """One track during one step; its methods return the next cursor and add to `records`."""

    schedule: Schedule
    name: str
    trials: tuple[Trial, ...]
    records: list[Record]

    def note(self, kind: str, cursor: Cursor, **fields: object) -> None:
        self.records.append({"kind": kind, "track": self.name, "trial": cursor.queue[0], **fields})

    def onset_s(self, cursor: Cursor) -> float:
        """When the next trial is due."""
        onset_s = self.trials[cursor.queue[0]].onset_s
        return cursor.since_s if onset_s is None else onset_s

    def react(self, cursor: Cursor, time_s: float, inputs: Inputs, presses: list[Press]) -> Cursor:
        """Apply the inputs to the phase that was on the screen, taking its answer out of `presses`."""
        trial = self.trials[cursor.queue[0]]
        phase = trial.phases[cursor.phase]
        if inputs.broken and phase.gaze == "hold":
            return self.abort(cursor, time_s)
        if inputs.broken and phase.gaze == "mark" and not cursor.marked:
            self.note("fixation_break", cursor)
            cursor = cursor._replace(marked=True)
        if inputs.steady and phase.gaze == "acquire":
            return self.enter(cursor, cursor.phase + 1, time_s)
        if not presses or phase.response == "ignore" or cursor.correct is not None:
            return cursor
        # A press reaches us a frame after it is made, so it can predate the phase that first listens.
        listening = cursor.phase > 0 and trial.phases[cursor.phase - 1].response != "ignore"
        in_time = (press for press in presses if listening or press.time_s >= cursor.since_s)
        press = next((press for press in in_time if press.button <= (trial.n_choices or math.inf)), None)
        if press is None:
            return cursor
        presses.remove(press)
        cursor = self.answer(cursor, trial, press)
        if phase.response == "accept":
            return cursor
        later = range(cursor.phase + 1, len(trial.phases))
        return self.enter(
            cursor, next((i for i in later if trial.phases[i].response == "ignore"), later.stop), time_s
        )

    def answer(self, cursor: Cursor, trial: Trial, press: Press) -> Cursor:
        correct, staircase = trial.correct is None or press.button in trial.correct, cursor.staircase
        scored = None if trial.n_choices and trial.correct is None else correct
        self.note("response", cursor, button=press.button, pressed=press.stamp, correct=scored)
        if staircase and any(phase.by_level for phase in trial.phases):
            shown, staircase = staircase.difference, staircase.after(correct)
            self.note("staircase", cursor, shown=shown, next=staircase.difference, n_right=staircase.n_right)
        return cursor._replace(correct=correct, staircase=staircase)

    def advance(self, cursor: Cursor, time_s: float) -> Cursor:
        """Pass every deadline up to `time_s`."""
        while cursor.queue:
            trial = self.trials[cursor.queue[0]]
            if cursor.phase == _BETWEEN:
                if time_s < (onset_s := self.onset_s(cursor)):
                    break
                self.note(
                    "trial",
                    cursor,
                    trial_type=trial.trial_type,
                    planned_s=onset_s,
                    onset=trial.onset_phase == 0,
                    shown=time_s < onset_s + trial.phases[0].duration_s,
                    columns=dict(trial.columns),
                )
                cursor = cursor._replace(phase=0, since_s=onset_s)
                continue
            phase = trial.phases[cursor.phase]
            if time_s < (end_s := cursor.since_s + phase.duration_s):
                break
            cursor = (
                self.abort(cursor, end_s)
                if phase.gaze == "acquire"
                else self.enter(cursor, cursor.phase + 1, end_s)
            )
        return cursor

    def enter(self, cursor: Cursor, phase: int, time_s: float) -> Cursor:
        """Move to `phase`; past the last one, finish the trial."""
        if phase < len((trial := self.trials[cursor.queue[0]]).phases):
            onset = {"onset": True, "trial_type": trial.trial_type} if phase == trial.onset_phase else {}
            self.note("phase", cursor, phase=phase, planned_s=time_s, **onset)
            return cursor._replace(phase=phase, since_s=time_s)
        asks = trial.trial_type != BREAK and any(own.response != "ignore" for own in trial.phases)
        answer = {None: "none", True: "right", False: "wrong"}[cursor.correct]
        self.note("trial_end", cursor, outcome="done", **({"answer": answer} if asks else {}))
        return Cursor(cursor.queue[1:], since_s=time_s, failed=cursor.failed, staircase=cursor.staircase)

    def abort(self, cursor: Cursor, time_s: float) -> Cursor:
        """End the trial for want of fixation, and queue it again at the end."""
        retries, trial = self.schedule.retries, cursor.queue[0]
        failed = (*cursor.failed, trial)
        again = failed.count(trial) < retries.max_attempts
        self.note("trial_end", cursor, outcome="requeued" if again else "given_up")
        failures = cursor.failures_running + 1
        if not failures % retries.recalibrate_after:
            self.note("recalibrate", cursor, times=failures // retries.recalibrate_after)
        return Cursor(
            cursor.queue[1:] + (trial,) * again,
            since_s=time_s + retries.pause_s,
            failed=failed,
            failures_running=failures,
            staircase=cursor.staircase,
        )
