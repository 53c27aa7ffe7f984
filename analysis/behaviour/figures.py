"""Figures of behaviour, observers and perceptual distances, drawn from their tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.analysis.behaviour.accuracy import ALL, measure, way
from striate.analysis.behaviour.distances import CELL, Distances
from striate.analysis.behaviour.trials import CATEGORY, DISSIMILARITY, Choices
from striate.protocols.plotting import WIDTH_IN, new_figure
from striate.protocols.tables import MISSING

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
_MOST_LABELS = 60
_GAP = "Natural-synth less synth-synth\ndistance (sigma)"


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _points(axes: Axes, x: Any, rows: pd.DataFrame, column: str, **style: Any) -> None:
    value, low, high = (rows[column + end].to_numpy(float) for end in ("", "_low", "_high"))
    margins = np.nan_to_num([value - low, high - value]).clip(0)
    usual: dict[str, Any] = {"marker": "o", "markersize": 4, "linestyle": "none", "linewidth": 1.2}
    axes.errorbar(x, value, margins, **usual | style)


def _name_places(axes: Axes, names: Sequence[str], title: str = "") -> None:
    shown = [name if len(name) < 28 else name[:26] + "…" for name in names] * (len(names) <= _MOST_LABELS)
    slanted: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(shown)), shown, **slanted if sum(map(len, shown)) > 26 else {})
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel=title)


def _shares(axes: Axes, chance: float, title: str) -> None:
    axes.axhline(chance, color="0.5", linestyle=":", linewidth=1)
    axes.set(ylim=(-0.02, 1.02), yticks=np.linspace(0, 1, 5), ylabel=title)


def _rows(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    return table[table["by"] == way(columns)]


def _by_condition(axes: Axes, table: pd.DataFrame, conditions: list[str], column: str) -> None:
    """Grids along the axis and a line for each layer; or as much of that as the table has."""
    options = (conditions, *([name] for name in conditions), [])
    by = next(own for own in options if len(_rows(table, own)))
    rows = _rows(table, by)
    along = rows[by[-1] if by else "by"]
    places = sorted(set(along))
    lines = list(rows.groupby(by[0])) if len(by) == 2 else [("", rows)]
    for number, (name, own) in enumerate(lines):
        x = along[own.index].map(places.index) + 0.3 * (number - (len(lines) - 1) / 2) / len(lines)
        _points(axes, x, own, column, color=_colour(number), label=name, linestyle="-" if name else "none")
    _name_places(axes, places, by[-1].capitalize() if by else "")


def _legend(figure: Figure, *panels: Axes) -> None:
    if handles := [handle for axes in panels for handle in axes.get_legend_handles_labels()[0]]:
        n_columns = 5 if all(len(str(handle.get_label())) < 20 for handle in handles) else 4
        figure.legend(handles=handles, loc="outside upper center", ncols=n_columns, frameon=False)


def _ranked(axes: Axes, rows: pd.DataFrame, label: str, column: str) -> None:
    rows = rows.sort_values(column, ascending=False, kind="stable")
    places = np.arange(len(rows))
    if "pooled" in rows:
        _points(axes, places - 0.15, rows, column, color="0.65", label="Class alone")
        _points(axes, places + 0.15, rows, "pooled", color="k", label="Pooled over classes")
    else:
        _points(axes, places, rows, column, color="0.2")
    _name_places(axes, list(rows[label]), label.replace("_", " ").capitalize())


def _panels(figure: Figure, n_ranked: int) -> list[Axes]:
    """Two side by side, and a third for the classes: below them, if there are many."""
    layout = "ab" if not n_ranked else "abc" if n_ranked <= 12 else "ab;cc"
    return list(figure.subplot_mosaic(layout).values())


def _height_in(n_ranked: int) -> float:
    return 3.4 if n_ranked <= 12 else 6.0


def accuracy_figure(choices: Choices, table: pd.DataFrame) -> Figure:
    label = "odd_category" if choices.design == CATEGORY else "class"
    classes, column = _rows(table, [label]), measure(choices)
    title = "Natural pair chosen" if choices.design == DISSIMILARITY else "Proportion correct"
    with new_figure(_height_in(len(classes))) as figure:
        shares, times, *ranked = _panels(figure, len(classes))
        _by_condition(shares, table, choices.conditions, column)
        _shares(shares, choices.chance, title)
        if table["response_s"].notna().any():
            _by_condition(times, table, choices.conditions, "response_s")
            times.set_ylabel("Mean response time (s)")
        else:
            times.text(0.5, 0.5, "No response times", ha="center")
            times.set_axis_off()
        for axes in ranked:
            _ranked(axes, classes, label, column)
            _shares(axes, choices.chance, title)
        _legend(figure, shares)
    return figure


def observer_figure(choices: Choices, table: pd.DataFrame) -> Figure:
    """Each observer by condition, beside the participants on the trials of the one that covers most."""
    rows = _rows(table, choices.conditions)
    rows = rows if len(rows) else _rows(table, [])
    labels = rows[choices.conditions].agg(" ".join, axis=1).where(rows["by"] != ALL, ALL)
    places, observers = sorted(set(labels)), list(rows.groupby("features", sort=False))
    people = max(
        (own for _, own in observers), key=lambda own: own["n_trials"][own["participants"].notna()].sum()
    )
    titles = {"oddest": "Picking the oddest image", "fitted": "Softmax"}
    titles = {column: title for column, title in titles.items() if rows[column].notna().any()}
    with new_figure(3.6 + 0.2 * (len(observers) // 4), WIDTH_IN * (0.4 + 0.3 * len(titles))) as figure:
        panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, (column, title) in zip(panels, titles.items(), strict=True):
            series = [
                (name, own, column, _colour(i), "os"[i // 8 % 2]) for i, (name, own) in enumerate(observers)
            ]
            if people["participants"].notna().any():
                series.insert(
                    0, ("Participants" + " (emulated)" * choices.emulated, people, "participants", "k", "D")
                )
            for number, (name, own, drawn, colour, marker) in enumerate(series):
                x = labels[own.index].map(places.index) + 0.7 * (number - (len(series) - 1) / 2) / (
                    len(series) + 1
                )
                _points(axes, x, own, drawn, color=colour, label=name, marker=marker)
            _name_places(axes, places)
            _shares(axes, choices.chance, "Proportion correct" * (axes is panels[0]))
            axes.set_title(title)
        _legend(figure, panels[0])
    return figure


def layers_figure(choices: Choices, table: pd.DataFrame) -> Figure:
    """`table` has a row for each network and layer."""
    networks = list(dict.fromkeys(table["network"]))
    with new_figure(3.4, min(WIDTH_IN, 4.5 + 0.5 * len(networks))) as figure:
        axes, people = figure.subplots(), table.iloc[0]
        if not np.isnan(people["participants"]):
            name = "Participants" + " (emulated)" * choices.emulated
            axes.axhspan(people["participants_low"], people["participants_high"], color="0.9")
            axes.axhline(people["participants"], color="k", linewidth=1, label=name)
        for number, (layer, own) in enumerate(table.groupby("network_layer")):
            x = own["network"].map(networks.index) + 0.2 * number - 0.1
            _points(axes, x, own, "oddest", color=_colour(number), label=layer)
        _name_places(axes, networks)
        _shares(axes, choices.chance, "Proportion correct")
        _legend(figure, axes)
    return figure


def distances_figure(found: Distances) -> Figure:
    """The classes are those of the deepest layer's coarsest grid."""
    cells = _rows(found.gaps, CELL)
    cells = cells.dropna(subset="gap") if cells["gap"].notna().any() else cells
    cells = cells[cells["layer"] == cells["layer"].max()]
    cells = cells[cells["grid"] == cells["grid"].min()]
    layer, grid = cells.iloc[0][["layer", "grid"]]
    pairs = found.pairs[(found.pairs["layer"] == layer) & (found.pairs["grid"] == grid)]
    condition = " ".join(name for name in (layer, grid) if name != MISSING)
    with new_figure(_height_in(len(cells))) as figure:
        means, spread, ranked = _panels(figure, len(cells))
        _by_condition(means, found.gaps, CELL[1:], "gap")
        _ranked(ranked, cells, "class", "gap")
        for axes, title in ((means, "Mean class"), (ranked, f"Each class, {condition}".strip(", "))):
            axes.axhline(0, color="0.5", linestyle=":", linewidth=1)
            axes.set(ylabel=_GAP, title=title)
        kinds = ["synth-synth", "natural-synth"]
        x = pairs["kind"].map(kinds.index) + np.random.default_rng(0).uniform(-0.12, 0.12, len(pairs))
        for shift, column, colour in ((-0.2, "distance", "0.65"), (0.2, "pooled", "k")):
            spread.plot(x + shift, pairs[column], ".", color=colour, markeredgewidth=0)
        _name_places(spread, kinds)
        spread.set(ylabel="Distance (sigma), anchored", title=f"Each pair, {condition}".strip(", "))
        _legend(figure, means, ranked)
    return figure
