"""An emulated participant, who watches the journal's records and presses buttons."""

import math

import numpy as np

from striate.presentation.emulated_keys import EmulatedKeys
from striate.presentation.emulated_perception import judge
from striate.protocols.plan import Plan
from striate.protocols.schedule import BREAK, TASK_TRACK, Trial
from striate.protocols.stepping import Record, is_onset

_ACCURACY = 0.8  # where there are no images to judge


class EmulatedParticipant:
    """Answers most targets after about half a second, and now and then presses for nothing."""

    def __init__(self, plan: Plan, keys: EmulatedKeys, rng: np.random.Generator) -> None:
        self._plan, self._keys, self._rng, self._emulation = plan, keys, rng, plan.rig.emulation
        self._difference = plan.schedule.staircase.difference if plan.schedule.staircase else math.nan
        self._asleep_s = math.inf

    def watch(self, records: list[Record]) -> None:
        for record in records:
            if (kind := record["kind"]) == "ready" and not self._plan.scanned:
                self._keys.press(record["t"] + 0.5, 1)
            elif kind == "started":
                self._settle(record["t"])
            elif kind == "staircase":
                self._difference = record["next"]
            elif kind == "trial_end" and record["outcome"] != "done":
                self._keys.queue_stop()
            elif is_onset(record):
                self._see(self._plan.schedule.tracks[record["track"]][record["trial"]], record)

    def _settle(self, time_s: float) -> None:
        rng, emulation, duration_s = self._rng, self._emulation, self._plan.schedule.duration_s or 0.0
        if emulation.asleep_at_s is not None:
            self._asleep_s = time_s + emulation.asleep_at_s
        for after_s in rng.uniform(
            0, duration_s, rng.poisson(emulation.false_alarms_per_min * duration_s / 60)
        ):
            if time_s + after_s < self._asleep_s:
                self._keys.press(time_s + float(after_s), 1)

    def _see(self, trial: Trial, record: Record) -> None:
        rng, time_s, shown = self._rng, record["t"], trial.phases[trial.onset_phase]
        if trial.trial_type == BREAK:
            self._keys.press(time_s + shown.duration_s + 0.5, 1)
        asked = record["track"] == TASK_TRACK or trial.n_choices
        if not asked or time_s >= self._asleep_s or rng.random() >= self._emulation.hit_rate:
            return
        looking_s = 0.25 if not trial.n_choices else min(shown.duration_s, 0.5)
        pressed_s = time_s + looking_s + rng.lognormal(math.log(0.22), 0.35)
        if "file_1" in trial.columns and (self._emulation.accuracy is None or not trial.correct):
            button, doubt = judge(trial.columns, self._emulation, rng)
            self._keys.press(pressed_s + doubt * shown.duration_s / 4, button)
        else:
            self._keys.press(pressed_s, self._choose(trial))

    def _choose(self, trial: Trial) -> int:
        buttons, accuracy = range(1, (trial.n_choices or 1) + 1), self._emulation.accuracy
        chance = _ACCURACY if accuracy is None else accuracy
        if any(phase.by_level for phase in trial.phases):
            chance = 1 - 0.5 * math.exp(-((self._difference / self._emulation.threshold) ** 2))
        if trial.correct and self._rng.random() < chance:
            return trial.correct[0]
        return int(self._rng.choice([button for button in buttons if button not in (trial.correct or ())]))
