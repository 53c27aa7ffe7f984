"""Accuracy, or choices of the natural pair, and response time, by condition, class and participant."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from striate.analysis.behaviour.intervals import Codes, Estimates, estimate
from striate.analysis.behaviour.trials import CATEGORY, DISSIMILARITY, Choices
from striate.protocols.tables import MISSING

ALL = "all"


def way(columns: Sequence[str]) -> str:
    """What the column `by` of a table calls a breakdown."""
    return "+".join(columns) or ALL


def codes(labels: pd.Series) -> Codes:
    return np.asarray(pd.factorize(labels)[0])


def breakdowns(trials: pd.DataFrame, ways: Sequence[Sequence[str]]) -> Iterator[tuple[pd.DataFrame, Codes]]:
    """For each way to split `trials` whose columns are filled in: a row for each group, and each trial's."""
    for columns in ways:
        if not columns:
            yield pd.DataFrame({"by": [ALL]}), np.zeros(len(trials), np.intp)
        elif all(trials[column].iloc[0] != MISSING or trials[column].nunique() > 1 for column in columns):
            grouped = trials.groupby(list(columns))
            rows = grouped.size().index.to_frame(index=False)
            yield rows.assign(by=way(columns)), grouped.ngroup().to_numpy(np.intp)


def stacked(tables: Sequence[pd.DataFrame], labels: Sequence[str]) -> pd.DataFrame:
    """One tidy table, with n/a under the labels that a row is pooled over."""
    table = pd.concat(tables, ignore_index=True)
    front = table.reindex(columns=["by", *labels]).astype(object).fillna(MISSING)
    return pd.concat([front, table.drop(columns=front.columns, errors="ignore")], axis=1)


def named(name: str, found: Estimates) -> dict[str, np.ndarray]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def measure(choices: Choices) -> str:
    return "natural_pair" if choices.design == DISSIMILARITY else "accuracy"


def hits(choices: Choices, trials: pd.DataFrame, unanswered: str) -> np.ndarray:
    wrong = unanswered == "wrong" and choices.design != DISSIMILARITY
    return np.asarray(trials["hit"].fillna(0) if wrong else trials["hit"], float)


def accuracy_table(choices: Choices, unanswered: str = "omit") -> pd.DataFrame:
    """A row for each group of trials; `by` names the columns that define it.

    Trials are pooled, and intervals allow for differences between participants.
    """
    trials, conditions = choices.trials, choices.conditions
    if choices.design == CATEGORY:
        ways = [[], ["category"], ["odd_category"], ["category", "odd_category"]]
    else:
        ways = [[], ["layer"], ["grid"], conditions, ["class"], ["class", *conditions]]
    if len(choices.subs) > 1:
        ways += [["sub"], ["sub", *conditions]]
    subs, times = codes(trials["sub"]), trials["response_time"].to_numpy(float)
    scores, tables = hits(choices, trials, unanswered), []
    for rows, groups in breakdowns(trials, ways):
        shares = estimate(scores, groups, subs, proportion=True)
        columns = {
            "n_trials": np.bincount(groups),
            "n_answered": np.bincount(groups, trials["answered"]).astype(int),
            "n_scored": shares.n,
            **named(measure(choices), shares),
            **named("response_s", estimate(times, groups, subs, proportion=False)),
            "median_response_s": pd.Series(times).groupby(groups).median().to_numpy(),
        }
        columns["response_s_low"] = np.maximum(columns["response_s_low"], 0)
        tables.append(pd.concat([rows, pd.DataFrame(columns)], axis=1))
    return stacked(tables, list(dict.fromkeys(column for columns in ways for column in columns)))
