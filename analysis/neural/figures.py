"""Figures of model IT and of the comparison of geometries."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from striate.analysis.neural.fitting import ModelIt
from striate.analysis.neural.recordings import Recordings
from striate.protocols.plotting import new_figure


def model_figure(model: ModelIt, data: Recordings) -> Figure:
    with new_figure(max(3.2, 1 + 0.25 * len(model.r_by_layer))) as figure:
        layers, sites, example = figure.subplots(1, 3)
        names, scores = zip(*model.r_by_layer.items(), strict=True)
        layers.boxplot(scores, orientation="horizontal", tick_labels=names, flierprops={"markersize": 2})
        layers.axvline(0, color="0.7", linewidth=0.6)
        layers.invert_yaxis()
        layers.set(xlabel="Held-out r", title="Sites, by layer")
        if np.isfinite(data.ceiling).any():
            sites.plot([0, 1], [0, 1], color="0.7", linewidth=0.6)
            sites.plot(data.ceiling, model.r, "o", markersize=3.5, alpha=0.7, mew=0, rasterized=True)
            sites.set(xlabel="Noise ceiling", ylabel="Held-out r", title="Each site")
        else:
            sites.hist(model.r, 20)
            sites.set(xlabel="Held-out r", ylabel="Sites", title="The model")
        middle = np.argsort(model.r)[len(model.r) // 2]
        example.plot(
            model.predicted[:, middle], data.means[:, middle], ".", markersize=5, mew=0, rasterized=True
        )
        title = f"The median site ({data.sites[middle]}), r = {model.r[middle]:z.2f}"
        example.set(xlabel="Predicted, held out", ylabel="Recorded", title=title)
    return figure


def comparison_figure(table: pd.DataFrame, name: str) -> Figure:
    """A panel for each measure, against the mean matrix and against any single subjects."""
    panels, n = table.groupby(["against", "measure"]), table.model.nunique()
    with new_figure(1.3 + 0.26 * max(n, 3)) as figure:
        figure.suptitle(f"Correlation with {name}")
        row = figure.subplots(1, len(panels), sharex=True, sharey=True)
        for axes, ((against, measure), own) in zip(row, panels, strict=True):
            axes.axvline(0, color="0.7", linewidth=0.6)
            if against == "subjects":
                axes.axvspan(own.ceiling_low.iloc[0], own.ceiling_high.iloc[0], color="0.85", linewidth=0)
            axes.hlines(range(n), own.low, own.high, linewidth=1.2)
            axes.plot(own.r, range(n), "o", markersize=4)
            axes.set_yticks(range(n), own.model)
            axes.set(xlabel=measure.title(), ylim=(n - 0.5, -0.5))
            if len(panels) > 2:
                axes.set_title("Single subjects" if against == "subjects" else "Subjects' mean")
    return figure
