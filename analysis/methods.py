"""A methods paragraph, made from the record of what a fit really did."""

from collections.abc import Iterator

from striate.analysis.betas import Provenance
from striate.analysis.models.pooled import N_BOOTSTRAPS
from striate.analysis.models.runs import FAMILY

AS_GIVEN = "The images were fitted as given, with no correction of motion or slice timing."
_DRIFT = "polynomials to the degree of half its minutes"


def methods_paragraph(made: Provenance) -> str:
    method = {"bayes": _bayes, "glmdenoise": _glmdenoise}.get(made.method, _ols)
    return " ".join([*_images(made), *method(made), f"Betas are in {made.units}.", *_contrasts(made)])


def _span(values: list[int]) -> str:
    return str(values[0]) if min(values) == max(values) else f"{min(values)} to {max(values)}"


def _images(made: Provenance) -> Iterator[str]:
    if made.simulated:
        yield "The BOLD images are simulated."
    yield from made.preprocessing or [AS_GIVEN]
    yield (
        f"They were smoothed by {made.smooth_mm:g} mm (FWHM)."
        if made.smooth_mm
        else "striate did not smooth them."
    )
    kind = "voxels" if made.space.endswith("nifti") else "units"
    yield f"{made.n_units:,} {kind} were fitted, in {len(made.runs)} runs with {made.n_trials:,} trials."
    if n_unsteady := sum(run.n_unsteady for run in made.runs):
        yield f"Volumes from before the signal settled ({n_unsteady} in all) were replaced by the next one."
    if confounds := dict.fromkeys(name for run in made.runs for name in run.confounds):
        yield f"The confounds were {', '.join(confounds)}."
    if made.latency.used_s:
        source = "as given" if made.latency.status == "given" else "a lag estimated without labels"
        yield f"Onsets were shifted by {made.latency.used_s:+g} s, {source}."
    else:
        yield "Onsets were used as listed."


def _pool(made: Provenance, kind: str) -> str:
    if not any(counts := [run.n_components for run in made.runs]):
        return "No shared noise was removed."
    outside = f" outside {', '.join(made.protected)}" * bool(made.protected)
    source = f"{made.n_pool:,} {kind}{outside}"
    return f"From each run, {_span(counts)} principal components of {source} were removed."


def _ols(made: Provenance) -> Iterator[str]:
    yield (
        "Each run was fitted by ordinary least squares with one regressor for each trial (a boxcar "
        f"convolved with a double-gamma response), a linear trend and cosines up to {made.high_pass_hz} Hz."
    )


def _bayes(made: Provenance) -> Iterator[str]:
    yield (
        "Single-trial betas were estimated without condition labels. Each trial was a boxcar convolved with "
        f"one of {len(FAMILY)} double-gamma responses that peak from {FAMILY[0].peak_s:.1f} to "
        f"{FAMILY[-1].peak_s:.1f} s, chosen for each unit by marginal likelihood, as was its AR(1) "
        f"prewhitening. Each run was detrended by {_DRIFT}, and frequencies up to {made.high_pass_hz} Hz "
        "were down-weighted by the drift left in them."
    )
    yield _pool(made, "units with no mean response")
    if n_spared := sum(run.n_spared for run in made.runs):
        yield f"Components locked to the trials or carried by few units ({n_spared} in all) were left in."
    if made.shrunk:
        yield "Each unit's betas were shrunk towards its mean response, as far as marginal likelihood chose."
    else:
        yield f"The betas were not shrunk, because {made.why_unshrunk}."


def _glmdenoise(made: Provenance) -> Iterator[str]:
    yield (
        "Condition betas were fitted to all runs together after GLMdenoise (Kay et al., 2013), with one "
        f"double-gamma response, whose peak was fitted as {made.hrf_peak_s:.1f} s. Each run was detrended by "
        f"{_DRIFT}."
    )
    yield _pool(made, "bright units with a cross-validated R2 below 0")
    yield (
        f"That was the fewest, of 0 to {len(made.held_out_r2) - 1}, within 5% of the best gain in held-out "
        f"runs. Standard errors come from {N_BOOTSTRAPS} bootstraps of the runs."
    )


def _contrasts(made: Provenance) -> Iterator[str]:
    yield (
        "The t maps come from a separate, unshrunk fit of each run with one regressor for each condition, "
        f"the canonical double gamma, a linear trend and cosines up to {made.high_pass_hz} Hz, with "
        f"{made.contrast_noise}, and runs combined as fixed "
        f"effects{' by their precision' * (made.runs[0].noise_scale is not None)}."
    )
    if n_spikes := sum(len(run.spikes) for run in made.runs):
        fits = "both fits" if made.method == "bayes" else "that fit"
        yield f"Volumes at which most units jumped ({n_spikes} in all) were left out of {fits}."
    if made.contrasts:
        yield "False discovery rates are two-tailed, over all units (Benjamini and Hochberg, 1995)."
