"""A participant's runs, with image, events and log checked against each other before any fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis.bids import RunFiles, entities, sidecar_values
from striate.analysis.options import GlmOptions
from striate.analysis.trials import Trials, read_trials
from striate.analysis.volumes import Header, read_header
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats
from striate.protocols.runlog import RunLog, read_runlog

SIMULATED_KEY = "StriateSimulation"
_TR_TOLERANCE = 1e-3
_MIN_VOLUMES = 10


@dataclass(frozen=True)
class Scan:
    """One run, ready to fit."""

    name: str
    number: int
    header: Header
    n_volumes: int
    """Those to fit: fewer than the image's if the run was cut short."""
    tr_s: float
    start_s: float
    """The time that the first volume's values refer to."""
    trials: Trials
    events: Path
    unmodelled: list[str]
    """The labels of the events that are not trials."""
    log: RunLog | None
    simulated: bool

    @property
    def times_s(self) -> Floats:
        return np.asarray(self.start_s + np.arange(self.n_volumes) * self.tr_s)


@dataclass(frozen=True)
class Job:
    """One participant's runs of one task, checked as far as headers and events allow."""

    sub: str
    task: str
    scans: list[Scan]
    notes: list[str]


def log_of(run: RunFiles) -> RunLog | None:
    return read_runlog(run.events.with_suffix(".json")) if run.events else None


def check_skips(runs: Sequence[RunFiles], skip: Sequence[str]) -> None:
    """Refuse a name in `skip` that belongs to none of `runs`."""
    for name in skip:
        if not any(_is_named(run, name) for run in runs):
            raise StriateError(
                f"There is no run {name!r} to skip. {suggestion(name, [r.name for r in runs])}"
            )


def _is_named(run: RunFiles, name: str) -> bool:
    pairs = entities(Path(name).name)
    return bool(pairs) and pairs.items() <= run.entities.items()


def why_left_out(run: RunFiles, skip: Sequence[str]) -> str | None:
    """The reason that a run takes no part in the analysis, if there is one."""
    if any(_is_named(run, name) for name in skip):
        return "it is listed as one to skip"
    if (log := log_of(run)) and log.practice:
        return "it is practice"
    if log and not log.counts:
        return f"it is incomplete ({log.status}); striate amend --keep uses its recorded part"
    return None


def open_scans(root: Path, runs: Sequence[RunFiles], options: GlmOptions) -> list[Scan]:
    """Read the headers and events of one participant's `runs`, refusing any that disagree."""
    scans = [_open(root, run, options) for run in runs]
    first = scans[0]
    for scan in scans[1:]:
        first.header.grid.check(scan.header.grid, first.header.path, scan.header.path)
    made_up = [scan for scan in scans if scan.simulated or (scan.log and scan.log.emulated)]
    if made_up and (real := [scan for scan in scans if not scan.simulated]):
        raise StriateError(
            f"{made_up[0].name} is emulated, but {real[0].header.path} is not marked as simulated. "
            "Real and emulated data are never analysed together; move one of them."
        )
    return scans


def _open(root: Path, run: RunFiles, options: GlmOptions) -> Scan:
    if not run.images:
        raise StriateError(
            f"{run.events} has no image. Put {run.name}_bold.nii.gz beside it, or skip the run "
            "(--skip, or skip_runs in study.toml)."
        )
    if len(run.images) > 1:
        raise StriateError(
            f"{run.images[0]} and {run.images[1].name} are versions of one run. Keep one of them there."
        )
    if run.events is None:
        raise StriateError(
            f"{run.images[0]} has no events. Put {run.name}_events.tsv beside it, or skip the run "
            "(--skip, or skip_runs in study.toml)."
        )
    header, values, log = read_header(run.images[0]), sidecar_values(root, run.images[0]), log_of(run)
    tr_s = _repetition_time(header, _seconds(values, "RepetitionTime", header), log)
    trials, unmodelled = read_trials(
        run.events,
        column=options.condition_column,
        duration_s=options.duration_s,
        baseline=options.baseline,
        own=log is not None,
    )
    if log and isinstance(mark := values.get(SIMULATED_KEY), dict) and mark.get("attempt") != log.attempt:
        raise StriateError(f"{header.path} was simulated from another attempt. Run striate simulate again.")
    n_volumes = _usable_volumes(root, run, header, log) if log else header.n_volumes
    if n_volumes < _MIN_VOLUMES:
        raise StriateError(f"{header.path} has {n_volumes} usable volumes; a fit needs {_MIN_VOLUMES}.")
    # A run that was cut short may have logged trials after the scanner stopped.
    if trials.onset_s[-1] > header.n_volumes * tr_s and (log is None or log.complete):
        raise StriateError(
            f"{run.events}, line {trials.line[-1]} has the onset {trials.onset_s[-1]:g} s, but {header.path} "
            f"ends at {header.n_volumes * tr_s:g} s ({header.n_volumes} volumes of {tr_s:g} s). "
            "Check that onsets are in seconds and that the image is whole, or delete the late rows."
        )
    if trials.duration_s.max() > 2 * header.n_volumes * tr_s:
        raise StriateError(
            f"{run.events}, line {trials.line[trials.duration_s.argmax()]} has the duration "
            f"{trials.duration_s.max():g} s, far longer than the run. Write it in seconds."
        )
    start_s = _seconds(values, "StartTime", header) or 0.0
    return Scan(
        run.name,
        run.number,
        header,
        n_volumes,
        tr_s,
        start_s,
        trials,
        run.events,
        unmodelled,
        log,
        SIMULATED_KEY in values,
    )


def _seconds(values: dict[str, object], key: str, header: Header) -> float | None:
    if (value := values.get(key)) is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 60:
        raise StriateError(
            f"The sidecar of {header.path} gives {key} as {value!r}. "
            "Write seconds, without quotes, such as 2.0."
        )
    return float(value)


def _repetition_time(header: Header, sidecar_s: float | None, log: RunLog | None) -> float:
    sources = {"its sidecar": sidecar_s, "its header": header.tr_s, "the run's log": log and log.timing.tr_s}
    stated = {source: tr_s for source, tr_s in sources.items() if tr_s}
    if not (sidecar_s or header.tr_s):
        raise StriateError(f"{header.path} states no TR. Give RepetitionTime in its _bold.json sidecar.")
    (first, tr_s), *others = stated.items()
    for source, other_s in others:
        if not math.isclose(tr_s, other_s, rel_tol=_TR_TOLERANCE):
            raise StriateError(
                f"{header.path} has a TR of {tr_s:g} s by {first}, but {other_s:g} s by {source}. "
                "Correct the wrong one, or check that this is the run's image."
            )
    # Logged onsets count volumes of the log's TR, so a TR rounded otherwise would let them drift.
    return log.timing.tr_s if log and log.timing.verified else tr_s


def _usable_volumes(root: Path, run: RunFiles, header: Header, log: RunLog) -> int:
    timing, extra = log.timing, header.n_volumes - log.timing.n_volumes
    # When a run is cut short the scanner may go on unlogged, or stop within a volume that it announced.
    explained = extra == 0 or (not log.complete and extra >= -1)
    if timing.verified and timing.offset_volumes is None and not explained:
        raise StriateError(
            f"{header.path} has {header.n_volumes} volumes, but the pulses account for {timing.n_volumes}, "
            "so its onsets are in doubt. State how many stored volumes precede the first pulse (0 if the "
            f"difference is at the end): striate amend {root} {run.name} --offset N"
        )
    return header.n_volumes if log.complete else min(header.n_volumes, int(timing.recorded_s / timing.tr_s))
