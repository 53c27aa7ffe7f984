"""Accuracy and CPU time of single-trial betas, beside GLMsingle's, where the model holds and where it fails.

GLMsingle runs, with its defaults and no files or figures, if it can be imported. It is given arrays;
striate's time includes reading images, the lag, t maps and writing. Set OPENBLAS_NUM_THREADS=1.

python benchmarks/single_trials.py [SCENARIO ...]
"""

import contextlib
import io
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import measure
import numpy as np

from striate.analysis.betas import read_betas
from striate.analysis.glm import fit_glm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.simulations import Scenario, simulate

SMALL = Scenario(n_voxels=2000)
SCENARIOS = {
    "standard": Scenario(),
    "fainter": replace(SMALL, tuning_psc=0.65),
    "3-s-trials": replace(SMALL, duration_s=3, mean_psc=2, tuning_psc=1),
    "odd-shapes": replace(SMALL, odd_shapes=True),
    "heavy-tails": replace(SMALL, tail_dof=3),
    "spikes": replace(SMALL, spikes=0.015),
    "blocks": replace(SMALL, n_trials=20, n_conditions=10, spacing_s=17, duration_s=12, tuning_psc=0.4),
    "weak": replace(SMALL, mean_psc=0.5, tuning_psc=0.3),
    "one-condition": replace(SMALL, one_condition=True),
    "no-mean": replace(SMALL, mean_psc=0),
}


def with_glmsingle(simulation):
    from glmsingle.glmsingle import GLM_single

    designs = [np.zeros((len(series), len(simulation.truth))) for series in simulation.series]
    for design, events in zip(designs, simulation.events, strict=True):
        design[events.onset.to_numpy(int), events.trial_type] = 1
    images = [(1000 + 10 * series).T for series in simulation.series]
    model = GLM_single({"wantfileoutputs": [0, 0, 0, 0], "wantmemoryoutputs": [0, 0, 0, 1]})
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        found = model.fit(designs, images, float(simulation.events[0].duration[0]), 1.0)
    return np.squeeze(found["typed"]["betasmd"]).T


def with_nilearn(simulation):
    from nilearn.glm.first_level import make_first_level_design_matrix, run_glm

    betas = []
    for series, events in zip(simulation.series, simulation.events, strict=True):
        trials = events.assign(trial_type=[f"{trial:03d}" for trial in range(len(events))])
        design = make_first_level_design_matrix(np.arange(float(len(series))), trials, "spm")
        bins, results = run_glm(series, design.to_numpy(), noise_model="ar1")
        betas.append(np.empty((len(events), series.shape[1])))
        for name, result in results.items():
            betas[-1][:, bins == name] = result.theta[: len(events)]
    return np.vstack(betas)


def with_striate(root):
    return read_betas(fit_glm(root, "see", root / "out")[0].betas).betas


def main(names):
    peers = {"nilearn": with_nilearn} | ({"GLMsingle": with_glmsingle} if find_spec("glmsingle") else {})
    for name in names:
        simulation = simulate(SCENARIOS[name], seed=2027)
        with tempfile.TemporaryDirectory() as folder:
            root = simulation.save(Path(folder))
            results = {"striate": measure.call(with_striate, root)}
            print(
                name,
                "command",
                measure.command(measure.STRIATE, "glm", root, "--task=see", "--out", root / "out"),
            )
        results |= {peer: measure.call(function, simulation) for peer, function in peers.items()}
        for method, (betas, cost) in results.items():
            trials, conditions = simulation.score(betas)
            print(f"{name} {method}: trials {trials:.3f}, conditions {conditions:.3f}", cost, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SCENARIOS)
