"""How often the whole path, from BOLD files to a p value, finds what is not there.

Each simulation has four runs, with drift, shared and serial noise, and goes through the GLM and decoding with
their defaults. With shuffled orders, voxels respond alike to all six conditions. With the occlusion designs'
own orders, they respond strongly and distinctly to the full scenes, and the occluded ones are tested.

python benchmarks/nulls.py [--simulations 200] [DESIGN ...]
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

from striate.analysis.betas import read_betas
from striate.analysis.decoding import decode_patterns
from striate.analysis.glm import fit_glm
from striate.analysis.layouts import read_maps

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.simulations import Scenario, planned_events, simulate

N_VOXELS, N_RESPONDING = 300, 100


def null_study(design, seed):
    """The simulation, its trial types, the three that do not differ, and pairs that are never adjacent."""
    rng = np.random.default_rng([seed, 1])
    if design == "shuffled":
        scenario = Scenario(N_VOXELS, n_runs=4, n_trials=84, n_conditions=6, responding=1 / 3, tuning_psc=0)
        return simulate(scenario, seed), list("abcdef"), list("abc"), []
    events, names, n_volumes = planned_events(design, 4, seed)
    occluded, full = ([name for name in names if kind in name] for kind in ("occluded", "full"))
    truth = rng.normal(3, 1.5, (len(names), N_RESPONDING)) * np.isin(names, full)[:, None]
    simulation = simulate(Scenario(N_VOXELS, n_volumes=n_volumes), seed, events=events, truth=truth)
    return simulation, names, occluded, list(zip(occluded, full, strict=True))


def one(design, seed):
    simulation, names, classes, never_adjacent = null_study(design, seed)
    with tempfile.TemporaryDirectory() as folder:
        root = simulation.save(Path(folder), names)
        (fit,) = fit_glm(root, "see", root / "out", contrasts=f"x = {classes[0]} - {classes[1]}")
        data, z = read_betas(fit.betas), read_maps(fit.layout, fit.maps["x_z"], fit.voxels)[0, :N_RESPONDING]
    data = replace(
        data,
        betas=data.betas[:, :N_RESPONDING],
        noise_sd=data.noise_sd[:, :N_RESPONDING],
        sequence=np.concatenate(
            [events.get("sequence", 0 * events.trial_type) for events in simulation.events]
        ),
        never_adjacent=never_adjacent,
    )
    decoding = decode_patterns(data, classes, permutations=199, seed=seed)
    rejected = np.abs(z) > norm.isf(0.025)
    return {
        "shrunk": fit.provenance.shrunk,
        "accuracy": decoding.accuracy,
        "decoding rejects": decoding.p <= 0.05,
        "first voxel's contrast rejects": rejected[0],
        "share of voxels rejected": rejected.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=["shuffled", "occlusion-block", "occlusion-event"])
    parser.add_argument("--simulations", type=int, default=200)
    options = parser.parse_args()
    for design in options.designs:
        table = pd.DataFrame(one(design, seed) for seed in range(options.simulations))
        found = {
            name: int(own.sum()) if own.dtype == bool else round(own.mean(), 4) for name, own in table.items()
        }
        print(design, f"of {len(table)}:", json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
