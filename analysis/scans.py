"""A participant's runs, with image, events and log checked against each other before any fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis import fmriprep
from striate.analysis.bids import RunFiles, companions, entities
from striate.analysis.confounds import ENDINGS, NONE, Confounds, read_confounds
from striate.analysis.layouts import Image, open_image
from striate.analysis.options import InputOptions
from striate.analysis.timing import repetition_time, seconds, usable_volumes
from striate.analysis.trials import Trials, read_trials
from striate.analysis.versions import SKIP_ADVICE, choose_images
from striate.analysis.volumes import Header, read_header
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats
from striate.protocols.runlog import RunLog, read_runlog

SIMULATED_KEY = "StriateSimulation"
_MIN_VOLUMES = 10


@dataclass(frozen=True)
class Recording:
    """One run's image, whatever was shown."""

    header: Image
    n_volumes: int
    """Those to fit: fewer than the image's if the run was cut short."""
    tr_s: float
    start_s: float
    """The time that the first volume's values refer to."""
    confounds_file: Confounds
    brain_mask: Path | None
    """The one that came with a prepared image."""

    @property
    def confounds(self) -> Floats:
        """(volumes, columns), each with mean 0 and SD 1."""
        return self.confounds_file.values

    @property
    def confound_names(self) -> list[str]:
        return self.confounds_file.names

    @property
    def motion_mm(self) -> Floats | None:
        """Framewise displacement, (volumes,); None if it is unknown."""
        return self.confounds_file.motion_mm

    @property
    def times_s(self) -> Floats:
        return np.asarray(self.start_s + np.arange(self.n_volumes) * self.tr_s)


@dataclass(frozen=True)
class Scan(Recording):
    """One run with its trials, ready to fit."""

    name: str
    number: int
    trials: Trials
    events: Path
    unmodelled: list[str]
    """The labels of the events that are not trials."""
    log: RunLog | None
    simulated: bool
    preprocessing: list[str]
    """Sentences that say what was done to the image; none if it is raw."""
    warnings: list[str]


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


def open_scans(root: Path, runs: Sequence[RunFiles], options: InputOptions) -> list[Scan]:
    """Read the headers and events of one participant's `runs`, refusing any that disagree."""
    chosen = choose_images(runs, options.space)
    scans = [_open(root, run, images, options) for run, images in zip(runs, chosen, strict=True)]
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


def _open(root: Path, run: RunFiles, images: list[Path], options: InputOptions) -> Scan:
    if run.events is None:
        where = f"in {root}" if run.derivatives else "beside it"
        raise StriateError(f"{images[0]} has no events. Put {run.name}_events.tsv {where}, {SKIP_ADVICE}")
    header, log = open_image(images), log_of(run)
    check_smoothing(header, options.smooth_mm)
    raw, values = fmriprep.raw_values(root, run, header.path), fmriprep.image_values(root, run, header.path)
    prepared = fmriprep.preparation(run, header.path, values)
    tr_s = repetition_time(header, values, raw, log, fmriprep.by_fmriprep(run))
    values = {key: raw[key] for key in ("StartTime", SIMULATED_KEY) if key in raw} | values
    trials, unmodelled = read_trials(
        run.events,
        column=options.condition_column,
        duration_s=options.duration_s,
        baseline=options.baseline,
        own=log is not None,
    )
    if log and isinstance(mark := values.get(SIMULATED_KEY), dict) and mark.get("attempt") != log.attempt:
        again = "striate simulate again" + ", and then preprocess it" * bool(run.derivatives)
        raise StriateError(f"{header.path} was simulated from another attempt. Run {again}.")
    n_volumes = usable_volumes(root, run, header, log) if log else header.n_volumes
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
    return Scan(
        name=run.name,
        number=run.number,
        header=header,
        n_volumes=n_volumes,
        tr_s=tr_s,
        start_s=seconds(values, "StartTime", header) or 0.0,
        trials=trials,
        events=run.events,
        unmodelled=unmodelled,
        log=log,
        simulated=SIMULATED_KEY in values,
        confounds_file=confounds_beside(header, n_volumes, options.confounds),
        brain_mask=fmriprep.brain_mask(header.path) if isinstance(header, Header) else None,
        preprocessing=prepared.steps,
        warnings=[*prepared.warnings, *_length_warnings(run, header)],
    )


def check_smoothing(header: Image, smooth_mm: float | None) -> None:
    if smooth_mm and not isinstance(header, Header):
        raise StriateError(
            f"{header.path} lies on a surface, and --smooth-mm is for volumes. Smooth it first with "
            "Connectome Workbench (wb_command -metric-smoothing for GIFTI, -cifti-smoothing for CIFTI)."
        )


def confounds_beside(header: Image, n_volumes: int, patterns: tuple[str, ...] | None) -> Confounds:
    if paths := companions(header.path, ENDINGS):
        if patterns != (NONE,):
            return read_confounds(paths[0], header.n_volumes, patterns, n_volumes)
        # Motion is still worth knowing, but a file that is not used must not stop the fit.
        with suppress(StriateError):
            return read_confounds(paths[0], header.n_volumes, (), n_volumes)
    return Confounds.empty(n_volumes)


def _length_warnings(run: RunFiles, header: Image) -> list[str]:
    with suppress(StriateError):  # the raw image is not needed, and may be a mere placeholder
        if run.raw and (n_raw := read_header(run.raw).n_volumes) != header.n_volumes:
            return [
                f"{header.path.name} has {header.n_volumes} volumes, but the raw image has {n_raw}. "
                "If the first ones were removed, its StartTime must count them."
            ]
    return []
