"""Encoding models at the size of Kay's study: ridge beside himalaya, then the whole command.

python benchmarks/encoding.py [ridge] [validation] [folds]

`ridge` needs himalaya on the path, which is no dependency: pip install --no-deps --target FOLDER himalaya,
and PYTHONPATH=FOLDER. `validation` is the paper's analysis with all five models, and `folds` is the command's
defaults on the same images. A fifth of the simulated voxels are pure noise.
"""

import json
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import measure
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.v1_voxels import Voxels, orientation_error, patches

N_TRAINING, N_VALIDATION, N_VOXELS, N_NOISE, SIZE_PX, SIZE_DEG = 1750, 120, 4000, 1000, 128, 20


def ridge(n_features=10_000, n_units=2000):
    """Both get the same single-precision arrays and the same 13 penalties, and are timed to predictions."""
    from himalaya.kernel_ridge import KernelRidgeCV

    from striate.analysis.encoding.solvers import Ridge

    rng, n = np.random.default_rng(0), N_TRAINING + 500
    features = (
        rng.standard_normal((n, n_features), np.float32) / np.arange(1, n_features + 1, dtype="f4") ** 0.5
    )
    signal = features @ rng.standard_normal((n_features, n_units), np.float32)
    noise = rng.standard_normal(signal.shape, np.float32) * np.geomspace(0.5, 4, n_units, dtype="f4")
    responses = signal / signal.std(axis=0) + noise
    training, wanted, new = features[:N_TRAINING], responses[:N_TRAINING], features[N_TRAINING:]
    penalties = Ridge(training).penalties

    def ours():
        solver = Ridge(training)
        return solver.predict(solver.fit(wanted), new)

    def theirs(**options):
        return (
            KernelRidgeCV(penalties, cv=5, fit_intercept=True, **options).fit(training, wanted).predict(new)
        )

    for name, fit in {"striate": ours, "himalaya": theirs}.items():
        predicted, used = min((measure.call(fit) for _ in range(2)), key=lambda run: run[1]["cpu_s"])
        r = pd.DataFrame(predicted).corrwith(pd.DataFrame(responses[N_TRAINING:]))
        print("ridge", name, used | {"mean_r": round(float(r.mean()), 4)}, flush=True)


def simulate(folder):
    """Training images twice and validation images 13 times. One showing has an SNR of 0.05 to 1."""
    rng = np.random.default_rng(0)
    images, voxels = patches(N_TRAINING + N_VALIDATION, SIZE_PX, rng), Voxels.draw(N_VOXELS, SIZE_PX, rng)
    signal = voxels.respond(images) * np.geomspace(0.05, 1, N_VOXELS, dtype="f4") ** 0.5
    responses = rng.standard_normal((len(images), 13, N_VOXELS + N_NOISE), np.float32)
    responses[..., :N_VOXELS] += signal[:, None]
    responses[:N_TRAINING, 2:] = np.nan
    np.save(folder / "images.npy", images)
    np.save(folder / "responses.npy", responses)
    pd.DataFrame(vars(voxels)).to_csv(folder / "truth.csv")


def command(folder, name, *options):
    given = [folder / "responses.npy", "--images", folder / "images.npy", "--size-deg", SIZE_DEG, *options]
    print(name, measure.command(measure.STRIATE, "encode", *given, "--out", folder / name))
    table, truth = pd.read_csv(folder / name / "encoding.tsv", sep="\t"), pd.read_csv(folder / "truth.csv")
    found, noise = table[:N_VOXELS], table[N_VOXELS:]
    errors = {
        "position_deg": np.hypot(found.x_image - truth.x, found.y_image - truth.y) * SIZE_DEG,
        "orientation_deg": orientation_error(found.orientation_deg, truth.orientation_deg),
        "octaves": abs(np.log2(found.cycles_per_image / truth.cycles)),
    }
    curves = json.loads((folder / name / "encoding.json").read_text())["identification"]
    print("  medians", found.filter(regex="^r$|^r_|ceiling|explainable").median().round(3).to_dict())
    print("  median errors", pd.DataFrame(errors).median().round(2).to_dict())
    print("  identified among", len(curves["gabor"]), {model: curve[-1] for model, curve in curves.items()})
    print(f"  V1: {found.x_image.notna().mean():.1%} have a field, {(found.p < 0.01).mean():.1%} p < .01")
    print(
        f"  noise: {noise.x_image.notna().mean():.1%} have a field, {(noise.p < 0.01).mean():.1%} p < .01, "
        f"{(noise.p < 0.05).mean():.1%} p < .05, mean r {noise.r.mean():.4f}",
        flush=True,
    )


def main(parts):
    commands = {"validation": ["--validation", f"{N_TRAINING}:", "--model", "all"], "folds": []}
    # A child's peak memory starts from its parent's, so the parent stays small until the commands are done.
    with tempfile.TemporaryDirectory() as folder, get_context("spawn").Pool(1) as pool:
        if wanted := [name for name in commands if name in parts]:
            pool.apply(simulate, [Path(folder)])
        for name in wanted:
            command(Path(folder), name, *commands[name])
    if "ridge" in parts:
        ridge()


if __name__ == "__main__":
    main(sys.argv[1:] or ["ridge", "validation", "folds"])
