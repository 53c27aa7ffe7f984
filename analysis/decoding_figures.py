"""Figures of decoding."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.analysis.classifying.panels import (
    confusion_rows,
    curve_legend,
    draw_confusions,
    draw_curves,
    mark_simulated,
)
from striate.analysis.classifying.points import curve_rows
from striate.analysis.classifying.reporting import save_table
from striate.analysis.decode import DecodingReport
from striate.analysis.decoding import Decoding
from striate.analysis.sections import Section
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
    shown, predicted = (
        [name.removesuffix(f"_{set_name}") for name in names]
        for names in (result.test_classes or result.classes, result.classes)
    )
    draw_confusions(axes, np.array(result.confusion), shown, predicted)


def decoding_section(report: DecodingReport, out: Path) -> Section:
    """Write the tables and figures of one report: its confusions, and its curves if it has any."""
    section, classifier = Section(title="Decoding", warnings=report.warnings), report.options.classifier
    if report.curves:
        curves = pd.DataFrame(
            row
            for name, points in report.curves.items()
            for row in curve_rows(points, set=name, classifier=classifier)
        )
        save_table(section, out, "decoding_curve", curves, report.simulated)
        with new_figure(3.6, 1.5 + 3.8 * len(report.curves)) as figure:
            panels = figure.subplots(1, len(report.curves), squeeze=False, sharey=True)[0]
            for axes, name in zip(panels, report.curves, strict=True):
                draw_curves(axes, curves[curves.set == name])
                axes.set(title=f"{name.capitalize()} trials", xlabel="Units")
            panels[0].set_ylabel("Accuracy")
            curve_legend(figure, curves)
            mark_simulated(figure, report.simulated)
        section.add_figure(out, "decoding_curve", figure, "Mean accuracy over random subsets of units.")

    cells = pd.DataFrame(
        row
        for name, own in report.sets.items()
        for row in confusion_rows(
            np.array(own.confusion), own.test_classes or own.classes, own.classes, set=name
        )
    )
    save_table(section, out, "decoding_confusion", cells, report.simulated)
    side_in = min(2.4 + 0.3 * max(len(own.classes) for own in report.sets.values()), 8)
    with new_figure(side_in, (side_in + 0.3) * len(report.sets)) as figure:
        panels = figure.subplots(1, len(report.sets), squeeze=False)[0]
        for axes, (name, result) in zip(panels, report.sets.items(), strict=True):
            _confusions(axes, result, name)
            axes.set_title(f"{name.capitalize()} trials, {classifier.upper()}")
        mark_simulated(figure, report.simulated)
    section.add_figure(out, "decoding_confusion", figure, "Held-out trials, decoded from all units.")
    return section
