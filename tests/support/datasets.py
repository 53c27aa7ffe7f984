"""A miniature BIDS dataset with known betas, made without any of striate's code."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.stats import gamma

SHAPE = (6, 5, 4)
AFFINE = np.diag([3.0, 3.0, 3.0, 1.0])


def responses(onset_s, duration_s, times_s):
    """Boxcars convolved numerically with the double gamma: (times, trials)."""
    lags_s = np.arange(0.005, 32, 0.01)
    kernel = gamma.pdf(lags_s, 6) - gamma.pdf(lags_s, 16) / 6
    columns = []
    for onset, duration in zip(onset_s, duration_s, strict=True):
        since_s = times_s[:, None] - lags_s - onset
        columns.append(((since_s >= 0) & (since_s < duration)) @ kernel / kernel.sum())
    return np.column_stack(columns)


def save_image(path, values, tr_s=None, affine=AFFINE):
    image = nib.Nifti1Image(values, affine)
    if tr_s:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = tr_s
    image.to_filename(path)
    return path


@dataclass
class Dataset:
    root: Path
    truth: np.ndarray
    """(trials, voxels in C order), in percent."""

    def file(self, run, suffix):
        return self.root / "sub-01" / "func" / f"sub-01_task-see_run-{run:02d}_{suffix}"

    def values(self, run):
        return np.asarray(nib.load(self.file(run, "bold.nii.gz")).dataobj)

    def replace(self, run, values, tr_s=2.0, **options):
        save_image(self.file(run, "bold.nii.gz"), values, tr_s, **options)


def make_dataset(root, *, n_runs=3, noise_psc=0.3, lag_s=0.0, start_s=0.0, seed=0):
    """Runs of 130 volumes of 2 s, each with twelve 6 s trials of `cat`, `dog` and `owl`, off the TR grid."""
    rng, names = np.random.default_rng(seed), np.array(["cat", "dog", "owl"])
    data, truth = Dataset(root, np.empty(0)), []
    data.file(1, "").parent.mkdir(parents=True)
    sidecar = {"RepetitionTime": 2.0} | ({"StartTime": start_s} if start_s else {})
    (root / "task-see_bold.json").write_text(json.dumps(sidecar))
    patterns = 1 + 0.5 * rng.normal(size=(3, np.prod(SHAPE)))
    for run in range(1, n_runs + 1):
        labels = rng.permutation(np.arange(12) % 3)
        onset_s, duration_s = (12 + 19 * np.arange(12) + rng.uniform(-3, 3, 12)).round(2), np.full(12, 6.0)
        events = pd.DataFrame({"onset": onset_s, "duration": duration_s, "trial_type": names[labels]})
        events.to_csv(data.file(run, "events.tsv"), sep="\t", index=False)
        truth.append(patterns[labels])
        change = responses(onset_s + lag_s, duration_s, start_s + 2.0 * np.arange(130)) @ truth[-1]
        change += noise_psc * rng.normal(size=change.shape) + np.linspace(-1, 1, 130)[:, None]
        values = 800 * (1 + (change - change.mean(axis=0)) / 100)
        data.replace(run, values.T.reshape(*SHAPE, -1).astype(np.float32))
    data.truth = np.vstack(truth)
    return data
