"""A journal's times on the scanner's clock, with zero at the first stored volume."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from striate.presentation.pulses import PulseFit, fit_pulses
from striate.protocols.geometry import Floats
from striate.protocols.journal import Journal
from striate.protocols.runlog import Status


@dataclass(frozen=True)
class Timeline:
    """Of a journal whose run started. `offset_volumes` is the user's, if stated."""

    journal: Journal
    offset_volumes: int | None = None

    @property
    def scanned(self) -> bool:
        return bool(self.journal.header.get("scanned", True))

    @property
    def self_paced(self) -> bool:
        return bool(self.journal.header.get("series_trials"))

    @property
    def volumes_per_pulse(self) -> int:
        return int(self.journal.header["rig"]["scanner"].get("volumes_per_pulse", 1))

    @cached_property
    def fit(self) -> PulseFit:
        """Without a scanner, the computer's own clock from the start of the run."""
        if not self.scanned:
            return PulseFit(self.journal.of("started")[0]["zero"], 1.0, 1.0, [], np.empty(0), 0, 0, 0)
        times_s = sorted(record["t"] for record in self.journal.of("pulse"))
        return fit_pulses(times_s, self.journal.header["protocol"]["tr_s"] * self.volumes_per_pulse)

    @property
    def tr_s(self) -> float:
        return self.fit.tr_s / self.volumes_per_pulse * self.scanned

    @property
    def n_volumes(self) -> int:
        return self.fit.n_volumes * self.volumes_per_pulse

    @property
    def n_discarded(self) -> int:
        return int(self.journal.header["rig"]["scanner"]["discarded_volumes"]) * self.scanned

    @property
    def first_pulse_s(self) -> float:
        return ((self.offset_volumes or 0) - self.n_discarded) * self.tr_s

    def onset(self, stamps: ArrayLike) -> Floats:
        """Times on the run's clock as onsets."""
        return self.fit.scanner_time(np.asarray(stamps, float)) + self.first_pulse_s

    def planned_onset(self, planned_s: ArrayLike) -> Floats:
        """Times in the schedule as onsets."""
        header = self.journal.header
        skipped_s = (
            header["rig"]["scanner"]["skip_pulses"] * header["protocol"]["tr_s"] if self.scanned else 0.0
        )
        return np.asarray(np.add(planned_s, skipped_s + self.first_pulse_s), float)

    @property
    def end(self) -> float:
        """When the stimulus ended or, failing that, the last thing known; on the run's clock."""
        return float(max(record["t"] for record in self.journal.of("finished") or self.journal.records))

    @property
    def status(self) -> Status:
        if finished := self.journal.of("finished"):
            status: Status = finished[0]["status"]
            return status
        return "failed" if self.journal.of("failed") else "interrupted"
