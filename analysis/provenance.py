"""The record of how a fit was made, and of what its user should know."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from striate.analysis.betas import Provenance, RunFit
from striate.analysis.contrasts import Contrasts
from striate.analysis.design import Design
from striate.analysis.estimators import Estimator
from striate.analysis.jobs import Job
from striate.analysis.latency import Latency
from striate.analysis.models.run_noise import RunNoise
from striate.analysis.plans import Plan, shrinkage_advice
from striate.analysis.scans import Scan
from striate.analysis.series import Series
from striate.analysis.versions import version_of
from striate.analysis.volumes import Header
from striate.protocols.files import software_versions
from striate.protocols.regressors import HIGH_PASS_HZ
from striate.protocols.schedule import BLANK
from striate.protocols.tables import MISSING

_HIGH_INFLATION = 20
_NOISY = 1.8
_MEAN_MOTION_MM, _MAX_MOTION_MM = 0.5, 3.0


def run_numbers(scans: list[Scan]) -> list[int]:
    """The runs' own numbers or, since visits each count from 1, their positions if those repeat."""
    numbers = [scan.number for scan in scans]
    return numbers if numbers == sorted(set(numbers)) else list(range(1, len(numbers) + 1))


def describe_fit(
    plan: Plan,
    series: Series,
    designs: list[Design],
    surveys: list[RunNoise],
    estimator: Estimator,
    latency: Latency,
    mask: Path | None,
    contrasts: Contrasts,
) -> Provenance:
    job, options = plan.job, plan.options
    runs = [
        RunFit(
            name=scan.name,
            number=number,
            n_volumes=scan.n_volumes,
            tr_s=scan.tr_s,
            start_s=scan.start_s,
            n_trials=len(design.trials),
            inflation=round(design.inflation, 2),
            confounds=scan.confound_names,
            mean_motion_mm=None if scan.motion_mm is None else scan.motion_mm[1:].mean().round(4),
            max_motion_mm=None if scan.motion_mm is None else scan.motion_mm.max().round(4),
            n_unsteady=parked.n_unsteady,
            n_components=shared.components.shape[1],
            n_spared=shared.n_spared,
            spikes=own.spikes,
            noise_scale=round(own.scale, 2),
        )
        for scan, number, design, parked, own, shared in zip(
            job.scans, run_numbers(job.scans), designs, series.runs, surveys, estimator.noise, strict=True
        )
    ]
    logs = [scan.log for scan in job.scans if scan.log and options.condition_column == "trial_type"]
    class_sets: dict[str, list[str]] = {}
    for log in logs:
        for name, classes in log.class_sets.items():
            class_sets[name] = list(dict.fromkeys([*class_sets.get(name, []), *classes]))
    return Provenance(
        sub=job.sub,
        task=job.task,
        method=options.method,
        high_pass_hz=HIGH_PASS_HZ,
        duration_s=options.duration_s,
        condition_column=options.condition_column,
        baseline=sorted({name for scan in job.scans for name in scan.unmodelled} - {MISSING}),
        mask=mask.name if mask else None,
        units="the image's own" if series.centred else "percent signal change",
        n_units=len(series.voxels),
        n_dropped_units=series.n_dropped,
        latency=latency,
        runs=runs,
        simulated=job.scans[0].simulated,
        class_sets=class_sets,
        never_adjacent=list(dict.fromkeys(pair for log in logs for pair in log.never_adjacent)),
        warnings=[*_warnings(job, runs, latency, series.n_dropped), *_design_warnings(plan, designs)],
        software=software_versions("scipy", "nibabel"),
        space=version_of(job.scans[0].header.path),
        preprocessing=_once({scan.name: scan.preprocessing for scan in job.scans}),
        brain_masks=not mask and any(scan.brain_mask for scan in job.scans),
        smooth_mm=options.smooth_mm or None,
        contrast_noise="noise modelled for each unit as a fast plus a slow AR(1) process",
        why_unshrunk=plan.unshrunk,
        protected=plan.protected,
        contrasts=contrasts,
        **estimator.record,
    )


def _once(by_run: dict[str, list[str]]) -> list[str]:
    """Each sentence once, naming its runs unless it holds for all."""
    sentences = []
    for sentence in dict.fromkeys(sentence for own in by_run.values() for sentence in own):
        names = [name for name, own in by_run.items() if sentence in own]
        sentences.append(sentence if len(names) == len(by_run) else f"{', '.join(names)}: {sentence}")
    return sentences


def _warnings(job: Job, runs: list[RunFit], latency: Latency, n_dropped: int) -> Iterator[str]:
    if latency.suspicious:
        yield latency.describe()
    for index in latency.odd_runs:
        yield (
            f"{runs[index].name} shows little of the response that the other runs have. "
            "Check its onsets, and that it is the right image."
        )
    yield from job.notes
    yield from _once({scan.name: scan.warnings for scan in job.scans})
    for run in runs:
        if (run.mean_motion_mm or 0) > _MEAN_MOTION_MM or (run.max_motion_mm or 0) > _MAX_MOTION_MM:
            yield (
                f"In {run.name} the head moved {run.mean_motion_mm:.2f} mm a volume, and "
                f"{run.max_motion_mm:.1f} mm at most. Consider skipping the run."
            )
        if (run.noise_scale or 0) > _NOISY:
            yield f"{run.name} is {run.noise_scale:.1f} times as noisy as the others. Consider skipping it."
        if run.n_unsteady > sum(name.startswith("non_steady_state") for name in run.confounds):
            yield (
                f"The first {run.n_unsteady} volumes of {run.name} came before the signal settled, "
                "and were replaced by the next one."
            )
    unmodelled = (name for scan in job.scans for name in scan.unmodelled if not (scan.log and name == BLANK))
    for name, count in Counter(unmodelled).items():
        yield f"{count} rows of the events are {name!r}, and are left as baseline."
    if n_outside := sum(len(scan.trials) for scan in job.scans) - sum(run.n_trials for run in runs):
        yield f"{n_outside} trials have no betas, because their responses fall outside their runs."
    if n_dropped:
        kind = "voxels" if isinstance(job.scans[0].header, Header) else "units"
        yield f"{n_dropped:,} {kind} are constant, NaN or not clearly above zero, and are left out."


def _design_warnings(plan: Plan, designs: list[Design]) -> Iterator[str]:
    inflation = max(design.inflation for design in designs)
    if (plan.options.method == "ols" or plan.unshrunk) and inflation > _HIGH_INFLATION:
        yield f"Trials overlap so much that the variance of a beta is raised {inflation:,.0f} times. " + (
            shrinkage_advice(plan.unshrunk)
            or "Use --method bayes, or name rest periods with --baseline, or join each block's rows with "
            "striate import-events --join-gap."
        )
    if any(design.condition_fault for design in designs):
        yield "The conditions cannot be told apart unshrunk, so the condition betas treat them as one."
