"""Bias, false positives, power and speed of the analysis of geometry, on arrays.

Each simulation is one region of 300 units, with 10 classes of 3 images in 8 runs. Noise is shared between
units and between a run's images, and units differ in how noisy they are.

python benchmarks/geometry.py [--simulations 250] [--only timing|errors]
"""

import argparse

import numpy as np
import pandas as pd
from measure import call

from striate.analysis.geometry.lineups import Lineup
from striate.analysis.geometry.measuring import divide, measure_region
from striate.protocols.analyses.geometry import GeometrySettings

SCENARIOS = {
    "noise": {},
    "noise, natural shown half as often, a tenth of responses missing": {
        "natural_sd": 2**0.5,
        "missing": 0.1,
    },
    "texture-like": {"texture": 0.5},
    "arrangement-selective": {"texture": 0.5, "arrangement": 0.4},
}
SIZES = {
    "usual": {},
    "10 x units": {"n_units": 3000},
    "10 x runs": {"n_runs": 80},
    "10 x classes": {"n_classes": 100},
}


def region(seed, texture=0, arrangement=0, natural_sd=1, missing=0, n_units=300, n_runs=8, n_classes=10):
    """Responses, (runs, images, units), their noise SD, and the lineup."""
    normal = (rng := np.random.default_rng(seed)).standard_normal
    signal = texture * (normal((n_classes, 1, n_units)) + 0.5 * normal((n_classes, 3, n_units)))
    signal[:, 0] += arrangement * (0.6 * normal(n_units) + 0.8 * normal((n_classes, n_units)))
    shape, sd = (n_runs, n_classes, 3), rng.lognormal(0, 0.3, n_units)
    noise = normal((*shape, n_units)) + 0.2 * normal((*shape, 5)) @ normal((5, n_units))
    noise[:, :, 0] *= natural_sd
    responses = normal(n_units) + signal + sd * (noise + 0.5 * normal((n_runs, 1, 1, n_units)))
    responses[rng.random(shape) < missing] = np.nan
    names, categories = list(map(str, range(n_classes))), [str(own // 5) for own in range(n_classes)]
    lineup = Lineup(np.arange(3 * n_classes).reshape(-1, 3), names, categories)
    return responses.reshape(n_runs, -1, n_units), np.tile(sd, (n_runs, 1)), lineup


def measured(responses, noise_sd, lineup, settings, seed=0):
    return measure_region(divide(responses, settings, noise_sd, seed=seed), lineup, settings, seed).scores


def summary(n_simulations, settings, scenario):
    """For each measure: its mean less chance, the error of that, and the share of tests with p <= .05."""
    table = pd.DataFrame(
        {"measure": name, **score.model_dump()}
        for seed in range(n_simulations)
        for name, score in measured(
            *region([seed, *repr(scenario).encode()], **scenario), settings, seed
        ).items()
        if score.chance is not None and ":" not in name
    ).set_index("measure")
    table = table.astype(float).assign(above=lambda own: own.value - own.chance)
    table["rejected"] = (table.p <= 0.05).astype(float).where(table.p.notna())
    return table.groupby("measure", sort=False).agg(
        n=("above", "count"),
        above_chance=("above", "mean"),
        se=("above", "sem"),
        control=("control", "mean"),
        n_tested=("p", "count"),
        rejected=("rejected", "mean"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=250, help="of each null")
    parser.add_argument("--only", choices=["timing", "errors"])
    options = parser.parse_args()
    lean = GeometrySettings(n_splits=1, permutations=399, svm_permutations=39)
    measured(*region(0), lean)  # loads numba
    for name, size in SIZES.items() if options.only != "errors" else ():
        print(
            f"{name}, default settings:", call(measured, *region(0, 0.5, 0.4, **size), GeometrySettings())[1]
        )
    if options.only == "timing":
        return
    for name, scenario in SCENARIOS.items():
        n_simulations = options.simulations // (5 if "arrangement" in scenario else 1)
        print(f"\n{name}\n{summary(n_simulations, lean, scenario).round(3).to_string()}", flush=True)
    paper = summary(options.simulations // 5, lean.model_copy(update={"choose_on": "all_runs"}), {})
    print(f"\nnoise, units chosen on all runs\n{paper.round(3).to_string()}")


if __name__ == "__main__":
    main()
