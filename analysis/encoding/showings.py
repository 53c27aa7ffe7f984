"""Responses matched to images: checked, with repeats averaged and related images grouped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from striate.analysis.encoding.pictures import Pictures
from striate.analysis.encoding.scores import Averages, average_repeats
from striate.analysis.encoding.splits import TooFewImages
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError

MAX_DIFFERENT_IMAGES = 12_000
MAX_RESPONSES = 400_000_000


@dataclass(frozen=True)
class Showings:
    """Each different image that has a response, once."""

    images: Singles
    """(images, size, size), from 0 for black to 1 for white."""
    first: Integers
    """The first of the given images that each is."""
    names: list[str]
    averages: Averages
    """Of the usable units."""
    usable: Flags
    """For each given unit, whether it is finite and varies from image to image."""
    validation: Flags
    groups: Integers
    warnings: list[str]

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a row for each usable unit to one for each given unit, with NaN or False for the rest."""
        shape = (len(self.usable), *values.shape[1:])
        full = np.full(shape, False if values.dtype == bool else np.nan, values.dtype)
        full[self.usable] = values
        return full


def check_responses(responses: NDArray[Any], n_images: int) -> None:
    """Refuse an array that cannot be the responses to that many images."""
    if responses.dtype.kind not in "biuf" or not 1 <= responses.ndim <= 3 or not responses.size:
        raise StriateError(
            f"The responses are {responses.shape} {responses.dtype}. They must be real numbers: "
            "images x units, or images x repeats x units."
        )
    if len(responses) != n_images:
        advice = "Put the images' axis first" if n_images in responses.shape else "Give a row for each image"
        raise StriateError(
            f"The responses have the shape {responses.shape}, but there are {n_images:,} images. {advice}."
        )
    if responses.size > MAX_RESPONSES:
        raise StriateError(
            f"There are {responses.size:,} responses; the limit is {MAX_RESPONSES:,}. "
            "Fit fewer units at a time, or give a --mask."
        )


def gather(
    pictures: Pictures,
    responses: NDArray[Any],
    shown: Integers | None,
    validation: Flags | None,
    groups: NDArray[Any] | None,
    progress: Callable[[float], None],
) -> Showings:
    """See `fit_encoding`. A row that is all NaN is a showing that did not take place."""
    responses, shown = np.asarray(responses), np.arange(pictures.n) if shown is None else np.asarray(shown)
    check_responses(responses, len(shown))
    validation = np.zeros(pictures.n, bool) if validation is None else np.asarray(validation)
    groups = np.arange(pictures.n) if groups is None else np.asarray(groups)
    if validation.dtype != bool or not validation.shape == groups.shape == (pictures.n,):
        raise StriateError(
            f"Give validation a flag, and groups a label, for each of the {pictures.n:,} images."
        )
    if responses.ndim == 3:
        shown = np.repeat(shown, responses.shape[1])
    responses, warnings = responses.reshape(len(shown), -1), []
    finite = np.isfinite(responses)
    if not (happened := finite.any(axis=1)).any():
        raise StriateError("The responses are all NaN.")
    if n_unseen := pictures.n - len(set(shown[happened])):
        warnings.append(f"{n_unseen:,} images have no response, and are left out.")
    usable = finite[happened].all(axis=0)

    images, same = pictures.greys(progress)
    kept, image = np.unique(np.take(same, shown[happened]), return_inverse=True)
    if len(kept) > MAX_DIFFERENT_IMAGES:
        raise StriateError(
            f"There are {len(kept):,} different images; the limit is {MAX_DIFFERENT_IMAGES:,}."
        )
    if np.ptp(images := images[kept], axis=0).max() <= 1e-4:
        raise TooFewImages("In grey, all the images that have a response are the same.")
    averages = average_repeats(responses[np.ix_(happened, usable)].astype(np.float32, copy=False), image)
    varies = np.ptp(averages.means, axis=0) > 2e-6 * abs(averages.means).max(axis=0)
    usable[usable] = varies
    if not usable.any():
        raise StriateError(
            "Every unit is constant or has a NaN. To leave out a showing, make its whole row NaN."
        )
    if not usable.all():
        warnings.append(f"{(~usable).sum():,} units are constant or have a NaN, and are left out.")

    validating, training = (np.isin(kept, np.compress(own, same)) for own in (validation, ~validation))
    if n_both := (validating & training).sum():
        warnings.append(f"{n_both:,} validation images are also given for training. They only validate.")
    related = _related(np.array(same), groups)[kept]
    if n_kin := np.isin(related[validating], related[~validating]).sum():
        warnings.append(
            f"{n_kin:,} validation images share a source, such as the photograph behind a synth, with "
            "training images. The scores may overstate how well new images are predicted."
        )
    first = np.unique(same, return_index=True)[1][kept]
    names = [pictures.names[index] for index in first] if pictures.names else []
    averages = Averages(np.compress(varies, averages.means, axis=1), averages.counts, averages.noise[varies])
    return Showings(images, first, names, averages, usable, validating, related, warnings)


def _related(same: Integers, groups: NDArray[Any]) -> Integers:
    """A group for each different image. Groups that hold copies of one image become one."""
    n_images, label = same.max() + 1, np.unique(groups, return_inverse=True)[1]
    size = n_images + label.max() + 1
    links = sparse.coo_array((np.ones(len(same)), (same, n_images + label)), shape=(size, size))
    components: Integers = sparse.csgraph.connected_components(links, directed=False)[1]
    return components[:n_images]
