"""A miniature BIDS dataset with known betas, made without any of striate's code."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from scipy.stats import gamma

SHAPE = (6, 5, 4)
AFFINE = np.diag([3.0, 3.0, 3.0, 1.0])
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
MODELS = (
    BrainModelAxis.from_surface(np.arange(10, 60), 70, "CortexLeft")
    + BrainModelAxis.from_surface(np.arange(50), 70, "CortexRight")
    + BrainModelAxis.from_mask(np.indices(SHAPE)[0] == 1, "ThalamusLeft", AFFINE)
)
"""120 CIFTI rows, as many as `SHAPE` has voxels."""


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


def save_gifti(path, rows, **meta):
    arrays = [nib.gifti.GiftiDataArray(np.asarray(row, np.float32)) for row in rows]
    nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(meta)).to_filename(path)
    return path


def save_cifti(path, rows, axis=None, models=MODELS):
    axes = (SeriesAxis(0, 2.0, len(rows)) if axis is None else axis, models)
    nib.Cifti2Image(np.asarray(rows, np.float32), axes).to_filename(path)
    return path


def save_confounds(path, **columns):
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False, na_rep="n/a")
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


def make_fmriprep(data, *versions):
    """`data`'s own values under fMRIPrep's names, for versions like `space-T1w` or `space-fsLR_den-91k`."""
    made = Dataset(data.root / "derivatives" / "fmriprep", data.truth)
    made.file(1, "").parent.mkdir(parents=True)
    description = {"DatasetType": "derivative", "GeneratedBy": [{"Name": "fMRIPrep", "Version": "25.1.0"}]}
    (made.root / "dataset_description.json").write_text(json.dumps(description))
    sidecar = json.loads((data.root / "task-see_bold.json").read_text())
    sidecar["SliceTimingCorrected"] = "StartTime" in sidecar
    for run in range(1, len(data.truth) // 12 + 1):
        rows = data.values(run).reshape(np.prod(SHAPE), -1).T
        for version in versions:
            if "fsaverage" in version:
                stems = [f"hemi-{side}_{version}" for side in "LR"]
                for stem, half in zip(stems, np.split(rows, [70], axis=1), strict=True):
                    save_gifti(made.file(run, f"{stem}_bold.func.gii"), half)
            elif "fsLR" in version:
                stems = [version]
                save_cifti(made.file(run, f"{version}_bold.dtseries.nii"), rows)
            else:
                stems = [version if "desc" in version else f"{version}_desc-preproc"]
                shutil.copy(data.file(run, "bold.nii.gz"), made.file(run, f"{stems[0]}_bold.nii.gz"))
            for stem in stems:
                made.file(run, f"{stem}_bold.json").write_text(json.dumps(sidecar))
    return made
