"""Gaze in each trial and condition, and whether the conditions differ."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from striate.analysis.gaze.movements import Trace
from striate.analysis.trials import Integers, Trials
from striate.protocols.geometry import Floats

MEASURES = {
    "x_deg": "horizontal position",
    "y_deg": "vertical position",
    "movements_per_min": "movement rate",
}
ALL = "all"
MIN_SEEN = 0.5
ALPHA = 0.05
_SEED = 0
_TEST_COLUMNS = ["conditions", "measure", "n_conditions", "n_units", "range", "p"]


def trial_table(trace: Trace, trials: Trials, edges_s: Floats) -> pd.DataFrame:
    """A row for each trial. One with no duration lasts until the next; a movement counts where it starts."""
    until_next_s = np.diff(trials.onset_s)
    until_next_s = np.append(until_next_s, np.median(until_next_s) if len(until_next_s) else 0)
    duration_s = np.where(trials.duration_s > 0, trials.duration_s, until_next_s)
    spans_s = np.array([trials.onset_s, trials.onset_s + duration_s])
    first, last = np.searchsorted(trace.time_s, spans_s)
    sums = np.vstack([np.zeros(2), trace.xy_deg.cumsum(axis=0)])
    seen_s = (last - first) * trace.step_s
    used = (last > first) & (seen_s >= MIN_SEEN * duration_s)
    means = (sums[last] - sums[first]) / np.where(used, last - first, np.nan)[:, None]
    before, after = np.searchsorted(trace.movements.onset.to_numpy(), spans_s)
    return pd.DataFrame(
        {
            "onset": trials.onset_s,
            "duration": duration_s,
            "trial_type": trials.trial_type,
            "segment": np.searchsorted(edges_s, trials.onset_s + duration_s / 2) + 1,
            "seen_s": seen_s,
            "used": used.astype(int),
            "x_deg": means[:, 0],
            "y_deg": means[:, 1],
            "n_movements": after - before,
        }
    )


def stretches(trials: pd.DataFrame) -> pd.DataFrame:
    """The units of the tests: used trials, with consecutive ones of a condition in a segment as one.

    Gaze wanders slowly, so trials that always follow each other, as the steps of a bar do, are not
    separate observations. `trials` also has a column `run`.
    """
    keys = trials[["run", "segment", "trial_type"]]
    numbered = trials.assign(unit=(keys != keys.shift()).any(axis=1).cumsum())
    table = _pooled(numbered, ["unit", *keys])
    return table.assign(stratum=table.groupby(["run", "segment"]).ngroup(), weight=table.seen_s)


def _pooled(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    used = trials[trials.used > 0]
    weighted = used.assign(n_trials=1, x_deg=used.x_deg * used.seen_s, y_deg=used.y_deg * used.seen_s)
    sums = weighted.groupby(by)[["n_trials", "seen_s", "x_deg", "y_deg", "n_movements"]].sum().reset_index()
    return sums.assign(
        x_deg=sums.x_deg / sums.seen_s,
        y_deg=sums.y_deg / sums.seen_s,
        movements_per_min=60 * sums.n_movements / sums.seen_s,
    )


def condition_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Means over the time in which the eye was seen, with standard errors over `stretches`."""
    means, units = _pooled(trials, ["trial_type"]).set_index("trial_type"), stretches(trials)
    own = means.loc[units.trial_type]
    shares = units.seen_s.to_numpy() / own.seen_s.to_numpy()
    # What each unit adds to its condition's weighted mean; these sum to zero.
    parts = (
        (units[list(MEASURES)] - own[list(MEASURES)].to_numpy()).mul(shares, axis=0).groupby(units.trial_type)
    )
    return means.join((parts.std() * parts.count() ** 0.5).add_suffix("_se")).reset_index()


def permutation_p(
    values: Floats, weights: Floats, labels: Integers, strata: Integers, n: int, rng: np.random.Generator
) -> Floats:
    """For each column of `values` (units, measures), the chance of so large a difference between labels.

    The statistic is the sum of squares between labels, sum_c (sum_{i in c} w_i v_i)^2 / sum_{i in c} w_i,
    after each stratum's mean is taken off. Labels are shuffled within strata, and p = (b + 1) / (n + 1).
    """
    strata = np.unique(strata, return_inverse=True)[1]
    means = np.array([np.bincount(strata, weights * own) for own in values.T]) / np.bincount(strata, weights)
    weighted = weights * (values.T - means[:, strata])

    def between(own: Integers) -> Floats:
        sums: Floats = np.square([np.bincount(own, row) for row in weighted]) @ (
            1 / np.bincount(own, weights)
        )
        return sums

    # Orders that only rename the labels tie with the true one, but for rounding.
    observed, beaten = between(labels) * (1 - 1e-9) - 1e-18, np.zeros(len(weighted))
    in_order, shuffled = np.argsort(strata, kind="stable"), np.empty_like(labels)
    for _ in range(n):
        shuffled[in_order] = labels[np.argsort(strata + rng.random(len(strata)))]
        beaten += between(shuffled) >= observed
    return (beaten + 1) / (n + 1)


def holm(p: Floats) -> Floats:
    """p values corrected for their number, by Holm's steps."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def compare_conditions(units: pd.DataFrame, sets: Mapping[str, Sequence[str]], n: int) -> pd.DataFrame:
    """Test each measure across all conditions, and within each of `sets` (those decoded from each other).

    `units` has `trial_type`, `stratum`, `weight` and the measures. A set with nothing to shuffle gets no row.
    """
    # One unit cannot show that gaze goes with its condition, and a stray glance in it would decide the test.
    units = units[units.duplicated("trial_type", keep=False)]
    rows, tested, rng = [], [], np.random.default_rng(_SEED)
    for name, members in [(ALL, units.trial_type), *sets.items()]:
        own = units[units.trial_type.isin(members)]
        conditions, labels = np.unique(own.trial_type.to_numpy(str), return_inverse=True)
        mixed = (own.groupby("stratum").trial_type.nunique() > 1).any()
        if not mixed or set(conditions) in tested:
            continue
        tested.append(set(conditions))
        values, weights = own[list(MEASURES)].to_numpy(float), own.weight.to_numpy(float)
        p = permutation_p(values, weights, labels, own.stratum.to_numpy(), n, rng)
        for measure, column, own_p in zip(MEASURES, values.T, p, strict=True):
            spread = np.ptp(np.bincount(labels, weights * column) / np.bincount(labels, weights))
            rows.append([name, measure, len(conditions), len(own), spread, own_p])
    table = pd.DataFrame(rows, columns=_TEST_COLUMNS)
    return table.assign(p_holm=holm(table.p.to_numpy(float)))


def verdict(tests: pd.DataFrame) -> str:
    if tests.empty:
        return "There are no repeated conditions with gaze to compare."
    if (found := tests[tests.p_holm < ALPHA]).empty:
        return f"No difference between conditions was found (least corrected p = {tests.p_holm.min():.2g})."
    measures = " and ".join(words for measure, words in MEASURES.items() if measure in set(found.measure))
    return f"Conditions differ in {measures} (corrected p = {found.p_holm.min():.2g})."
