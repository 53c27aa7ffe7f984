"""What the sidecar of an events file says about its run, under the key `Striate`.

It holds no dates, host names or paths, so it can be shared, and the analysis needs nothing else.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from striate.protocols.files import FORMAT_VERSION, check_format, read_json
from striate.protocols.settings import validate

SIDECAR_KEY = "Striate"
Status = Literal["complete", "aborted", "failed", "interrupted"]


class Timing(BaseModel, frozen=True):
    tr_s: float
    """The protocol's, unless the pulses show another; 0 without a scanner."""
    n_volumes: int
    """Stored volumes that the pulses account for."""
    verified: bool
    """False with fewer than two pulses: onsets then rest on the start signal and the nominal TR."""
    offset_volumes: int | None
    """The user's statement of how many stored volumes precede the one the pulses take as first."""
    recorded_s: float
    """When the stimulus, or the record of it, ended."""
    n_pulses: int
    n_missed: int
    n_doubled: int
    n_stray: int
    drift_ppm: float
    jitter_ms: float
    n_frames: int
    n_dropped: int
    worst_interval_ms: float
    worst_onset_error_ms: float
    refresh_hz: float


class Behaviour(BaseModel, frozen=True):
    n_probes: int
    """Task targets, or self-paced trials, that could be answered."""
    n_answered: int | None = None
    n_hits: int
    """Those answered, and not wrongly."""
    n_false_alarms: int
    median_response_s: float | None
    n_fixation_breaks: int
    gaze_valid: float | None
    """Share of the stimulus time with usable gaze; None without a tracker."""
    staircase: tuple[float, int] | None = None
    """Its last difference, and the right answers since that was reached."""


class RunLog(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    attempt: int
    status: Status
    complete: bool
    counts: bool
    """Whether the analysis uses it: complete, kept by the operator, or a self-paced block half done."""
    emulated: bool
    practice: bool
    scanned: bool = True
    timing: Timing
    behaviour: Behaviour
    warnings: list[str]
    repeat_because: list[str] = []
    """Those of the warnings that are reason to repeat the run."""
    unfinished: list[int] = []
    """Trials of a self-paced series that the next block takes over."""
    series: str | None = None
    """A digest of the series that the run was cut from."""
    graded: bool = True
    """False if the task has no right answers."""
    class_sets: dict[str, list[str]]
    never_adjacent: list[tuple[str, str]]
    seed: int
    protocol: dict[str, Any]
    stimulus_hashes: dict[str, str]
    software: dict[str, str]
    journal_bytes: int
    """The length of the journal that this was derived from."""

    @property
    def design(self) -> str:
        return str(self.protocol.get("design"))

    @property
    def totals(self) -> str:
        timing, behaviour = self.timing, self.behaviour
        pulses = f"{timing.n_volumes} volumes ({timing.n_missed} pulses missed, {timing.n_doubled} doubled); "
        score = f"{behaviour.n_hits} {'hits in' if self.graded else 'answers to'} {behaviour.n_probes}"
        return (
            f"{pulses * self.scanned}{timing.n_dropped} of {timing.n_frames} frames dropped; "
            f"{score}; {behaviour.n_false_alarms} stray presses; "
            f"{behaviour.n_fixation_breaks} fixation breaks"
        )


def read_runlog(sidecar: Path) -> RunLog | None:
    """The log in an events sidecar; None if there is no such file or striate did not write it."""
    if not sidecar.is_file() or not isinstance(log := read_json(sidecar).get(SIDECAR_KEY), dict):
        return None
    check_format(log.get("format_version"), sidecar)
    return validate(RunLog, log, sidecar)
