"""A run as planned: its events, the volumes to acquire and how well it separates the trial types."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_json
from striate.protocols.geometry import Box, scale_to_fit, visible_box
from striate.protocols.protocol import Protocol
from striate.protocols.rig import Rig
from striate.protocols.schedule import STIMULUS_TRACK, Schedule
from striate.protocols.tables import write_table


@dataclass(frozen=True)
class Plan:
    """A schedule on a rig. Making one checks that the rig can show it."""

    protocol: Protocol
    rig: Rig
    schedule: Schedule
    seed: int

    def __post_init__(self) -> None:
        screen = self.rig.screen
        box = Box.around(tuple(picture.box for picture in self.schedule.pictures.values()))
        if (scale := scale_to_fit(screen, box)) < 1:
            seen, width, height = visible_box(screen), box.right - box.left, box.top - box.bottom
            raise StriateError(
                f"Protocol {self.protocol.name} needs {width:g} x {height:g} deg, but the rig shows "
                f"{2 * seen.right:.1f} x {2 * seen.top:.1f}. The largest that fits is "
                f"{math.floor(width * scale * 10) / 10:g} x {math.floor(height * scale * 10) / 10:g} deg."
            )
        phases = [
            phase for trials in self.schedule.tracks.values() for trial in trials for phase in trial.phases
        ]
        briefest_s = min(min(phase.frame_s, default=phase.duration_s) for phase in phases)
        if briefest_s * screen.refresh_hz < 0.99:
            raise StriateError(
                f"Protocol {self.protocol.name} changes the screen after {briefest_s:g} s, but one frame "
                f"at {screen.refresh_hz:g} Hz lasts {1 / screen.refresh_hz:.4f} s. Slow it down."
            )
        if self.n_stored_volumes < 1:
            raise StriateError(
                f"The rig discards all {self.n_volumes} volumes. Lower scanner.discarded_volumes."
            )

    @property
    def duration_s(self) -> float:
        """From the first pulse to the end of the stimulus."""
        return self.rig.scanner.skip_pulses * self.protocol.tr_s + (self.schedule.duration_s or 0.0)

    @property
    def n_volumes(self) -> int:
        """Volumes to acquire, counting every one that sends a pulse."""
        return math.ceil(self.duration_s / self.protocol.tr_s - 1e-6)

    @property
    def n_stored_volumes(self) -> int:
        return self.n_volumes - self.rig.scanner.discarded_volumes

    def events(self) -> pd.DataFrame:
        """The planned rows of the events file, with zero at the first stored volume."""
        lead_s = self.rig.scanner.lead_s(self.protocol.tr_s)
        return pd.DataFrame(
            {
                "onset": (trial.onset_s or 0.0) + lead_s,
                "duration": trial.duration_s,
                "trial_type": trial.trial_type,
                **trial.columns,
            }
            for trial in self.schedule.tracks[STIMULUS_TRACK]
        )

    def efficiency(self) -> dict[str, float]:
        """For each class set, 1 / the mean variance of its pairwise differences, at unit white noise."""
        from striate.protocols.regressors import (
            drift_basis,
            remove,
            trial_regressors,
        )  # SciPy is slow to load

        events, tr_s = self.events(), self.protocol.tr_s
        times_s = np.arange(self.n_stored_volumes) * tr_s
        members = pd.get_dummies(events.trial_type, dtype=float)
        design = (
            trial_regressors(events.onset.to_numpy(), events.duration.to_numpy(), times_s)
            @ members.to_numpy()
        )
        design = remove(drift_basis(len(times_s), tr_s), design)
        if np.linalg.matrix_rank(design) < design.shape[1]:
            return dict.fromkeys(self.schedule.class_sets, 0.0)
        covariance = pd.DataFrame(np.linalg.inv(design.T @ design), members.columns, members.columns)
        efficiency = {}
        for name, classes in self.schedule.class_sets.items():
            part = covariance.loc[list(classes), list(classes)].to_numpy()
            differences = np.add.outer(part.diagonal(), part.diagonal()) - 2 * part
            efficiency[name] = float(len(classes) * (len(classes) - 1) / differences.sum())
        return efficiency

    def save(self, path: Path) -> None:
        """Write the events to `path`, a .tsv file, and the totals to a .json file beside it."""
        if path.suffix != ".tsv":
            raise StriateError(f"{path} must end in .tsv.")
        summary = {
            "format_version": FORMAT_VERSION,
            "duration_s": self.duration_s,
            "n_volumes": self.n_volumes,
            "n_stored_volumes": self.n_stored_volumes,
            "tr_s": self.protocol.tr_s,
            "efficiency": self.efficiency(),
            "seed": self.seed,
            "protocol": self.protocol.model_dump(),
        }
        write_table(path, self.events())
        write_json(path.with_suffix(".json"), summary)
