"""The whole analysis on arrays: from images and responses to scores, fields and tuning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.encoding import scores
from striate.analysis.encoding.fitting import NO_FIELD, Predictions, Progress, locate, predict
from striate.analysis.encoding.pictures import Pictures, eight_bits, scaled
from striate.analysis.encoding.showings import Showings, gather
from striate.analysis.encoding.spaces import Space, classic_space
from striate.analysis.encoding.splits import Split, make_splits
from striate.analysis.encoding.tuning import Tuning, probe_images
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.analyses.encoding import EncodingSettings
from striate.protocols.geometry import Floats

Advance = Callable[[str, float], None]
"""Is told what is in hand, and the share of the work that is done."""
GABOR = EncodingSettings(models=("gabor",))


@dataclass(frozen=True)
class Encoding:
    """Arrays with a row for each unit have NaN for those that are not usable.

    What does not name a model is of the first.
    """

    settings: EncodingSettings
    showings: Showings
    splits: list[Split]
    r_by_model: dict[str, Floats]
    identification: dict[str, Floats]
    """By model, the accuracy among 1, 2, ... held-out images."""
    p: Floats
    ceiling: Floats
    snr: Floats
    predicted: Singles
    """(units, images), by the fit that did not see the image; NaN for images that only trained."""
    centres: Floats
    """(units, 2): x and y in image widths from the middle, right and up; NaN where no field was found."""
    in_field: Flags
    """Whether the fit within the field beat that to the whole image."""
    tuning: Tuning

    @property
    def model(self) -> str:
        return next(iter(self.r_by_model))

    @property
    def r(self) -> Floats:
        return self.r_by_model[self.model]

    @property
    def located(self) -> Flags:
        return np.isfinite(self.centres[:, 0])

    @property
    def cross_validated(self) -> bool:
        return len(self.splits) > 1


def fit_encoding(
    images: NDArray[Any] | Pictures,
    responses: NDArray[Any],
    settings: EncodingSettings = GABOR,
    *,
    shown: Integers | None = None,
    validation: Flags | None = None,
    groups: NDArray[Any] | None = None,
    progress: Advance = lambda name, share: None,
) -> Encoding:
    """Fit and score `settings.models` for `responses`, (rows, units). Nothing is written.

    Row i is the response to image i, or to image `shown[i]`. Rows whose images are identical are repeats.
    `validation` and `groups` have an entry for each image. Without the first, the score is cross-validated,
    and images of one group share a fold.
    """
    pictures = images if isinstance(images, Pictures) else Pictures.from_array(np.asarray(images))
    showings = gather(pictures, responses, shown, validation, groups, _part(progress, "Reading", 0, 0.05))
    rng = np.random.default_rng(settings.seed)
    splits = make_splits(showings.groups, showings.validation, settings.folds, rng)
    means = showings.averages.means
    # Every fit is unchanged by a unit's offset and scale, so this only protects single precision.
    offset, scale = means.mean(axis=0, dtype=float).astype("f4"), means.std(axis=0, dtype=float).astype("f4")
    measured, n_units = (means - offset) / scale, means.shape[1]
    nulls = scores.shuffled_units(measured, settings.permutations * (len(splits) > 1), rng)

    n_models = sum(len(set(settings.layers)) if name == "network" else 1 for name in set(settings.models))
    step, descent = 0.85 / (n_models + 1), settings.fit == "descent"
    fields = np.full((len(splits), n_units + nulls.shape[1]), NO_FIELD)
    centres = np.full((n_units, 2), np.nan)
    r_by_model, identification, first = dict[str, Floats](), {}, list[Predictions]()
    for name, space in _spaces(pictures, showings, settings, _part(progress, "Network", 0.05, 0.1)):
        wanted = measured if first else np.hstack([measured, nulls])
        if settings.locate and not first:
            fields, centres = locate(space, wanted, splits, _part(progress, "Locating fields", 0.15, step))
        advance = _part(progress, f"Fitting {name}", 0.15 + step * (len(r_by_model) + 1), step)
        found = predict(
            space, wanted, splits, fields[:, : wanted.shape[1]], descent=descent, progress=advance
        )
        first = first or [found]
        held_out, error = found.held_out[:, :n_units], found.error[:, :n_units]
        r_by_model[name] = scores.held_out_r(held_out, measured, splits)
        identification[name] = scores.identify(
            held_out, measured, splits, error, settings.identification_units
        )

    (found,), r, spread = first, next(iter(r_by_model.values())), showings.spread
    if not settings.permutations:
        p = np.full(n_units, np.nan)
    elif len(splits) > 1:
        p = scores.null_p(r, scores.held_out_r(found.held_out[:, n_units:], nulls, splits))
    else:
        p = scores.validation_p(found.held_out, measured, splits[0], settings.permutations, rng)
    scored = np.concatenate([split.scored for split in splits])
    ceiling, snr = scores.noise_ceiling(showings.averages, scored)
    predicted = np.full(measured.shape, np.nan, np.float32)
    predicted[scored] = found.held_out[scored, :n_units] * scale + offset
    return Encoding(
        settings=settings,
        showings=showings,
        splits=splits,
        r_by_model={name: spread(own) for name, own in r_by_model.items()},
        identification=identification,
        p=spread(p),
        ceiling=spread(ceiling),
        snr=spread(snr),
        predicted=spread(predicted.T),
        centres=spread(centres[:n_units]),
        in_field=spread(found.in_field[-1, :n_units]),
        tuning=Tuning.from_probes(spread((found.probes[:, :n_units] * scale).T).T, showings.images.shape[1]),
    )


def _part(progress: Advance, name: str, start: float, length: float) -> Progress:
    return lambda share: progress(name, start + share * length)


def _spaces(
    pictures: Pictures, showings: Showings, settings: EncodingSettings, progress: Progress
) -> Iterator[tuple[str, Space]]:
    """Each model's features, made when they are needed. The first model also sees the probes."""
    grey = np.float32(showings.images.mean(dtype=float))
    names, n_images = list(dict.fromkeys(settings.models)), len(showings.images)
    images = showings.images - grey
    images, layers = np.concatenate([images, probe_images(images)]), {}
    if "network" in names:
        from striate.analysis.encoding.networks import Network

        size_px, probes = settings.network_px, images[n_images:] if names[0] == "network" else images[:0]
        seen = chain(
            (pictures.shown(index, size_px) for index in showings.first.tolist()),
            (eight_bits(scaled(probe + grey, size_px, size_px)) for probe in probes),
        )
        layers = Network(settings, n_images + len(probes)).spaces(seen, progress)
    for name in names:
        if name == "network":
            yield from layers.items()
        else:
            yield name, classic_space(name, images if name == names[0] else images[:n_images], settings)
