"""Dot plots of scores by region or layer, and triangle plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.transforms import ScaledTranslation

from striate.analysis.geometry.distances import triangle
from striate.analysis.geometry.measures import NAMES, Panel
from striate.protocols.plotting import WIDTH_IN, new_figure

_NATURAL, _SYNTH, _GREY = "#d55e00", "#0072b2", "#777777"
_SERIES = ((_NATURAL, "o"), (_SYNTH, "s"), ("#009e73", "^"), (_GREY, "D"))
_SIDES = ["to_first", "to_second", "apart"]
_PER_ROW = 5


def scores_figure(
    panels: Sequence[Panel],
    scores: pd.DataFrame,
    sources: Sequence[str],
    title: str,
    each: pd.DataFrame | None,
) -> Figure:
    """`scores` has a row for each source and measure, and `each` one for each participant too."""
    n_columns = 2 if len(panels) == 4 else 1 if len(sources) > 8 else len(panels)
    n_rows = len(panels) // n_columns
    width_in = min(WIDTH_IN, n_columns * max(3.0, 1.2 + 0.6 * len(sources)))
    with new_figure(0.8 + 2.3 * n_rows, max(width_in, 5.5)) as figure:
        alike = len({own.axis for own in panels}) == 1
        grid = figure.subplots(n_rows, n_columns, squeeze=False, sharey=alike)
        for axes, panel in zip(grid.flat, panels, strict=True):
            several = len(panel.measures) > 1
            for place, measure in enumerate(panel.measures):
                own = scores[scores.measure == measure].set_index("source").reindex(sources)
                x = np.arange(len(sources)) + 0.17 * (place - (len(panel.measures) - 1) / 2)
                label = NAMES[measure.removeprefix("cv_")] if several else "Mean and standard error"
                if each is not None:
                    rows = each[each.measure == measure]
                    at = rows.source.map(dict(zip(sources, x, strict=True)))
                    at -= 0.12 * (not several)
                    axes.plot(at, rows.value, ".", color=_GREY, alpha=0.45, mew=0, label="Participants")
                _draw(axes, x, own, *_SERIES[place], label)
            if several:  # distances are read from 0
                axes.axhline(0, color=_GREY, lw=0.7, ls=":", zorder=0)
            turned = len(sources) * max(map(len, sources)) > 9 * width_in / n_columns
            axes.set_xticks(range(len(sources)), sources, rotation=60 * turned, rotation_mode="xtick")
            axes.set(ylabel=panel.axis, xlim=(-0.6, len(sources) - 0.4))
            axes.set_title(panel.title, y=1.0)
            axes.locator_params(axis="y", nbins=5)
        n_keys = 4 if width_in > 8 else 2
        entries: dict[str, Artist] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        figure.legend(
            list(entries.values()), list(entries), loc="outside lower center", ncols=n_keys, frameon=False
        )
        figure.suptitle(title)
    return figure


def _draw(axes: Axes, x: np.ndarray, own: pd.DataFrame, colour: str, marker: str, label: str) -> None:
    if own.chance.notna().any():
        axes.axhline(own.chance.max(), color=_GREY, lw=0.7, ls=":", zorder=0)
    if "null_low" in own and own.null_low.notna().any():
        axes.vlines(x, own.null_low, own.null_high, "#dddddd", lw=9, zorder=0, label="95% of permutations")
    if own.control.notna().any():
        axes.plot(
            x + 0.18, own.control, "s", ms=4, mfc="white", color=_SYNTH, label="A synth as the odd image"
        )
    axes.vlines(x, own.value - own.se, own.value + own.se, colour, lw=1)
    axes.plot(x, own.value, marker, ms=4.5, color=colour, label=label)
    if (marked := (own.q < 0.05).to_numpy()).any():
        top = (own.value + own.se.fillna(0))[marked]
        shifted = axes.transData + ScaledTranslation(0, 0.08, axes.figure.dpi_scale_trans)
        axes.plot(
            x[marked], top, "k", ls="", marker=(6, 2, 0), ms=5, mew=0.7, transform=shifted, label="q < .05"
        )
        axes.margins(y=0.12)


def triangles_figure(
    triangles: pd.DataFrame, clouds: "pd.Series[float]", sources: Sequence[str], title: str
) -> Figure:
    """One cell for each source, all to one scale. `clouds` holds each one's split-half distance."""
    n_rows = -(-len(sources) // _PER_ROW)
    n_columns, clouds = -(-len(sources) // n_rows), clouds.reindex(sources).fillna(0)
    unit = np.nan_to_num(triangles[_SIDES].max().max(), nan=1.0) or 1.0
    below = clouds.max() / 2 + 0.05 * unit
    width, height = 1.5 * unit + clouds.max(), 1.35 * unit + 2 * below
    with new_figure(1.0 + 2.0 * n_rows * height / width, max(6.5, 2.0 * n_columns)) as figure:
        axes = figure.subplots()
        for index, source in enumerate(sources):
            origin = np.array([index % n_columns * width, -(index // n_columns) * height])
            note = _draw_triangles(axes, origin, triangles[triangles.source == source], clouds[source])
            axes.text(origin[0], origin[1] - below, source + note, ha="center", va="top")
        bar = float(f"{unit / 2:.1g}")
        left, bottom = -width / 2, -(n_rows - 1) * height - below
        axes.plot([left, left], [bottom, bottom + bar], "k", lw=1.5)
        axes.text(
            left - 0.03 * unit, bottom + bar / 2, f"1 - r = {bar:g}", rotation=90, ha="right", va="center"
        )
        axes.set(
            xlim=(left - 0.2 * unit, (n_columns - 0.5) * width), ylim=(bottom - 0.3 * unit, unit + below)
        )
        axes.set_aspect("equal")
        axes.set_axis_off()
        handles = [
            Line2D([], [], color=_NATURAL, marker="o", ls="", label="Natural"),
            Line2D([], [], color=_SYNTH, marker="s", ls="", label="Synths"),
            Line2D([], [], color=_GREY, lw=0.5, label="Single classes"),
            Line2D([], [], color="#dddddd", marker="o", ms=11, ls="", label="Diameter: split-half distance"),
        ]
        figure.legend(handles=handles[: 3 + clouds.any()], loc="outside lower center", ncols=4, frameon=False)
        figure.suptitle(title)
    return figure


def _draw_triangles(axes: Axes, origin: np.ndarray, own: pd.DataFrame, cloud: float) -> str:
    """Draw each class faintly and the mean distances boldly, and say what could not be drawn."""
    if (sides := own[_SIDES].dropna().to_numpy(float)).size == 0:
        return "\nnot measured"
    every = np.pad(triangle(*np.vstack([sides, sides.mean(axis=0)]).T), ((0, 0), (1, 1), (0, 0))) + origin
    closes = ~np.isnan(every).any(axis=(1, 2))
    axes.add_collection(LineCollection(list(every[:-1][closes[:-1]]), colors=_GREY, lw=0.4, alpha=0.45))
    if not closes[-1]:
        return "\nthe means make no triangle"
    for corner in every[-1, :3]:
        axes.add_patch(Circle(corner, cloud / 2, fc="black", alpha=0.08, lw=0, zorder=0))
    axes.plot(*every[-1].T, "k", lw=1.3)
    axes.plot(*origin, "o", color=_NATURAL)
    axes.plot(*every[-1, 1:3].T, "s", color=_SYNTH)
    return "" if closes.all() else f"\n{np.sum(~closes)} of {len(sides)} make no triangle"
