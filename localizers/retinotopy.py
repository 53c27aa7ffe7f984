"""The sweeping bar: its schedule, its pattern, and the apertures that display and analysis share."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from striate.protocols.designs.common import Occasion, blank, checked_length
from striate.protocols.designs.localizers import Retinotopy
from striate.protocols.designs.tasks import scanner_schedule
from striate.protocols.errors import StriateError
from striate.protocols.files import replacing
from striate.protocols.geometry import Floats, to_deg, to_px, visible_box
from striate.protocols.pictures import Bar
from striate.protocols.rig import Screen
from striate.protocols.schedule import Phase, Scene, Schedule, Trial

BAR = "bar"
BAR_COLUMNS = ("direction_deg", "offset_deg", "width_deg", "radius_deg")
APERTURE_PX = 101


def bar_at(direction_deg: float, offset_deg: float, width_deg: float, radius_deg: float) -> Bar:
    """Opposite sweeps pass through the same places, and so share their pictures."""
    turned = direction_deg >= 180
    return Bar(
        direction_deg - 180 * turned, 0.0 + (-offset_deg if turned else offset_deg), width_deg, radius_deg
    )


def _across(bar: Bar, x_deg: Floats, y_deg: Floats) -> Floats:
    """Distance from the bar's trailing edge."""
    return x_deg * bar.axis[0] + (y_deg * bar.axis[1] - bar.offset_deg + bar.width_deg / 2)


def in_bar(bar: Bar, x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
    across = _across(bar, x_deg, y_deg)
    return np.asarray((across >= 0) & (across < bar.width_deg) & (x_deg**2 + y_deg**2 <= bar.radius_deg**2))


def check_phase(bar: Bar, x_deg: Floats, y_deg: Floats) -> Floats:
    """From 0 to 1 over a white and a black check. It runs the other way in every other row, so adding to it
    slides the rows past each other."""
    row = _across(bar, x_deg, y_deg) // bar.check_deg % 2
    along = (y_deg * bar.axis[0] - x_deg * bar.axis[1]) / (2 * bar.check_deg)
    return np.asarray(along * (1 - 2 * row) % 1)


def retinotopy_schedule(protocol: Retinotopy, occasion: Occasion) -> Schedule:
    settings, sweeps, rng = protocol.bar, protocol.sweeps, occasion.rng(protocol)
    seen, n_sweeps = visible_box(occasion.screen), len(sweeps.directions_deg)
    radius_deg = round(settings.radius_deg or math.floor(min(seen.right, seen.top) * 100) / 100, 4)
    if settings.width_deg >= 2 * radius_deg:
        raise StriateError(
            f"Protocol {protocol.name}: the bar fills its circle of {radius_deg:g} deg. Narrow it."
        )
    reach_deg, step_s = radius_deg - settings.width_deg / 2, sweeps.sweep_s / sweeps.n_steps
    blanks_before = [0, n_sweeps, *rng.permutation(np.arange(1, n_sweeps))][: sweeps.n_blanks]
    untimed, pictures = [], {}
    for place, direction_deg in enumerate([*rng.permutation(sweeps.directions_deg).tolist(), None]):
        untimed += [blank(sweeps.blank_s)] * (place in blanks_before)
        for offset_deg in np.linspace(-reach_deg, reach_deg, sweeps.n_steps * (place < n_sweeps)):
            # Rounded as the events file will be, so that it describes the very bar that was drawn.
            values = np.round([direction_deg, offset_deg, settings.width_deg, radius_deg], 4).tolist()
            bar = replace(bar_at(*values), check_deg=settings.check_deg, speed_deg_s=settings.speed_deg_s)
            pictures[name := f"{BAR}_{bar.direction_deg}_{bar.offset_deg}"] = bar
            phases = (Phase(step_s, (Scene((name,)),), gaze="mark"),)
            untimed.append(Trial(BAR, phases, columns=dict(zip(BAR_COLUMNS, values, strict=True))))
    *onsets_s, end_s = np.cumsum([0, *(trial.duration_s for trial in untimed)]).round(9).tolist()
    trials = [replace(trial, onset_s=onset_s) for trial, onset_s in zip(untimed, onsets_s, strict=True)]
    return scanner_schedule(protocol, trials, pictures, checked_length(protocol, end_s), rng)


def aperture_points(screen: Screen, radius_deg: float, size_px: int = APERTURE_PX) -> tuple[Floats, Floats]:
    """The centres of the screen's pixels that lie under the centres of an aperture's: columns, then rows."""
    centres_deg = (2 * (np.arange(size_px) + 0.5) / size_px - 1) * radius_deg
    x_px, y_px = np.floor([to_px(screen, centre, -centre) for centre in centres_deg]).T + 0.5
    return x_px, y_px


def apertures(
    events: pd.DataFrame, screen: Screen, n_volumes: int, tr_s: float, size_px: int = APERTURE_PX
) -> NDArray[np.float32]:
    """The share of each volume's time for which the bar covered each point: (volumes, rows, columns).

    `events` are a run's, planned or measured. The grid spans the bar's circle as the participant saw it,
    with row 0 at the top.
    """
    bars, starts_s = events[events.trial_type == BAR], np.arange(n_volumes) * tr_s
    result = np.zeros((n_volumes, size_px, size_px), np.float32)
    for onset_s, duration_s, *values in bars[["onset", "duration", *BAR_COLUMNS]].to_numpy(float).tolist():
        x_deg, y_deg = to_deg(screen, *aperture_points(screen, (bar := bar_at(*values)).radius_deg, size_px))
        shares = (np.minimum(starts_s + tr_s, onset_s + duration_s) - np.maximum(starts_s, onset_s)) / tr_s
        during = np.flatnonzero(shares > 1e-9)
        result[during] += shares[during, None, None] * in_bar(bar, x_deg[None], y_deg[:, None])
    return result.clip(0, 1)


def write_apertures(path: Path, events: pd.DataFrame, screen: Screen, n_volumes: int, tr_s: float) -> None:
    """Does nothing unless `events` hold a bar."""
    if n_volumes > 0 and set(BAR_COLUMNS) <= set(events):
        with replacing(path) as draft:
            np.save(draft, apertures(events, screen, n_volumes, tr_s))
