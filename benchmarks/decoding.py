"""Leave-one-run-out decoding with 1,000 permutations, beside a scikit-learn loop.

scikit-learn's time is measured on a few labellings and scaled to 1,001.

python benchmarks/decoding.py [TRIALSxUNITSxCLASSESxRUNS ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import measure
import numpy as np

SIZES = ["72x150x3x4", "96x530x8x12", "240x1500x3x4", "72x100000x3x4"]
_BUDGET_S = 5


def make_betas(path, n_trials, n_units, n_classes, n_runs):
    rng, labels = np.random.default_rng(n_units), np.arange(n_trials) % n_classes
    betas = rng.standard_normal((n_trials, n_units), np.float32)
    betas += (
        0.5 * rng.standard_normal((n_trials, 4), np.float32) @ rng.standard_normal((4, n_units), np.float32)
    )
    betas += (2.5 / (n_units * n_trials) ** 0.25 * rng.normal(size=(n_classes, n_units))).astype("f4")[labels]
    with h5py.File(path, "w") as file:
        file.update(betas=betas, trial_type=labels, run=np.arange(n_trials) * n_runs // n_trials)


def with_scikit_learn(path, classifier):
    """Its accuracy, and its seconds for 1,001 labellings. Scaling and kernels are made once, to be fair."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    with h5py.File(path) as file:
        betas, labels, runs = (file[name][:] for name in ("betas", "trial_type", "run"))
    if classifier == "lda" and betas.shape[1] > 10_000:
        return "its covariance matrix does not fit in memory"
    model = SVC(kernel="precomputed") if classifier == "svm" else LinearDiscriminantAnalysis("lsqr", "auto")
    start, folds = time.perf_counter(), []
    for run in np.unique(runs):
        betas[runs == run] -= betas[runs == run].mean(axis=0)
    for run in np.unique(runs):
        scaled = StandardScaler().fit(betas[runs != run]).transform(betas).astype(float)
        folds.append((runs == run, scaled @ scaled[runs != run].T if classifier == "svm" else scaled))
    prepared, rng, scores = time.perf_counter(), np.random.default_rng(0), []
    while len(scores) < 2 or time.perf_counter() < prepared + _BUDGET_S:
        scores.append(
            np.mean([model.fit(x[~test], labels[~test]).score(x[test], labels[test]) for test, x in folds])
        )
        labels = labels[np.lexsort((rng.random(len(runs)), runs))]
    wall_s = prepared - start + (time.perf_counter() - prepared) * 1001 / len(scores)
    return {"wall_s": round(wall_s, 1), "accuracy": round(float(scores[0]), 3)}


def main(sizes):
    with tempfile.TemporaryDirectory() as folder:
        cases = [(size, Path(folder, f"{size}.h5"), name) for size in sizes for name in ("lda", "svm")]
        for size in sizes:
            make_betas(Path(folder, f"{size}.h5"), *map(int, size.split("x")))
        for size, path, name in cases:
            used = measure.command(measure.STRIATE, "decode", path, "--classifier", name, "--out", folder)
            print(size, name, "command      ", used, flush=True)
        from striate.analysis.decode import decode

        decode(cases[0][1], folder, classifier="svm", permutations=0)  # loads the libraries
        for size, path, name in cases:
            report, used = measure.call(decode, path, folder, classifier=name)
            print(size, name, "Python       ", used | {"accuracy": round(report.accuracy, 3)})
            print(size, name, "scikit-learn ", with_scikit_learn(path, name), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
