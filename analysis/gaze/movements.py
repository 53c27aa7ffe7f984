"""Blinks, drift and eye movements, from samples in degrees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate.analysis.trials import Flags, Integers, Trials
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.geometry import Floats

MIN_BLINK_S = 0.03
"""A shorter loss is a dropped sample, and has no edges to leave out."""
_LONGEST_BLINK_S = 1.0
_MIN_DRIFT_S = 10.0
_TREND_SAMPLES = 2000


@dataclass(frozen=True)
class Trace:
    """The usable samples of one run."""

    time_s: Floats
    xy_deg: Floats
    """(samples, 2) from fixation, the eyes averaged."""
    step_s: float
    offset_deg: float
    """How far from the screen's centre gaze usually lay before detrending."""
    movements: pd.DataFrame
    """`onset`, `duration`, and the mean `x_deg` and `y_deg` of each."""


def losses(time_s: Floats, seen: Flags, step_s: float) -> tuple[Floats, Floats]:
    """When each blink, or longer loss of the eye, starts and ends."""
    changes = np.flatnonzero(np.diff(seen, prepend=True, append=True))
    starts_s, ends_s = time_s[changes[::2]], time_s[changes[1::2] - 1] + step_s
    long = ends_s - starts_s >= MIN_BLINK_S
    return starts_s[long], ends_s[long]


def usable(time_s: Floats, seen: Flags, step_s: float, margin_s: float) -> Flags:
    """Samples in which the eye was seen, further than `margin_s` from a blink."""
    starts_s, ends_s = losses(time_s, seen, step_s)
    keep = seen.copy()
    for first, last in np.searchsorted(time_s, np.column_stack([starts_s - margin_s, ends_s + margin_s])):
        keep[first:last] = False
    return keep


def segment_edges(time_s: Floats, segment_s: float, trials: Trials | None = None) -> Floats:
    """The times between stretches that are detrended apart: half-way between sequences, or evenly spaced."""
    if trials is not None and len(changes := np.flatnonzero(np.diff(trials.sequence))):
        ends_s = (trials.onset_s + trials.duration_s)[changes]
        return np.sort((ends_s + trials.onset_s[changes + 1]) / 2)
    n_segments = min(max(round((time_s[-1] - time_s[0]) / segment_s), 1), len(time_s))
    return np.linspace(time_s[0], time_s[-1], n_segments + 1)[1:-1]


def trend(time_s: Floats, xy_deg: Floats, radius_deg: float) -> Floats:
    """The straight line in time through the samples at fixation, so that looks away do not bend it."""
    stride = max(len(time_s) // _TREND_SAMPLES, 1)
    at_s, points = time_s[::stride], xy_deg[::stride]
    middle_s, level, slope = at_s[0], np.median(points, axis=0), np.zeros(2)
    for _ in range(4):
        distances = np.hypot(*(points - level - np.outer(at_s - middle_s, slope)).T)
        near = distances <= max(radius_deg, 2 * np.median(distances))
        middle_s, level = at_s[near].mean(), points[near].mean(axis=0)
        lags_s = at_s[near] - middle_s
        slope = lags_s @ points[near] / (lags_s @ lags_s) if np.ptp(lags_s) > _MIN_DRIFT_S else np.zeros(2)
    line: Floats = level + np.outer(time_s - middle_s, slope)
    return line


def find_movements(time_s: Floats, xy_deg: Floats, step_s: float, settings: GazeSettings) -> pd.DataFrame:
    """Stretches of usable samples beyond the radius. A blink neither ends one nor adds to its length."""
    away = np.flatnonzero(np.hypot(*xy_deg.T) > settings.radius_deg)
    new = np.diff(away, prepend=-2) > 1
    new[1:] |= np.diff(time_s[away]) > _LONGEST_BLINK_S + 2 * settings.blink_margin_s
    starts: Integers = np.flatnonzero(new)
    counts = np.diff(starts, append=len(away))
    means = np.add.reduceat(xy_deg[away], starts) / counts[:, None]
    onset_s, last_s = time_s[away[starts]], time_s[away[starts + counts - 1]]
    columns = {"onset": onset_s, "duration": last_s + step_s - onset_s}
    table = pd.DataFrame(columns | {"x_deg": means[:, 0], "y_deg": means[:, 1]})
    # The allowance is for rates that clock drift puts just off a whole number.
    return table[counts * step_s >= 0.999 * settings.min_duration_s].reset_index(drop=True)


def make_trace(
    time_s: Floats, xy_deg: Floats, sampling_hz: float, edges_s: Floats, settings: GazeSettings
) -> Trace:
    """`xy_deg` is (samples, eyes, 2), with NaN where an eye was not seen.

    Each eye is detrended before they are averaged, so that losing one does not look like a movement.
    """
    step_s, total, n_eyes = 1 / sampling_hz, np.zeros((len(time_s), 2)), np.zeros(len(time_s))
    offsets_deg = []
    for eye in np.moveaxis(xy_deg, 1, 0):
        keep = usable(time_s, np.isfinite(eye[:, 0]), step_s, settings.blink_margin_s)
        if not keep.any():
            continue
        at_s, own = time_s[keep], eye[keep]
        offsets_deg.append(np.hypot(*np.median(own[:: max(len(own) // _TREND_SAMPLES, 1)], axis=0)))
        cuts = np.searchsorted(at_s, edges_s)
        for part_s, part in zip(np.split(at_s, cuts), np.split(own, cuts), strict=True):
            if settings.detrend and len(part):
                part -= trend(part_s, part, settings.radius_deg)
        total[keep] += own
        n_eyes += keep
    seen = n_eyes > 0
    time_s, mean_deg = time_s[seen], total[seen] / n_eyes[seen, None]
    movements = find_movements(time_s, mean_deg, step_s, settings)
    return Trace(time_s, mean_deg, step_s, float(min(offsets_deg, default=np.nan)), movements)
