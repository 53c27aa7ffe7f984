"""A run as planned: its events, the volumes to acquire and how well it separates the trial types."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from striate.protocols.efficiency import Design
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_json
from striate.protocols.geometry import Box, photodiode_box, scale_to_fit, visible_box
from striate.protocols.pictures import Words
from striate.protocols.protocol import Protocol, Scanned
from striate.protocols.rig import Rig
from striate.protocols.schedule import BLANK, BREAK, STIMULUS_TRACK, Schedule, Trial
from striate.protocols.tables import write_table


@dataclass(frozen=True)
class Plan:
    """A schedule on a rig. Making one checks that the rig can show it."""

    protocol: Protocol
    rig: Rig
    schedule: Schedule
    seed: int
    scanned: bool = True
    """False starts on a button and keeps the computer's time: psychophysics, and practice."""

    def __post_init__(self) -> None:
        self._check_fit()
        name, screen, trials = self.protocol.name, self.rig.screen, self.schedule.trials
        phases = [phase for trial in trials for phase in trial.phases]
        briefest_s = min((min(phase.frame_s, default=phase.duration_s) for phase in phases), default=1.0)
        if briefest_s * screen.refresh_hz < 0.99:
            raise StriateError(
                f"Protocol {name} changes the screen after {briefest_s:g} s, but one frame "
                f"at {screen.refresh_hz:g} Hz lasts {1 / screen.refresh_hz:.4f} s. Slow it down."
            )
        answered = [
            trial.n_choices or 1 for trial in trials if any(p.response != "ignore" for p in trial.phases)
        ]
        n_buttons = 0 if self.rig.buttons.source == "none" else len(self.rig.buttons.keys)
        if (needed := max(answered, default=int(not self.scanned))) > n_buttons:
            raise StriateError(f"Protocol {name} needs {needed} buttons, but the rig has {n_buttons}.")
        if self.scanned and self.n_stored_volumes < 1:
            raise StriateError(
                f"The rig discards all {self.n_volumes} volumes. Lower scanner.discarded_volumes."
            )

    def _check_fit(self) -> None:
        screen, name = self.rig.screen, self.protocol.name
        boxes = [picture.box for picture in self.schedule.pictures.values() if not isinstance(picture, Words)]
        box = Box.around(tuple(boxes))
        if (scale := scale_to_fit(screen, box)) < 1:
            seen, width, height = visible_box(screen), box.right - box.left, box.top - box.bottom
            raise StriateError(
                f"Protocol {name} needs {width:.4g} x {height:.4g} deg, but the rig shows "
                f"{2 * seen.right:.1f} x {2 * seen.top:.1f}. The largest that fits is "
                f"{math.floor(width * scale * 10) / 10:g} x {math.floor(height * scale * 10) / 10:g} deg."
            )
        if screen.photodiode and any(map(photodiode_box(screen).overlaps, boxes)):
            raise StriateError(
                f"The photodiode's patch would hide part of {name}. Lower screen.photodiode_px."
            )

    @property
    def tr_s(self) -> float:
        """0 without a scanner."""
        return self.protocol.tr_s if self.scanned and isinstance(self.protocol, Scanned) else 0.0

    @property
    def trials(self) -> tuple[Trial, ...]:
        return self.schedule.tracks[STIMULUS_TRACK]

    @property
    def n_trials(self) -> int:
        return sum(trial.trial_type not in (BLANK, BREAK) for trial in self.trials)

    @property
    def duration_s(self) -> float:
        """From the first pulse to the end of the stimulus. If self-paced, with no waits and no answers."""
        own_s = self.schedule.duration_s or round(sum(map(_unhurried_s, self.trials)), 6)
        return self.rig.scanner.skip_pulses * self.tr_s + own_s

    @property
    def n_volumes(self) -> int:
        """Volumes to acquire, from the first that sends a pulse."""
        step = self.rig.scanner.volumes_per_pulse
        return step * math.ceil(self.duration_s / self.tr_s / step - 1e-6) if self.scanned else 0

    @property
    def n_stored_volumes(self) -> int:
        return self.n_volumes - self.rig.scanner.discarded_volumes * self.scanned

    def events(self) -> pd.DataFrame:
        """The planned rows of the events file, with zero at the first stored volume."""
        rows, time_s = [], 0.0
        for trial in self.trials:
            time_s = time_s if trial.onset_s is None else trial.onset_s
            if trial.trial_type != BREAK:
                onset_s = time_s + _unhurried_s(trial, trial.onset_phase) + self.rig.scanner.lead_s(self.tr_s)
                row = {"onset": round(onset_s, 9), "duration": trial.phases[trial.onset_phase].duration_s}
                rows.append({**row, "trial_type": trial.trial_type, **trial.columns})
            time_s += _unhurried_s(trial)
        return pd.DataFrame(rows, dtype=object).infer_objects()

    @cached_property
    def _design(self) -> Design:
        return Design(self.schedule.duration_s or 0.0, self.tr_s)

    def efficiency(self) -> dict[str, float]:
        """For each class set, 1 / the mean variance of its pairwise differences, at unit white noise.

        `against_fixation` is the same for each trial type's own response.
        """
        sets = {**self.schedule.class_sets, "against_fixation": ()} if self.scanned else {}
        return {name: self._design.efficiency(self.trials, classes) for name, classes in sets.items()}

    def collinearity(self) -> dict[str, dict[str, float]]:
        """The median and worst variance inflation of trial types and, if they differ, of single trials."""
        several = len({trial.trial_type for trial in self.trials} - {BLANK}) > 1
        kinds = ["trial_types", *["single_trials"] * several] if self.scanned else []
        factors = {kind: self._design.inflation(self.trials, kind == "single_trials") for kind in kinds}
        return {kind: {"median": float(np.median(f)), "worst": float(f.max())} for kind, f in factors.items()}

    def save(self, path: Path) -> None:
        """Write the events to `path`, a .tsv file, and the totals and a time line beside it."""
        from striate.protocols.plan_figure import write_timeline  # Matplotlib is slow to load

        if path.suffix != ".tsv":
            raise StriateError(f"{path} must end in .tsv.")
        summary = {
            "format_version": FORMAT_VERSION,
            "duration_s": self.duration_s,
            "n_volumes": self.n_volumes,
            "n_stored_volumes": self.n_stored_volumes,
            "tr_s": self.tr_s,
            "efficiency": self.efficiency(),
            "variance_inflation": self.collinearity(),
            "seed": self.seed,
            "protocol": self.protocol.model_dump(),
        }
        write_table(path, self.events())
        write_json(path.with_suffix(".json"), summary)
        write_timeline(path.with_suffix(".png"), self)


def _unhurried_s(trial: Trial, n_phases: int | None = None) -> float:
    """The length of a trial's first phases, if fixation is steady at once and breaks take no time."""
    phases = trial.phases[:n_phases] if trial.trial_type != BREAK else ()
    return sum(phase.duration_s for phase in phases if phase.gaze != "acquire")
