"""Figures of decoding."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.analysis.decode import DecodingReport
from striate.analysis.decoding import Decoding
from striate.protocols.plotting import new_figure


def decoding_figure(regions: Mapping[str, list[DecodingReport]]) -> Figure:
    """For each class set, accuracy by region and classifier, and the confusions of the first of each."""
    first_region, (first, *_) = next(iter(regions.items()))
    with new_figure(2.7 * len(first.sets)) as figure:
        panels = figure.subplots(len(first.sets), 2, squeeze=False, width_ratios=[3, 2])
        for (bars, matrix), (name, result) in zip(panels, first.sets.items(), strict=True):
            results = {
                f"{region}\n{report.options.classifier.upper()}": report.sets[name]
                for region, reports in regions.items()
                for report in reports
            }
            _accuracies(bars, results)
            bars.set_title(f"{name.capitalize()} trials")
            _confusions(matrix, result, name)
            matrix.set_title(f"{first_region}, {first.options.classifier.upper()}")
    return figure


def _accuracies(axes: Axes, results: Mapping[str, Decoding]) -> None:
    places = np.arange(len(results))
    axes.bar(
        places,
        [result.accuracy for result in results.values()],
        0.6,
        color="#4c78a8",
        tick_label=list(results),
    )
    axes.axhline(next(iter(results.values())).chance, color="k", ls="--", lw=1, label="Chance")
    if limits := [result.null_95 for result in results.values() if result.null_95 is not None]:
        axes.hlines(limits, places - 0.36, places + 0.36, color="#f58518", label="95% of\npermutations")
    axes.set(ylim=(0, 1.02), ylabel="Accuracy")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _confusions(axes: Axes, result: Decoding, set_name: str) -> None:
    counts = np.array(result.confusion)
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.6 else "k"
        )
    names = [name.removesuffix(f"_{set_name}") for name in result.classes]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Shown")
