"""Network layers' geometry against a measured dissimilarity matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from striate.analysis.neural import similarity
from striate.analysis.neural.arrays import check_numbers, keys, read_named
from striate.analysis.neural.figures import comparison_figure
from striate.analysis.neural.layers import Advance, Choice, Images
from striate.analysis.sections import Section
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.geometry import Floats
from striate.protocols.settings import Settings, validate
from striate.protocols.tables import write_table

MIN_IMAGES, MAX_IMAGES = 8, 2000
_MAX_DISTANCES = 50_000_000
_LAYOUT = "a square matrix or its upper triangle, after any axes for subjects and sessions"


class Options(Settings):
    resamples: int = Field(1000, ge=100, le=100_000)
    seed: int = Field(0, ge=0)


def read_matrices(path: Path, key: str | None = None) -> Floats:
    """(subjects, pairs), from a .npy file or an array of a .npz file. Sessions are averaged."""
    known = [name for name in keys(path) if name != "names"]
    if key is None and len(known) > 1:
        raise StriateError(f"{path} holds several arrays. Name one with --key: {', '.join(known)}.")
    if key is not None and path.suffix == ".npy":
        raise StriateError(
            f"{path} holds one array, so it has no {key!r}. --key and --versus need a .npz file."
        )
    stored, what = read_named(path, key or "".join(known)), f"{path}{f': {key}' * bool(key)}"
    check_numbers(stored.shape, stored.dtype.kind, what, _LAYOUT, 1, 2, 3, 4)
    square = stored.ndim > 1 and stored.shape[-1] == stored.shape[-2]
    n = stored.shape[-1] if square else similarity.n_images(stored.shape[-1])
    if not square and (n * (n - 1) // 2 != stored.shape[-1] or stored.ndim > 3):
        raise StriateError(f"{what} has the shape {stored.shape}. It must be {_LAYOUT}.")
    if not MIN_IMAGES <= n <= MAX_IMAGES or stored.size > _MAX_DISTANCES * (1 + square):
        raise StriateError(
            f"{what} has the shape {stored.shape}, for {n:,} images. Give {MIN_IMAGES} to {MAX_IMAGES:,}, "
            f"and at most {_MAX_DISTANCES:,} distances."
        )
    values = np.asarray(stored, float)
    if square:
        first, second = np.triu_indices(n, 1)
        diagonal = values.diagonal(axis1=-2, axis2=-1)
        values, mirrored = values[..., first, second], values[..., second, first]
        if np.isfinite(values).all() and not np.allclose(values, mirrored, 1e-3, 1e-5 * abs(values).max()):
            raise StriateError(
                f"{what} is not symmetric. Average it with its transpose, or give its upper triangle."
            )
        # Cross-validated distances of noise lie on both sides of their diagonal of 0.
        if diagonal.any() and (diagonal.mean(axis=-1) > values.mean(axis=-1)).all():
            raise StriateError(
                f"{what} is highest on its diagonal, as similarities are. Give distances, such as 1 - r."
            )
    if not np.isfinite(values).all():
        raise StriateError(
            f"{what} has {(~np.isfinite(values)).sum():,} missing distances. Leave out those images."
        )
    subjects = np.atleast_2d(values.mean(axis=1) if values.ndim == 3 else values)
    if not np.ptp(subjects, axis=1).all():
        raise StriateError(f"{what} has a matrix whose distances are all equal. Leave it out.")
    return subjects


def compare_matrices(
    candidates: Mapping[str, Floats],
    subjects: Floats,
    *,
    progress: Advance = lambda name, share: None,
    **options: int,
) -> pd.DataFrame:
    """Correlate each candidate, (pairs,), with `subjects`, (subjects, pairs), with 95% intervals over images.

    `against` is `mean` for the subjects' mean matrix, and `subjects` for the mean of the correlations with
    each, which is what the noise ceiling bounds. `options` are the fields of `Options`.
    """
    settings, several = validate(Options, options, "The options"), len(subjects) > 1
    references = np.vstack([subjects.mean(axis=0), *(subjects if several else [])])
    found = similarity.correlate(
        np.array(list(candidates.values())),
        references,
        settings.resamples,
        np.random.default_rng(settings.seed),
        lambda share: progress("Resampling", share),
    )
    ceilings = {"mean": np.full((2, 2), np.nan)} | (
        {"subjects": similarity.noise_ceiling(subjects)} if several else {}
    )
    rows = []
    for (against, ceiling), columns in zip(ceilings.items(), [slice(1), slice(1, None)], strict=False):
        r, resampled = (own[..., columns].mean(axis=-1) for own in (found.observed, found.resampled))
        low, high = np.nanquantile(resampled, [0.025, 0.975], axis=0)
        rows += [
            [name, against, measure, r[i, j], low[i, j], high[i, j], *ceiling[i]]
            for j, name in enumerate(candidates)
            for i, measure in enumerate(similarity.MEASURES)
        ]
    return pd.DataFrame(
        rows, columns=["model", "against", "measure", "r", "low", "high", "ceiling_low", "ceiling_high"]
    )


def compare_geometry(
    matrix: Path | str,
    images: Path | str | None,
    out: Path | str,
    choice: Choice | None = None,
    *,
    key: str | None = None,
    versus: Sequence[str] = (),
    progress: Advance = lambda name, share: None,
    **options: int,
) -> Section:
    """Compare the Pearson distances between `images` in each layer with the array `key` of the file `matrix`.

    `versus` names other matrices in that file to compare with it. Writes `rdm_comparison.tsv` and `.json`.
    """
    path, out, settings = Path(matrix), Path(out), validate(Options, options, "The options")
    subjects = read_matrices(path, key)
    n = similarity.n_images(subjects.shape[1])
    others = {name: read_matrices(path, name).mean(axis=0) for name in versus}
    if unlike := [name for name, own in others.items() if len(own) != subjects.shape[1]]:
        raise StriateError(f"{path}: {unlike[0]} is not for {n} images, as {key} is. Leave it out.")
    if images is None and not others:
        raise StriateError("Give --images, or name another matrix with --versus.")
    if images is None and choice and (choice.networks or choice.layers):
        raise StriateError("--network and --layer need the images. Give --images.")
    layers = _layer_distances(Images.open(images), choice or Choice(), n, path, progress) if images else {}
    table = compare_matrices(layers | others, subjects, progress=progress, **options)

    section = _describe(table, key or path.name, n, len(subjects), settings)
    about = {
        "format_version": FORMAT_VERSION,
        "file": path.name,
        "key": key,
        "n_images": n,
        "n_subjects": len(subjects),
    }
    how = {"size_px": choice and choice.size_px, "pool": choice and choice.pool, "models": [*layers, *others]}
    paths = out / "rdm_comparison.tsv", out / "rdm_comparison.json"
    write_table(paths[0], table.round(5))
    write_json(
        paths[1], about | {"settings": settings.model_dump() | how, "software": software_versions("scipy")}
    )
    section.add_files(out, *paths)
    caption = "Correlations with 95% intervals over images. A grey band is the noise ceiling."
    section.add_figure(out, "rdm_comparison", comparison_figure(table, key or path.stem), caption)
    return section


def _layer_distances(
    images: Images, choice: Choice, n: int, path: Path, progress: Advance
) -> dict[str, Floats]:
    rows = images.rows_of(path, n)
    if not images.are_features and not choice.layers:
        choice = replace(choice, layers=["last_conv", "last_fc"])
    distances = {}
    for recipe, features in images.features(choice, rows, progress).items():
        if not (varied := np.ptp(features, axis=1) > 0).all():
            raise StriateError(
                f"{images.path}: {recipe.name} is constant for {images.label(rows[varied.argmin()])}, "
                "so it has no Pearson distance. Leave out that layer."
            )
        distances[recipe.name] = similarity.pearson_distances(features)
    return distances


def _describe(table: pd.DataFrame, name: str, n: int, n_subjects: int, settings: Options) -> Section:
    pooled = table[table.against == "mean"].set_index(["measure", "model"])
    best = pooled.r["spearman"].fillna(-1).idxmax()
    figures = " and ".join(
        "{} {r:z.3f} ({low:z.2f} to {high:z.2f})".format(measure.title(), **pooled.loc[measure, best])
        for measure in similarity.MEASURES
    )
    methods = (
        f"Pearson distances between the {n} images' features were correlated with those measured. "
        f"Intervals are the central 95% of {settings.resamples:,} resamples of the images (not subjects)."
    )
    ceiling = " The noise ceiling is a subject's correlation with the mean of the others, and of all."
    section = Section(
        title="Geometry against measured dissimilarities",
        headline=f"Closest to {name} is {best}: {figures}.",
        methods=methods + ceiling * (n_subjects > 1),
    )
    shown = table.dropna(axis=1, how="all").rename(columns=lambda own: own.replace("_", " ").capitalize())
    section.add_table(f"Correlations with {name}", shown.rename(columns={"R": "r"}))
    return section
