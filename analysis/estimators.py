"""The three methods, each set up for one participant and then applied to block after block of units."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.design import Design
from striate.analysis.models.bayes import Bayes
from striate.analysis.models.glmdenoise import Denoise
from striate.analysis.models.noise_pool import MIN_POOL, SharedNoise, shared_noise, unresponsive
from striate.analysis.models.orders import is_shuffled
from striate.analysis.models.run_noise import RunNoise, drift_excess
from striate.analysis.models.runs import FAMILY, Run
from striate.analysis.models.solver import Fit, Solver, Whitening
from striate.analysis.options import GlmOptions
from striate.analysis.scans import Scan
from striate.analysis.series import Series
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

MAX_DENOISED_CONDITIONS = 500
type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Estimator:
    fit: Callable[[list[Singles]], Arrays]
    """From each run's (frequencies, units) to datasets, (rows, units), and maps, (units,), by name."""
    noise: list[SharedNoise]
    """What it removes from each run."""
    record: dict[str, Any] = field(default_factory=dict)
    """Fields of the provenance."""
    pool: Integers = field(default_factory=lambda: np.empty(0, np.intp))
    """The units whose components `bayes` removes."""


def why_unshrunk(scans: Sequence[Scan], options: GlmOptions) -> str | None:
    """The reason that `bayes` must not shrink these runs' betas, if there is one."""
    if options.shrink != "auto":
        return "that was asked for" if options.shrink == "never" else None
    if any(one != other for scan in scans if scan.log for one, other in scan.log.never_adjacent):
        return "the design keeps some conditions apart"
    if not is_shuffled([scan.trials.trial_type for scan in scans]):
        return "some conditions follow each other more often than shuffling explains"
    return None


def check_method(scans: Sequence[Scan], options: GlmOptions) -> None:
    if options.method != "glmdenoise":
        return
    names = [name for scan in scans for name in set(scan.trials.trial_type)]
    if not len(set(names)) < len(names) or len(set(names)) > MAX_DENOISED_CONDITIONS:
        raise StriateError(
            f"{scans[0].events}: glmdenoise takes up to {MAX_DENOISED_CONDITIONS} conditions that recur "
            f"across runs, but there are {len(set(names)):,} in {len(scans)} runs, of which "
            f"{len(names) - len(set(names))} recur. Use --method bayes."
        )


def _trial_arrays(fits: list[Fit]) -> Arrays:
    total, residual = (np.sum([getattr(fit, name) for fit in fits], axis=0) for name in ("total", "residual"))
    return {
        "betas": np.vstack([fit.betas for fit in fits]),
        "noise_sd": np.array([fit.noise_sd for fit in fits]),
        "r2": 1 - residual / (total + 1e-30),
    }


def ols(designs: list[Design]) -> Estimator:
    solvers = [
        Solver(own.run.regressors().astype(np.float32), Whitening(own.run.high_pass)) for own in designs
    ]

    def fit(series: list[Singles]) -> Arrays:
        return _trial_arrays(
            [own.solve(own.whitening(run), 0) for own, run in zip(solvers, series, strict=True)]
        )

    return Estimator(fit, [SharedNoise(np.empty((own.run.n_volumes, 0))) for own in designs])


def bayes(
    surveys: list[RunNoise], series: Series, allowed: Flags, shrink: bool, workers: Executor
) -> Estimator:
    """Only `allowed` units of the series' sample may join the noise pool."""
    runs = [own.run for own in surveys]
    pool = allowed & unresponsive(runs, map(series.sample, range(len(runs))))

    def study_noise(index: int) -> tuple[SharedNoise, Run, Floats]:
        noise = shared_noise(runs[index], sample := series.sample(index), pool)
        quiet = sample.compress(pool, axis=1) if pool.sum() >= MIN_POOL else sample
        cleaned = runs[index].without(noise.components)
        return noise, cleaned, surveys[index].scale ** 2 * drift_excess(cleaned, quiet)

    noise, cleaned, factors = map(list, zip(*workers.map(study_noise, range(len(runs))), strict=True))
    model, scales = Bayes(cleaned, factors, shrink), np.array([[own.scale] for own in surveys])
    removes = any(own.components.size for own in noise)
    peaks_s = np.array([hrf.peak_s for hrf in FAMILY])

    def fit(series: list[Singles]) -> Arrays:
        found = model.fit(series)
        arrays = _trial_arrays(found.runs)
        return arrays | {"noise_sd": scales * arrays["noise_sd"], "peak": peaks_s[found.hrf]}

    return Estimator(
        fit, noise, {"n_pool": int(pool.sum()), "shrunk": shrink}, series.sampled[pool & removes]
    )


def glmdenoise(designs: list[Design], series: Series, allowed: Flags) -> Estimator:
    """Its betas are those of the conditions in sorted order."""
    names, mean = np.unique(np.concatenate([own.conditions for own in designs])), series.mean[series.sampled]
    model = Denoise(
        [design.run for design in designs],
        [design.trials.members(names) for design in designs],
        [series.sample(index) for index in range(len(designs))],
        allowed & (series.centred | (mean > 0.5 * np.percentile(mean, 99))),
    )
    return Estimator(
        lambda series: vars(model.fit(series)),
        [SharedNoise(own) for own in model.components],
        {
            "n_pool": model.n_pool,
            "hrf_peak_s": round(model.hrf.peak_s, 2),
            "held_out_r2": model.held_out_r2.round(5).tolist(),
        },
    )
