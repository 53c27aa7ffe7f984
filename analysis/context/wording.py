"""The tables and methods text of the occlusion study, as a reader sees them."""

from collections.abc import Mapping

import pandas as pd

from striate.analysis.classifying.points import SCORINGS
from striate.analysis.classifying.reporting import describe_classifier
from striate.analysis.context.results import ANALYSES, FULL, Context

TITLE = "Context under the occluder"


def main_table(main: pd.DataFrame, tests: Mapping[str, str]) -> pd.DataFrame:
    """A row for each classifier and analysis, with the scorings side by side. `tests` are by column."""
    rows = []
    for (classifier, train, test), both in main.groupby(["classifier", "train", "test"], sort=False):
        row = {
            "Classifier": classifier.upper(),
            "Trials": ANALYSES[train, test],
            "Units": both.n_units.iloc[0],
        }
        for (_, own), label in zip(both.iterrows(), SCORINGS.values(), strict=True):
            row[label.capitalize()] = own.accuracy
            row |= {f"{name} ({label.split()[0]})": own[column] for column, name in tests.items()}
        rows.append(row)
    return pd.DataFrame(rows)


def weight_table(means: pd.DataFrame) -> pd.DataFrame:
    names = {"classifier": "Classifier", "map": "Map", "r": "r", "t": "t", "p": "p, two-tailed"}
    shown = means.assign(classifier=means.classifier.str.upper(), map=means["map"].str.capitalize())
    return shown[[name for name in names if name in shown]].rename(columns=names)


def methods(found: Context, main: pd.DataFrame) -> str:
    settings = found.settings
    classifiers = " and ".join(describe_classifier(name, settings) for name in main.classifier.unique())
    sentences = [
        f"Scenes were decoded from the patch by {classifiers}, holding out one run at a time"
        + " after centring each trial type within each run" * found.centred_runs
        + ".",
        "Balanced accuracy, on single trials and on each scene's mean test pattern, was averaged over "
        f"{settings.n_subsets} random subsets of units at each size.",
    ]
    if crossed := bool((main.train == FULL).any()):
        runs = (
            "holding out runs in the same way" if settings.cross == "held-out" else "using all runs for both"
        )
        sentences.append(f"Classifiers were also trained on one trial type and tested on the other, {runs}.")
    counts = {curve.classifier: len(point.trials.null) for curve in found.curves if (point := curve.main)}
    if any(counts.values()):
        times = " and ".join(f"{n:,} times for {name.upper()}" for name, n in counts.items())
        elsewhere = min(settings.curve_permutations, max(counts.values()))
        sentences.append(
            f"For the main results, labels were permuted within runs {times}, keeping the design's order "
            f"rule and the subsets; at other sizes, up to {elsewhere:,} times."
            + " Across trial types, the occluded trials' labels were permuted."
            * crossed
        )
    if found.weights:
        sentences.append(
            "The absolute weights for each pair of occluded scenes were correlated over units with the t "
            "values of the mapping, and the correlations averaged over subsets and folds."
        )
    return " ".join(sentences)
