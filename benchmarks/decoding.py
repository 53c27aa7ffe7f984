"""Decoding beside scikit-learn and nilearn, in CPU seconds.

  curves       A permuted subset curve. scikit-learn fits every size on a few subsets and labellings, and its
               time is scaled up; the predictions of those fits are compared.
  searchlight  nilearn decodes some of the spheres, and its time is scaled up likewise.
  whole        All units with 1,000 permutations, from the command and from Python; or name sizes, as
               TRIALSxUNITSxCLASSESxRUNS.

OPENBLAS_NUM_THREADS=1 python benchmarks/decoding.py [curves] [searchlight] [whole]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import h5py
import measure
import nibabel as nib
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from striate.analysis.betas import read_betas
from striate.analysis.classifying.curves import draw_subsets, subset_curve
from striate.analysis.classifying.folds import Method, make_folds
from striate.analysis.classifying.labelled import label_sets
from striate.analysis.classifying.spheres import decode_spheres
from striate.analysis.classifying.tally import as_codes, winners
from striate.analysis.decode import decode
from striate.protocols.analyses.decoding import CurveSettings

SIZES = ["72x150x3x4", "96x530x8x12", "240x1500x3x4", "720x1500x3x4", "72x100000x3x4"]
SETTINGS = CurveSettings(shrinkage=0.3)
_BUDGET_S = 2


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
    with h5py.File(path) as file:
        betas, labels, runs = (file[name][:] for name in ("betas", "trial_type", "run"))
    if classifier == "lda" and betas.shape[1] > 10_000:
        return "its covariance matrix does not fit in memory"
    model = SVC(kernel="precomputed") if classifier == "svm" else LinearDiscriminantAnalysis("lsqr", "auto")
    start, folds = time.process_time(), []
    for run in np.unique(runs):
        betas[runs == run] -= betas[runs == run].mean(axis=0)
    for run in np.unique(runs):
        scaled = StandardScaler().fit(betas[runs != run]).transform(betas).astype(float)
        folds.append((runs == run, scaled @ scaled[runs != run].T if classifier == "svm" else scaled))
    prepared, rng, scores = time.process_time(), np.random.default_rng(0), []
    while not scores or time.process_time() < prepared + _BUDGET_S:
        scores.append(
            np.mean([model.fit(x[~test], labels[~test]).score(x[test], labels[test]) for test, x in folds])
        )
        labels = labels[np.lexsort((rng.random(len(runs)), runs))]
    cpu_s = prepared - start + (time.process_time() - prepared) * 1001 / len(scores)
    return {"cpu_s": round(cpu_s, 1), "accuracy": round(float(scores[0]), 3)}


def peer(classifier):
    return (
        SVC(kernel="linear")
        if classifier == "svm"
        else LinearDiscriminantAnalysis("lsqr", SETTINGS.shrinkage)
    )


def loop_and_agreement(data, classifier, n_subsets=3, n_labellings=6):
    """scikit-learn's seconds for a fit and test of patterns already scaled, and which answers agree."""
    method, seconds, same = Method(classifier, SETTINGS), [], []
    for size in SETTINGS.sizes:
        subsets = draw_subsets(len(data.units), size, n_subsets, 0)
        for fold in make_folds(data, [data]):
            n, labellings = len(fold.rows[0]), as_codes(data.labellings[:n_labellings, fold.rows[0]])
            model = fold.classifiers(subsets, method)
            ours = winners(model.decide(labellings, 3), 3, model.pairwise)
            for patterns, answers in zip(fold.scaled(subsets, method), ours, strict=True):
                patterns = patterns / np.sqrt(np.mean(patterns[:n] ** 2))
                for labels, own in zip(labellings, answers, strict=True):
                    start = time.process_time()
                    theirs = peer(classifier).fit(patterns[:n], labels).predict(patterns[n:])
                    seconds.append(time.process_time() - start)
                    same.append(theirs == own)
    return np.mean(seconds), np.concatenate(same)


