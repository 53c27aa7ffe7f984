"""The oddity observer of any features, beside the participants on the same trials."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate.analysis.behaviour.accuracy import ALL, breakdowns, codes, named, stacked
from striate.analysis.behaviour.features import Vectors, catalogue_rows, match_names, stand_ins
from striate.analysis.behaviour.intervals import Codes, Estimates, estimate
from striate.analysis.behaviour.possible import possible_trials
from striate.analysis.behaviour.softmax import Beta, choice_probabilities, fit_beta, oddness
from striate.analysis.behaviour.trials import CATEGORY, DISSIMILARITY, Choices, refuse
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats


class UnusableFeatures(StriateError):
    """They make no observer of these trials."""


@dataclass(frozen=True)
class Observer:
    beta: Beta
    betas: pd.DataFrame
    """A row for all participants together, and one for each if there are several."""
    accuracy: pd.DataFrame
    """By condition and class: of `participants`, of the softmax (`fitted`), and of picking the `oddest`."""
    notes: list[str]
    """Each is to follow the observer's name and a colon."""


def _covered(choices: Choices, features: Vectors, name: str) -> tuple[pd.DataFrame, Codes, Floats, list[str]]:
    """The trials whose images all have features, their images' numbers and oddness, and what to tell."""
    numbers, uniques = pd.factorize(choices.files().ravel())
    files, shown, notes = list(uniques), numbers.reshape(-1, 3), []
    keys = match_names(files, features)
    if others := stand_ins([file for file in files if file not in keys], features, choices.stimuli):
        notes.append(f"the matched and unmatched versions of {len(others)} synths are taken as alike.")
    keys |= others
    known = np.array([file in keys for file in files], bool)[shown].all(axis=1)
    if not known.any():
        return choices.trials[known], shown[known], np.empty((0, 3)), notes
    if not known.all():
        notes.append(f"there are features for the images of {known.sum():,} of {len(known):,} trials.")
    used, shown = np.unique(shown[known], return_inverse=True)
    vectors = {key: np.asarray(features[key]) for key in (keys[files[number]] for number in used)}
    size = next(iter(vectors.values())).size
    for key, vector in vectors.items():
        if vector.size != size or size < 3:
            fault = f"has {vector.size} features. Give each image as many as the rest, and at least 3"
        elif not np.isfinite(vector).all():
            fault = "has features that are NaN or infinite. Drop those features"
        elif vector.min() == vector.max():
            fault = "has the same value for every feature, so no correlation. Leave that image out"
        else:
            continue
        raise UnusableFeatures(f"In {name}, {key} {fault}.")
    return choices.trials[known], shown, oddness([vectors[keys[files[i]]] for i in used], shown), notes


def _betas(trials: pd.DataFrame, odd: Floats, fixed: float | None) -> tuple[Beta, pd.DataFrame]:
    chosen, rows = trials["response"].to_numpy(np.intp) - 1, []
    if fixed is not None or chosen.min() < 0:
        fits = {ALL: (Beta(math.nan if fixed is None else fixed), 0)}
    else:
        fits = {ALL: (fit_beta(odd, chosen, codes(trials["sub"])), len(odd))}
        if len(subs := trials.groupby("sub").indices) > 1:
            fits |= {f"sub-{sub}": (fit_beta(odd[own], chosen[own]), len(own)) for sub, own in subs.items()}
    for who, (fit, n) in fits.items():
        rows.append([who, n, fit.value, fit.low, fit.high, fit.bits])
    columns = ["participant", "n_choices", "beta", "beta_low", "beta_high", "bits_per_trial"]
    return fits[ALL][0], pd.DataFrame(rows, columns=columns)


def _accuracy(choices: Choices, trials: pd.DataFrame, shown: Codes, odd: Floats, beta: Beta) -> pd.DataFrame:
    right = np.arange(len(odd)), trials["odd_place"].to_numpy(np.intp) - 1
    *fitted, oddest = (
        choice_probabilities(odd, b)[right] for b in (beta.value, beta.low, beta.high, math.inf)
    )
    # Features answer a repeated trial alike, so it counts once.
    oddest[pd.DataFrame(np.column_stack([shown[right], np.sort(shown)])).duplicated()] = np.nan
    labels = ["category", "odd_category"] if choices.design == CATEGORY else ["class", "layer", "grid"]
    ways = [[], choices.conditions, labels if choices.design == CATEGORY else ["class"]]
    subs, tables = codes(trials["sub"]), []
    for rows, groups in breakdowns(trials, ways):
        n = np.bincount(groups)
        means = np.array([np.bincount(groups, own) / n for own in fitted])
        best = estimate(oddest, groups, shown[right], proportion=True)
        columns = {
            "n_trials": n,
            "n_distinct": best.n,
            **named("participants", estimate(trials["hit"].to_numpy(float), groups, subs, proportion=True)),
            **named("fitted", Estimates(n, means[0], means.min(axis=0), means.max(axis=0))),
            **named("oddest", best),
        }
        tables.append(pd.concat([rows, pd.DataFrame(columns)], axis=1))
    return stacked(tables, labels)


def oddity_observer(
    choices: Choices, features: Vectors, name: str = "features", beta: float | None = None
) -> Observer:
    """Run the observer on the trials whose three images are in `features`.

    `beta` is fitted unless it is given. If the features cover no trial, every trial that the catalogue of
    the images allows is tried in their place, without participants.
    """
    if choices.design == DISSIMILARITY:
        raise StriateError(
            f"{choices.source} holds dissimilarity trials, but the observer needs oddity trials."
        )
    refuse(choices.trials, choices.trials["odd_place"] == 0, "odd_place", "The observer needs it, as 1 to 3.")
    trials, shown, odd, notes = _covered(choices, features, name)
    if trials.empty:
        files = sorted(set(choices.files().ravel()))
        rows = catalogue_rows(choices.stimuli, files)
        trials, shown, odd, notes = _covered(
            possible_trials(rows, choices.design, choices.stimuli), features, name
        )
        if trials.empty:
            raise UnusableFeatures(
                f"{name} has features for all three images of no {choices.design} trial. It has names like "
                f"{next(iter(features), '').rpartition('/')[2]!r}; the trials have names like "
                f"{min(files, default='')!r}."
            )
        notes = [f"no trial that was shown is covered, so the {len(trials):,} possible ones were used."]
    if (answered := trials["answered"].to_numpy(bool)).any():
        trials, shown, odd = trials[answered], shown[answered], odd[answered]
    fit, betas = _betas(trials, odd, beta)
    if fit.value == math.inf:
        notes.append(f"every choice was the oddest image, so beta has only a lower bound, {fit.low:.3g}.")
    elif fit.value == 0 and beta is None:
        notes.append("the choices are predicted no better than guessing, so beta is 0.")
    elif math.isnan(fit.value) and betas["n_choices"].iloc[0]:
        notes.append("the images of every trial are equally odd, so beta is not defined.")
    return Observer(fit, betas, _accuracy(choices, trials, shown, odd, fit), notes)
