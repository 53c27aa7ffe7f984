"""Gaze over the stimulus, by condition and over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse, Rectangle

from striate.analysis.gaze.movements import Trace
from striate.analysis.gaze.outlines import Outline
from striate.protocols.plotting import new_figure

MAX_NAMED = 16
"""More conditions than this are drawn alike, and listed only in the files."""
_POINTS = 3000
_PAIRED = colormaps["tab20"](np.r_[0:20:2, 1:20:2])


def gaze_figure(
    conditions: pd.DataFrame | None,
    traces: Sequence[Trace],
    outlines: Sequence[Outline],
    radius_deg: float,
    title: str,
    participants: pd.DataFrame | None = None,
) -> Figure:
    """Each panel is drawn if there is something for it. `participants` has each one's conditions."""
    by_condition = conditions is not None and len(conditions) > 0
    rows = [["field", "near", "rate"], ["time"] * 3] if by_condition else [["field", "time", "time"]]
    rows = rows if traces else rows[:1]
    with new_figure(3.4 + 1.8 * (len(rows) - 1)) as figure:
        panels = figure.subplot_mosaic(rows, height_ratios=[2, 1][: len(rows)])  # type: ignore[arg-type]
        figure.suptitle(title)
        _field(panels["field"], traces, outlines, radius_deg)
        if traces:
            _over_time(panels["time"], traces, radius_deg)
        if conditions is not None and by_condition:
            _means(panels["field"], panels["near"], conditions, participants)
            _rates(panels["rate"], conditions)
    return figure


def _field(axes: Axes, traces: Sequence[Trace], outlines: Sequence[Outline], radius_deg: float) -> None:
    reach = 2 * radius_deg
    for (left, bottom, right, top), kind in outlines:
        width, height = right - left, top - bottom
        shape = (
            Ellipse((left + width / 2, bottom + height / 2), width, height)
            if kind == "disc"
            else Rectangle((left, bottom), width, height)
        )
        shape.set(facecolor="white" if kind == "occluder" else "0.88", edgecolor="0.6", linewidth=0.6)
        axes.add_patch(shape)
        reach = max(reach, -left, -bottom, right, top)
    for trace in traces:
        points = trace.xy_deg[:: 1 + len(trace.xy_deg) * len(traces) // _POINTS]
        axes.plot(*points.T, ".", color="0.3", markersize=1.5, alpha=0.4, mew=0, rasterized=True)
        axes.plot(trace.movements.x_deg, trace.movements.y_deg, "x", color="C3", markersize=3, mew=0.7)
        if len(points) and not outlines:
            reach = max(reach, float(np.quantile(abs(points), 0.995)))
    axes.add_patch(Circle((0, 0), radius_deg, fill=False, linewidth=0.8))
    limits = (-1.05 * reach, 1.05 * reach)
    axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel="x (deg)", ylabel="y (deg)")
    axes.set_title("Gaze over the stimulus" if outlines else "Gaze")


def _means(field: Axes, near: Axes, conditions: pd.DataFrame, participants: pd.DataFrame | None) -> None:
    named = len(conditions) <= MAX_NAMED
    for i, row in enumerate(conditions.itertuples() if named else ()):
        x_se, y_se = np.nan_to_num([row.x_deg_se, row.y_deg_se])
        near.errorbar(
            row.x_deg, row.y_deg, yerr=y_se, xerr=x_se, fmt="o", color=_PAIRED[i], markersize=4, linewidth=0.8
        )
        if participants is not None:
            own = participants[participants.trial_type == row.trial_type]
            near.plot(own.x_deg, own.y_deg, ".", color=_PAIRED[i], alpha=0.5, mew=0)
    colours = _PAIRED[: len(conditions) if named else 1]
    for axes in [field] if named else [field, near]:
        axes.scatter(conditions.x_deg, conditions.y_deg, 8, colours, linewidths=0, zorder=3)
    reach = 1.1 * max(np.abs(near.dataLim.extents).max(), 0.2)
    near.axhline(0, color="0.85", linewidth=0.6, zorder=0)
    near.axvline(0, color="0.85", linewidth=0.6, zorder=0)
    near.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="x (deg)", ylabel="y (deg)")
    near.set_title("Condition means" + " ± SE" * named)


def _rates(axes: Axes, conditions: pd.DataFrame) -> None:
    rates, n = conditions.movements_per_min, len(conditions)
    if n <= MAX_NAMED:
        errors = conditions.movements_per_min_se.fillna(0)
        axes.barh(range(n), rates, xerr=errors, color=_PAIRED[:n], error_kw={"linewidth": 0.8})
        # As points too, so that a rate of zero still shows its condition's colour.
        axes.scatter(np.zeros(n), range(n), 20, _PAIRED[:n], clip_on=False, zorder=3)
        axes.set_yticks(range(n), [name[:28] for name in conditions.trial_type])
        axes.set_ylim(max(n, 4) - 0.4, -0.6)
    else:
        axes.hist(rates, bins=20, range=(0, max(rates.max(), 1)))
        axes.set_ylabel("Conditions")
    axes.set(xlabel="Per minute of gaze", title="Eye movements", xlim=(0, None if rates.any() else 1))


def _over_time(axes: Axes, traces: Sequence[Trace], radius_deg: float) -> None:
    """The greatest distance from fixation in each short bin, with the runs end to end."""
    traces = [trace for trace in traces if len(trace.time_s)]
    width_s = max(sum(np.ptp(trace.time_s) for trace in traces) / 1500, 0.02)
    end_s, top = 0.0, 2 * radius_deg
    for i, trace in enumerate(traces):
        shift_s = end_s - trace.time_s[0] if i else 0
        bins = ((trace.time_s - trace.time_s[0]) / width_s).astype(int)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        furthest = np.full(bins[-1] + 1, np.nan)
        furthest[bins[starts]] = np.maximum.reduceat(np.hypot(*trace.xy_deg.T), starts)
        at_s = trace.time_s[0] + shift_s + width_s * np.arange(len(furthest))
        axes.plot(at_s, furthest, color=("0.25", "0.55")[i % 2], linewidth=0.6)
        distances = np.hypot(trace.movements.x_deg, trace.movements.y_deg)
        axes.plot(trace.movements.onset + shift_s, distances, "x", color="C3", markersize=4, mew=0.8)
        end_s, top = trace.time_s[-1] + shift_s, max(top, 1.2 * np.max(distances.to_numpy(), initial=0))
    axes.axhline(radius_deg, color="k", linewidth=0.6, linestyle="--")
    axes.set(xlabel="Time (s)" + ", runs end to end" * (len(traces) > 1), ylabel="From fixation (deg)")
    axes.set_ylim(0, top)
