"""Where the stimulus was and when: distinct frames, and each run's share of them over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse
from skimage.transform import downscale_local_mean

from striate.analysis.volumes import Singles
from striate.localizers.retinotopy import BAR_COLUMNS, bar_at, in_bar
from striate.protocols.errors import StriateError

MAX_FRAMES = 5000
"""Distinct ones, over all runs."""
_SIDE_PX = 160
_BAR_SUBSAMPLES = 2
_LONGEST_STEP_S = 1.05


@dataclass(frozen=True)
class Stimulus:
    frames: Singles
    """From 0 to 1, with row 0 at the top and fixation in the middle: (frames, rows, columns)."""
    extent_deg: tuple[float, float]
    """A frame's width and height, from edge to edge."""
    shares: list[sparse.csr_array]
    """For each run, how much of each step in time each frame filled: (volumes x n_steps, frames)."""
    n_steps: int = 1
    """In one volume."""


def check_apertures(
    apertures: NDArray[Any], extent_deg: Sequence[float], n_volumes: int, name: object, owner: object
) -> None:
    """Refuse those of the run `owner` unless `from_apertures` can take them."""
    if len(extent_deg) != 2 or not all(0 < side <= 180 for side in extent_deg):
        raise StriateError(
            f"The extent is {tuple(extent_deg)}. Give a width and a height in degrees, such as 20 20."
        )
    if apertures.ndim != 3 or apertures.dtype.kind not in "biuf" or min(apertures.shape) < 2:
        raise StriateError(
            f"{name} holds {apertures.dtype} of shape {apertures.shape}. Save numbers as time x row x column."
        )
    n_frames, n_rows, n_columns = apertures.shape
    if n_frames != n_volumes:
        fix = (
            "Move its time axis to the front" if n_volumes in apertures.shape else "Give one for each volume"
        )
        raise StriateError(
            f"{name} has {n_frames} frames (its shape is {apertures.shape}), but {owner} has {n_volumes} "
            f"volumes. {fix}."
        )
    if (n_columns - n_rows) * (extent_deg[0] - extent_deg[1]) < 0:
        raise StriateError(
            f"{name} has {n_rows} rows of {n_columns} columns, but the extent is {extent_deg[0]:g} deg wide "
            f"and {extent_deg[1]:g} high. Give the width first, and save time x row x column."
        )
    lowest, highest = apertures.min(axis=0), apertures.max(axis=0)
    if not (lowest.min() >= 0 and np.isfinite(highest.max())):
        raise StriateError(
            f"{name} has values from {lowest.min():g} to {highest.max():g}. Use 0 for the background and 1 "
            "for the stimulus."
        )
    if (lowest == highest).all():
        raise StriateError(f"{name} never changes. Give the stimulus of each volume.")
    if (lowest[[0, 0, -1, -1], [0, -1, 0, -1]] > 0).all() and (apertures[:, ::4, ::4] > 0).mean() > 0.5:
        raise StriateError(
            f"{name} is not 0 in its background, so it looks like the pictures or their negative. "
            "Use 0 for the background and 1 for the stimulus."
        )


def from_apertures(apertures: Sequence[NDArray[Any]], extent_deg: Sequence[float]) -> Stimulus:
    """Each run's are (volumes, rows, columns). Frame t is shown from t TR to (t + 1) TR.

    A run's largest value is full stimulation, so that runs saved as flags and as 8 bits agree.
    """
    size_px = [min(side, _SIDE_PX) for side in apertures[0].shape[:0:-1]]
    known: dict[bytes, int] = {}
    places = []
    for run in apertures:
        places.append(np.full(len(run), -1))
        full = np.float32(run.max())
        for volume, frame in enumerate(run):
            small = np.asarray(
                Image.fromarray(frame.astype(np.float32) / full).resize(size_px, Image.Resampling.BOX)
            )
            if small.any():
                places[-1][volume] = known.setdefault(small.tobytes(), len(known))
            _check_count(len(known))
    frames = np.frombuffer(b"".join(known), np.float32).reshape(len(known), *size_px[::-1])
    shares = [
        sparse.csr_array(
            (np.ones((own >= 0).sum()), (np.flatnonzero(own >= 0), own[own >= 0])), (len(own), len(known))
        )
        for own in places
    ]
    return Stimulus(frames.copy(), (float(extent_deg[0]), float(extent_deg[1])), shares)


def from_bars(runs: Sequence[pd.DataFrame], n_volumes: Sequence[int], tr_s: Sequence[float]) -> Stimulus:
    """Each of `runs` has a row of numbers for every bar, with onset, duration and `BAR_COLUMNS`."""
    bars = [[bar_at(*values) for values in run[list(BAR_COLUMNS)].to_numpy().tolist()] for run in runs]
    known = {bar: index for index, bar in enumerate(dict.fromkeys(bar for own in bars for bar in own))}
    _check_count(len(known))
    radius_deg, fine_px = max(bar.radius_deg for bar in known), _SIDE_PX * _BAR_SUBSAMPLES
    centres_deg = (2 * (np.arange(fine_px) + 0.5) / fine_px - 1) * radius_deg
    frames = [
        downscale_local_mean(in_bar(bar, centres_deg[None], -centres_deg[:, None]), _BAR_SUBSAMPLES)
        for bar in known
    ]
    n_steps, shares = math.ceil(max(tr_s) / _LONGEST_STEP_S), []
    for run, own, length, own_tr_s in zip(runs, bars, n_volumes, tr_s, strict=True):
        edges = np.arange(length * n_steps + 1)[:, None]
        start, stop = (at_s.to_numpy() * n_steps / own_tr_s for at_s in (run.onset, run.onset + run.duration))
        during = sparse.csr_array(np.diff(np.clip(edges, start, stop), axis=0))
        shares.append(during @ sparse.eye_array(len(known), format="csr")[[known[bar] for bar in own]])
    return Stimulus(np.array(frames, np.float32), (2 * radius_deg, 2 * radius_deg), shares, n_steps)


def _check_count(n_frames: int) -> None:
    if n_frames > MAX_FRAMES:
        raise StriateError(
            f"The apertures have over {MAX_FRAMES:,} different frames, which is the limit. "
            "Give the shape of the stimulus, without the pattern within it."
        )
