"""A file of condition betas as an array of runs, images and units, and the regions to take from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from striate.analysis.betas import Betas
from striate.analysis.geometry.distances import mean_present
from striate.analysis.geometry.lineups import Lineup, Row, make_lineups, match_images, some
from striate.analysis.geometry.splits import MIN_RUNS
from striate.analysis.trials import Flags, Integers
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_RESPONSIVE_P = 0.01


class TooLittleData(StriateError):
    """More runs would mend it."""


@dataclass(frozen=True)
class Responses:
    """Rows of a betas file, sorted into runs and images."""

    data: Betas
    trial_types: list[str]
    files: list[str]
    """Of each image."""
    lineups: list[Lineup]
    n_runs: int
    rows: Integers
    run: Integers
    image: Integers
    """Of each of `rows`."""
    noise_sd: Floats | None
    usable: Flags
    """The units that are finite and not constant."""
    warnings: list[str]

    def of(self, units: Flags) -> Floats:
        """(runs, images, units), NaN where a run lacks an image. Rows of one run and image are averaged."""
        cells, values = self.run * len(self.files) + self.image, self.data.betas[np.ix_(self.rows, units)]
        order = np.argsort(cells, kind="stable")
        present, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        means = np.full((self.n_runs * len(self.files), values.shape[1]), np.nan, np.float32)
        values = values[order]
        means[present] = values if counts.max() == 1 else np.add.reduceat(values, starts) / counts[:, None]
        return means.reshape(self.n_runs, len(self.files), -1)  # type: ignore[return-value]


def arrange(data: Betas, path: Path, images: list[Row], source: Path) -> Responses:
    """Match the trial types of `data`, from `path`, to the `images` of `source`."""
    if data.provenance and data.provenance.shrunk and not path.name.endswith("_conditions.h5"):
        raise StriateError(f"{path} holds shrunken betas, which distort distances. Give the _conditions.h5.")
    names = sorted(set(data.trial_type.tolist()))
    matched = match_images(images, names, source)
    of_images = np.isin(data.trial_type, list(matched))
    if (n_runs := len(np.unique(data.run[of_images]))) < MIN_RUNS:
        pooled = (
            data.provenance and data.provenance.method == "glmdenoise" and len(data.provenance.runs) > n_runs
        )
        raise TooLittleData(
            f"{path.name} has {n_runs} run{'s' * (n_runs > 1)}, too few for geometry: it takes "
            f"{MIN_RUNS}, one to choose units on and two for a cross-validated distance. "
            + ("Give the _conditions.h5 beside it." if pooled else "Add runs; the protocol has 8.")
        )
    warnings = []
    if unknown := [name for name in names if name not in matched]:
        warnings.append(f"{source.name} lists no image for these trial types: {some(unknown)}.")
    if len(files := [row["file"] for row in matched.values()]) > len(set(files)):
        twice = max(files, key=files.count)
        raise StriateError(f"{path} has two trial types for {twice}. Give its trials one name.")
    in_runs = {name: len(np.unique(data.run[data.trial_type == name])) for name in matched}
    if rare := [name for name in matched if in_runs[name] < MIN_RUNS]:
        warnings.append(f"Left out, as they are in fewer than {MIN_RUNS} runs: {some(rare)}.")
    kept = sorted(set(matched) - set(rare), key=lambda name: matched[name]["file"])
    lineups, left_out = make_lineups([matched[name] for name in kept], source)
    if not lineups:
        raise TooLittleData(
            f"{path.name} and {source.name} share fewer than two classes that have a natural image and two "
            f"synths, each in {MIN_RUNS} runs. Check the trial types, or add runs."
        )
    if gaps := [name for name in kept if in_runs[name] < n_runs]:
        warnings.append(f"Some runs lack {some(gaps)}; the runs that have them are used.")

    rows = np.flatnonzero(np.isin(data.trial_type, kept))
    runs, run = np.unique(data.run[rows], return_inverse=True)
    image = np.array([kept.index(name) for name in data.trial_type[rows]])
    noise_sd = (
        None if data.noise_sd is None else data.noise_sd[np.isin(np.unique(data.run), runs)].astype(float)
    )
    low, high = (pick(data.betas[rows], axis=0) for pick in (np.min, np.max))
    usable = np.isfinite(low) & np.isfinite(high) & (low < high)
    if noise_sd is not None:
        usable &= (noise_sd > 0).all(axis=0)
    if not usable.any():
        raise StriateError(f"{path}: every unit is constant or has a NaN. Leave out rows that have no betas.")
    _check_distinct(data, rows, run, image, path)
    if not usable.all():
        warnings.append(f"{np.sum(~usable):,} units are constant or have a NaN, and were left out.")
    files = [matched[name]["file"] for name in kept]
    return Responses(
        data, kept, files, lineups, len(runs), rows, run, image, noise_sd, usable, warnings + left_out
    )


def _check_distinct(data: Betas, rows: Integers, run: Integers, image: Integers, path: Path) -> None:
    seen: dict[int, object] = {}
    for own in np.unique(run):
        ordered = rows[run == own][np.argsort(image[run == own], kind="stable")]
        name = data.run[ordered[0]]
        if (twin := seen.setdefault(hash(data.betas[ordered].tobytes()), name)) != name:
            raise StriateError(f"{path}: runs {twin} and {name} hold the same betas. Remove one.")


def whole_brain(responses: Responses, n_units: int) -> Mapping[str, Flags]:
    """The units whose mean over images is above 0 across runs, or all if under `n_units` are.

    That mean is the same whichever image is which, so it cannot favour any contrast of them.
    """
    by_run = mean_present(responses.of(responses.usable), axis=1)
    error = by_run.std(axis=0, ddof=1) / np.sqrt(len(by_run))
    responsive = responses.usable.copy()
    responsive[responses.usable] = by_run.mean(axis=0) > stdtrit(len(by_run) - 1, 1 - _RESPONSIVE_P) * error
    return {"responsive": responsive} if responsive.sum() >= n_units else {"all": responses.usable}


def single_trials(trials: Betas, path: Path, responses: Responses) -> tuple[Floats, Integers]:
    """The betas of the trials that showed one of the images, (trials, units), and which each showed."""
    shown = np.isin(trials.trial_type, trial_types := responses.trial_types)
    ours, theirs = responses.data.voxels, trials.voxels
    same = trials.betas.shape[1] == len(responses.usable)
    if not same or (ours is not None and theirs is not None and not np.array_equal(ours, theirs)):
        raise StriateError(f"{path} has other units than the condition betas. Give the two files of one fit.")
    image = np.array([trial_types.index(name) for name in trials.trial_type[shown]], int)
    counts = np.bincount(image, minlength=len(trial_types))
    if counts.min() < 4 or not np.isfinite(trials.betas[np.ix_(shown, responses.usable)]).all():
        raise TooLittleData(
            f"{path.name} has a NaN, or under 4 trials of {trial_types[counts.argmin()]}. Holding out trials "
            'takes single-trial betas, as bayes and ols fit them. Or set hold_out to "runs".'
        )
    return trials.betas[shown], image  # type: ignore[return-value]
