"""The figures of the occlusion study. Those of a participant and of the group are drawn from like tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from striate.analysis.classifying.panels import (
    COLOURS,
    confusion_rows,
    curve_legend,
    draw_confusions,
    draw_curves,
    mark_simulated,
)
from striate.analysis.classifying.points import SCORINGS
from striate.analysis.classifying.reporting import save_table
from striate.analysis.context.results import ANALYSES, Context
from striate.analysis.sections import Section
from striate.protocols.geometry import Floats
from striate.protocols.plotting import new_figure


def _analyses(table: pd.DataFrame) -> list[tuple[str, str]]:
    return [key for key in ANALYSES if ((table.train == key[0]) & (table.test == key[1])).any()]


def add_curves(
    section: Section, out: Path, stem: str, table: pd.DataFrame, simulated: bool, caption: str
) -> None:
    areas, analyses = list(table.area.unique()), _analyses(table)
    with new_figure(0.9 + 1.9 * len(areas), max(5, 2.5 * len(analyses))) as figure:
        panels = figure.subplots(len(areas), len(analyses), squeeze=False, sharey=True)
        for (area, train, test), rows in table.groupby(["area", "train", "test"]):
            draw_curves(panels[areas.index(area), analyses.index((train, test))], rows)
        for top, bottom, key in zip(panels[0], panels[-1], analyses, strict=True):
            top.set_title(ANALYSES[key])
            bottom.set_xlabel("Units")
        for axes, area in zip(panels[:, 0], areas, strict=True):
            axes.set_ylabel(f"Accuracy, {area}")
        curve_legend(figure, table)
        mark_simulated(figure, simulated)
    section.add_figure(out, f"{stem}_context_curves", figure, caption)


def add_confusions(section: Section, out: Path, stem: str, people: Sequence[Context]) -> None:
    """The table and figure of the main results' confusions, averaged over `people`."""
    scenes, simulated = people[0].scenes, people[0].simulated
    stacks: dict[tuple[str, str, str], list[Floats]] = {}
    for person in people:
        order = [person.scenes.index(name) for name in scenes]
        for curve in person.curves:
            if point := curve.main:
                shares = np.array(point.confusion)[np.ix_(order, order)]
                stacks.setdefault((curve.classifier, curve.train, curve.test), []).append(shares)
    means = {key: np.mean(stack, axis=0) for key, stack in stacks.items()}
    table = pd.DataFrame(
        row
        for (classifier, train, test), shares in means.items()
        for row in confusion_rows(shares, scenes, scenes, classifier=classifier, train=train, test=test)
    )
    save_table(section, out, f"{stem}_context_confusion", table, simulated)
    classifiers, analyses = list(table.classifier.unique()), _analyses(table)
    side_in = min(1.1 + 0.3 * len(scenes), 4)
    with new_figure(0.8 + (side_in + 0.2) * len(classifiers), 1.4 + side_in * len(analyses)) as figure:
        panels = figure.subplots(len(classifiers), len(analyses), squeeze=False)
        for (classifier, train, test), shares in means.items():
            axes = panels[classifiers.index(classifier), analyses.index((train, test))]
            draw_confusions(axes, shares, scenes, scenes)
            axes.set_title(f"{ANALYSES[train, test]}, {classifier.upper()}")
            axes.label_outer()
        mark_simulated(figure, simulated)
    caption = "Shares of each scene's single trials by the label that they were given, in the main results."
    section.add_figure(out, f"{stem}_context_confusion", figure, caption)


def _bar_with_dots(axes: Axes, place: float, values: Floats, classifier: str, labelled: bool) -> None:
    label = classifier.upper() if labelled else None
    axes.bar(place, values.mean(), 0.34, color=COLOURS[classifier], alpha=0.55, label=label)
    axes.plot(place + np.linspace(-0.11, 0.11, len(values) + 2)[1:-1], values, "o", color="k", ms=2.5)


def _offset(classifier: str, table: pd.DataFrame) -> float:
    names = list(table.classifier.unique())
    return 0.38 * (names.index(classifier) - (len(names) - 1) / 2)


def add_weights(
    section: Section, out: Path, stem: str, table: pd.DataFrame, simulated: bool, dot: str
) -> None:
    """Each row of `table` is one `dot`."""
    maps = list(table["map"].unique())
    with new_figure(2.8, 4.4) as figure:
        axes = figure.subplots()
        for (classifier, name), rows in table.groupby(["classifier", "map"], sort=False):
            place = maps.index(name) + _offset(classifier, table)
            _bar_with_dots(axes, place, rows.r.to_numpy(), classifier, name == maps[0])
        axes.axhline(0, color="k", lw=0.8)
        axes.set_xticks(range(len(maps)), [f"{name.capitalize()} t" for name in maps])
        reach = max(0.2, 1.15 * table.r.abs().max())
        axes.set(ylabel="Correlation with |weight|", ylim=(-reach, reach))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        mark_simulated(figure, simulated)
    caption = (
        f"Which units the classifiers of occluded scenes rely on; each dot is a {dot}. "
        "Spill-over from the visible scene would give a positive correlation with the surround's t."
    )
    section.add_figure(out, f"{stem}_context_weights", figure, caption)


def add_main(
    section: Section, out: Path, stem: str, people: pd.DataFrame, group: pd.DataFrame, simulated: bool
) -> None:
    """Each participant's main results, and the limits of the group's permutations."""
    analyses = _analyses(group)
    with new_figure(3.2, 3 + 1.6 * len(analyses)) as figure:
        panels = dict(zip(SCORINGS, figure.subplots(1, 2, sharey=True), strict=True))
        by_bar = people.groupby(["scoring", "classifier", "train", "test"]).accuracy
        for row in group.itertuples():
            axes, number = panels[row.scoring], analyses.index((row.train, row.test))
            place = number + _offset(row.classifier, group)
            values = by_bar.get_group((row.scoring, row.classifier, row.train, row.test)).to_numpy()
            _bar_with_dots(axes, place, values, row.classifier, not number)
            if pd.notna(row.null_95):
                label = (
                    "95% of group\npermutations"
                    if place == _offset(group.classifier.iloc[0], group)
                    else None
                )
                axes.plot([place - 0.17, place + 0.17], [row.null_95] * 2, "k:", lw=1.2, label=label)
        for scoring, axes in panels.items():
            axes.axhline(group.chance.iloc[0], color="0.4", lw=0.8, label="Chance")
            axes.set_xticks(
                range(len(analyses)), [ANALYSES[key].replace(" to ", "\nto ") for key in analyses]
            )
            axes.set(title=SCORINGS[scoring].capitalize(), ylim=(0, 1.03))
        panels["trials"].set_ylabel("Accuracy")
        panels["means"].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        mark_simulated(figure, simulated)
    section.add_figure(out, f"{stem}_context_main", figure, "The main results; each dot is a participant.")
