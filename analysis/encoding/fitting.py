"""Locating each unit's field, and fitting a model there. A split's choices see only its training images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from striate.analysis.encoding.solvers import Descent, Ridge
from striate.analysis.encoding.spaces import FIELD_GRIDS, FIELDS, Field, Space, design
from striate.analysis.encoding.splits import Split
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

Progress = Callable[[float], None]
NO_FIELD = -1
MIN_EVIDENCE = float(np.log(len(FIELDS)))
"""The log Bayes factor that pays for having searched."""
_CHUNK = 2048


@dataclass(frozen=True)
class Predictions:
    held_out: Singles
    """(images, units); zero for images that no split scores."""
    probes: Singles
    """The last split's responses to the rows of the feature space that follow the images: (probes, units)."""
    error: Floats
    """(splits, units): the mean squared error on left-out training images."""
    in_field: Flags
    """(splits, units): whether a fit within the field beat that to the whole image."""


def locate(
    space: Space, responses: Singles, splits: Sequence[Split], progress: Progress = lambda share: None
) -> tuple[Integers, Floats]:
    """For each split and unit, the index of the best of `FIELDS`, or `NO_FIELD` if none is convincing;
    and the centres of the last split's fields, (units, 2), which may lie between those that were tried.

    A field is judged by the marginal likelihood of a ridge model of its coarsest features.
    `responses` is (images, units), with about zero mean.
    """
    found = np.full((len(splits), responses.shape[1]), NO_FIELD)
    best, last = np.full(found.shape, MIN_EVIDENCE), np.zeros((len(FIELDS), found.shape[1]), np.float32)
    totals = [np.maximum(responses[own.training].var(axis=0) * len(own.training), 1e-3) for own in splits]
    for index, field in enumerate(FIELDS if space.details else ()):
        features = design(space, len(responses), field, space.details[0])
        solvers = [Ridge(features[split.training]) for split in splits]
        # One product serves all splits, with zeros for the images that each must not see.
        ends = np.cumsum([len(solver.values) for solver in solvers])
        vectors = np.zeros((ends[-1], len(responses)), np.float32)
        for rows, solver, split in zip(np.split(vectors, ends[:-1]), solvers, splits, strict=True):
            rows[:, split.training] = solver.vectors.T
        for i, along in enumerate(np.split(vectors @ responses, ends[:-1])):
            evidence = solvers[i].evidence(along, totals[i])
            found[i, evidence > best[i]] = index
            np.maximum(best[i], evidence, out=best[i])
        last[index] = evidence
        progress((index + 1) / len(FIELDS))
    return found, _centres(last, found[-1])


def _centres(evidence: Singles, fields: Integers) -> Floats:
    """The peak of a parabola through the evidence for each field and its neighbours, along x and along y."""
    centres, start = np.full((len(fields), 2), np.nan), 0
    for n in FIELD_GRIDS.values():
        units = np.flatnonzero((start <= fields) & (fields < start + n * n))
        for axis, stride in enumerate((1, n)):
            place = (fields[units] - start) // stride % n
            middle = place.clip(1, n - 2)
            before, at, after = (
                evidence[fields[units] + (middle - place + k) * stride, units] for k in (-1, 0, 1)
            )
            bend = 2 * at - before - after  # at an edge it may curve up, and have no peak
            peak = np.where(bend > 0, middle + (after - before) / np.maximum(2 * bend, 1e-6), place)
            centres[units, axis] = (peak.clip(place - 0.5, place + 0.5) + 0.5) / n - 0.5
        start += n * n
    return centres


def _candidates(space: Space, fields: Integers) -> Iterator[tuple[Field | None, int, Flags]]:
    """What to fit, and to which units of each split."""
    yield None, 1, np.ones(fields.shape, bool)
    for index in np.unique(fields[fields != NO_FIELD]):
        for detail in space.details:
            yield FIELDS[index], detail, fields == index


def predict(
    space: Space,
    responses: Singles,
    splits: Sequence[Split],
    fields: Integers,
    *,
    descent: bool = False,
    progress: Progress = lambda share: None,
) -> Predictions:
    """Fit each unit to the whole image and within its field, and keep the fit with the least `error`."""
    n_images, held_out = len(responses), np.zeros_like(responses)
    error, in_field, probes = np.full(fields.shape, np.inf), np.zeros(fields.shape, bool), held_out[:0]
    candidates = list(_candidates(space, fields))
    for done, (field, detail, wanted) in enumerate(candidates):
        features = design(space, n_images, field, detail)
        if field is None:
            probes = np.zeros((len(features) - n_images, responses.shape[1]), np.float32)
        for i in np.flatnonzero(wanted.any(axis=1)):
            split, units = splits[i], np.flatnonzero(wanted[i])
            training = features[split.training]
            solver = Descent(training, split.stopping) if descent else Ridge(training)
            del training
            targets = [(held_out, split.scored, solver.project(features[split.scored]))]
            if i == len(splits) - 1:
                targets.append((probes, np.arange(len(probes)), solver.project(features[n_images:])))
            for start in range(0, len(units), _CHUNK):
                some = units[start : start + _CHUNK]
                fit = solver.fit(responses[np.ix_(split.training, some)])
                better = fit.error < error[i, some]
                error[i, some[better]], in_field[i, some[better]] = fit.error[better], field is not None
                for target, rows, projected in targets:
                    values = projected @ fit.coefficients[:, better] + fit.mean[better]
                    target[np.ix_(rows, some[better])] = values
                if field is None:
                    progress((i + start / len(units)) / len(splits) / 2)
        progress(0.5 + (done + 1) / len(candidates) / 2)
    return Predictions(held_out, probes, error, in_field)
