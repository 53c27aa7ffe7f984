"""Panels that the figures of decoding share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from striate.analysis.classifying.points import SCORINGS
from striate.protocols.geometry import Floats

COLOURS = {"lda": "#0072b2", "svm": "#d55e00"}
_STYLES = {"trials": "-", "means": "--"}
_MOST_NUMBERED, _MOST_NAMED = 10, 40


def draw_curves(axes: Axes, rows: pd.DataFrame) -> None:
    """`rows` have the columns of `curve_rows` and a classifier. With a column `sem`, that is shaded."""
    for (classifier, scoring), own in rows.groupby(["classifier", "scoring"], sort=False):
        colour, sizes = COLOURS[classifier], own.n_units
        axes.plot(sizes, own.accuracy, _STYLES[scoring], color=colour, lw=1.4, marker="o", ms=2.5)
        if "sem" in own:
            low, high = own.accuracy - own["sem"], own.accuracy + own["sem"]
            axes.fill_between(sizes, low, high, color=colour, alpha=0.15, lw=0)
        if scoring == "trials" and own.null_95.notna().any():
            axes.plot(sizes, own.null_95.astype(float), ":", color=colour, lw=1)
    chance = rows.chance.iloc[0]
    axes.axhline(chance, color="0.5", lw=0.8, zorder=0)
    axes.set(ylim=(0, 1.03), xlim=(0, 1.04 * rows.n_units.max()))
    axes.locator_params(axis="x", nbins=5, integer=True)


def curve_legend(figure: Figure, rows: pd.DataFrame) -> None:
    entries = [Patch(color=COLOURS[name], label=name.upper()) for name in rows.classifier.unique()]
    lines = [(_STYLES[name], "k", label.capitalize()) for name, label in SCORINGS.items()]
    lines += [(":", "k", "95% of permutations, single trials")] * bool(rows.null_95.notna().any())
    keys = [
        Line2D([], [], ls=style, color=colour, lw=1.2, label=label)
        for style, colour, label in (*lines, ("-", "0.5", "Chance"))
    ]
    columns = 6 if figure.get_figwidth() > 8 else 3
    figure.legend(handles=[*entries, *keys], loc="outside lower center", ncols=columns, frameon=False)


def draw_confusions(axes: Axes, values: Floats, shown: Sequence[str], predicted: Sequence[str]) -> None:
    """Counts or shares, coloured as shares of each row."""
    shares = values / values.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(values) if len(values) <= _MOST_NUMBERED else ():
        text = f"{value:.2f}" if values.dtype.kind == "f" else str(value)
        axes.text(
            column, row, text, ha="center", va="center", color="w" if shares[row, column] > 0.6 else "k"
        )
    if len(values) <= _MOST_NAMED:
        axes.set_xticks(range(len(values)), predicted, rotation=30, ha="right")
        axes.set_yticks(range(len(values)), shown)
    axes.set(xlabel="Predicted", ylabel="Shown")


def confusion_rows(
    values: Floats, shown: Sequence[str], predicted: Sequence[str], **keys: object
) -> list[dict[str, object]]:
    return [
        keys | {"shown": shown[row], "predicted": predicted[column], "share": value / values[row].sum()}
        for (row, column), value in np.ndenumerate(values)
    ]


def mark_simulated(figure: Figure, simulated: bool) -> None:
    if simulated:
        figure.suptitle("Simulated data", x=0.995, ha="right", fontsize=8, color="0.4")