def curves(folder):
    for n_trials in (72, 240):
        make_betas(path := folder / "curve.h5", n_trials, 150, 3, 4)
        (permuted,) = label_sets(read_betas(path), [()], 100)
        for name in ("lda", "svm"):
            fit_s, same = loop_and_agreement(permuted, name)  # this also loads the compiled code
            data = permuted.permuted(20 if (name, n_trials) == ("svm", 240) else 100)
            _, used = measure.call(subset_curve, data, data, name, SETTINGS)
            loop_s = fit_s * len(SETTINGS.sizes) * SETTINGS.n_subsets * 4 * len(data.labellings)
            print(
                f"curve, {n_trials} trials, {name}, {len(data.labellings) - 1} permutations: {used}; "
                f"scikit-learn {loop_s:.0f} s, {loop_s / used['cpu_s']:.0f} times as long; {same.mean():.3%} "
                f"of {len(same):,} predictions are the same",
                flush=True,
            )


def searchlight(folder, shape=(16, 16, 16), voxel_mm=2.5, radius_mm=6, n_centres=200):
    from nilearn.decoding import SearchLight

    make_betas(path := folder / "volume.h5", 72, n := int(np.prod(shape)), 3, 4)
    betas, affine = read_betas(path), np.diag([voxel_mm] * 3 + [1])
    places_mm, centres = (
        np.argwhere(np.ones(shape)) * voxel_mm,
        np.random.default_rng(0).permutation(n) < n_centres,
    )
    (permuted,) = label_sets(betas, [()], 1000, centre_runs=False)
    mask, some, image = (
        nib.Nifti1Image(values.astype("f4"), affine)
        for values in (np.ones(shape), centres.reshape(shape), betas.betas.T.reshape(*shape, -1))
    )
    for name in ("lda", "svm"):
        method, data = Method(name, SETTINGS), permuted.permuted(0)
        decode_spheres(data, data, places_mm[:50], radius_mm, method)  # loads the compiled code
        found, used = measure.call(decode_spheres, data, data, places_mm, radius_mm, method)
        print(f"searchlight, {n:,} spheres of up to {found.n_units.max()} voxels, {name}: {used}")
        peers = {"the same classifier": make_pipeline(StandardScaler(), peer(name)), "no scaling": peer(name)}
        for label, estimator in (peers | ({"its default": "svc"} if name == "svm" else {})).items():
            model = SearchLight(mask, some, radius_mm, estimator, cv=LeaveOneGroupOut())
            with warnings.catch_warnings(action="ignore"):
                _, theirs = measure.call(model.fit, image, betas.trial_type, groups=betas.run)
            total_s, scores = theirs["cpu_s"] * n / n_centres, model.scores_.ravel()[centres]
            print(
                f"  nilearn with {label}: {total_s:.0f} s, {total_s / used['cpu_s']:.0f} times as long; "
                f"{np.isclose(scores, found.accuracy[centres]).mean():.1%} of spheres score the same",
                flush=True,
            )
    _, used = measure.call(
        decode_spheres, permuted, permuted, places_mm[:512], radius_mm, Method("lda", SETTINGS)
    )
    print(f"searchlight, 512 spheres, lda, 1,000 permutations: {used}", flush=True)


def whole(folder, sizes):
    for size in sizes:
        make_betas(path := folder / f"{size}.h5", *map(int, size.split("x")))
        for name in ("lda", "svm"):
            used = measure.command(measure.STRIATE, "decode", path, "--classifier", name, "--out", folder)
            print(size, name, "command      ", used, flush=True)
    # Only now, since a command's peak memory is no less than that of the process that starts it.
    for size in sizes:
        for name in ("lda", "svm"):
            decode(
                path := folder / f"{size}.h5", folder, classifier=name, permutations=9
            )  # loads the compiled code
            report, used = measure.call(decode, path, folder, classifier=name)
            print(size, name, "Python       ", used | {"accuracy": round(report.accuracy, 3)})
            print(size, name, "scikit-learn ", with_scikit_learn(path, name), flush=True)


def main(wanted):
    with tempfile.TemporaryDirectory() as folder:
        whole(Path(folder), SIZES if "whole" in wanted else [word for word in wanted if word[0].isdigit()])
        for part in (curves, searchlight):
            if part.__name__ in wanted:
                part(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:] or ["whole", "curves", "searchlight"])
