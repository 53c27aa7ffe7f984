"""Speed and accuracy of preprocessing, beside niimath and PyHySCO if they are on PATH.

Run on Linux: OMP_NUM_THREADS=1 python benchmarks/preprocess.py [VOLUMES]
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from measure import STRIATE, command
from nibabel.testing import data_path
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.moving_heads import centred, error_mm, pose, save, scan, wander

RUN = "sub-01_task-a_bold"
NOISE = 10.0
SHAPE, AFFINE = (80, 80, 48), centred((80, 80, 48), (2, 2, 2))


def measured(*arguments):
    """A child's peak memory starts at its parent's, so commands are started from a small process."""
    return LAUNCHER.apply(command, arguments)


def formula_head():
    return AFFINE, lambda motion: scan(motion, SHAPE, AFFINE)


def real_head():
    """nibabel's EPI, moved by a quintic spline."""
    values = nib.load(data_path / "example4d.nii.gz").get_fdata()[..., 0]
    affine, spline = centred(values.shape, (2, 2, 2.2)), ndimage.spline_filter(values, 5, mode="mirror")

    def moved(motion):
        back = np.linalg.inv(pose(motion) @ affine) @ affine
        return ndimage.affine_transform(spline, back, order=5, mode="mirror", prefilter=False)

    return affine, moved


def niimath_pose(roll, pitch, yaw, up, left, back):
    """niimath lists the correction, in degrees and mm."""
    turns = [pose([0, 0, 0, *np.radians(angles)]) for angles in ([0, -yaw, 0], [-pitch, 0, 0], [0, 0, roll])]
    return np.linalg.inv(pose([-left, -back, up, 0, 0, 0]) @ turns[0] @ turns[1] @ turns[2])


def misfit(path, truth):
    """RMS difference within the brain, away from the slices that can leave the view."""
    brain = truth > 0.3 * np.percentile(truth, 99)
    brain[:, :, :4] = brain[:, :, -4:] = False
    values = nib.load(path).get_fdata(dtype=np.float32).reshape(*truth.shape, -1)
    return round(float(np.sqrt(((values[brain].T - truth[brain]) ** 2).mean())), 2)


def result(root, ending):
    return next((root / "derivatives").rglob(f"*{ending}"))


def motion(root, head, n_volumes):
    affine, moved = head()
    planted = wander(40, np.random.default_rng(0))[np.arange(n_volumes) * 40 // n_volumes]
    made = {tuple(own): None for own in planted}
    made = {own: moved(own).astype(np.float32) for own in made}
    raw = save(root, RUN, [made[tuple(own)] for own in planted], affine, NOISE)
    truth, poses = made[(0,) * 6], [pose(own) for own in planted]

    def report(name, cost, found, image):
        errors = error_mm(found, poses)
        accuracy = {"mean_mm": errors.mean(), "max_mm": errors.max(), "misfit": misfit(image, truth)}
        print(
            f"{head.__name__} {truth.shape} x {n_volumes}, {name}:",
            cost,
            pd.Series(accuracy).round(4).to_dict(),
        )

    cost = measured(STRIATE, "preprocess", root)
    table = pd.read_csv(result(root, ".tsv"), sep="\t").to_numpy()[:, :6]
    report("striate", cost, [pose(own) for own in table], result(root, "preproc_bold.nii.gz"))
    for name, ending in (
        {"gzip level 1": ".nii.gz", "no compression": ".nii"}.items() if shutil.which("niimath") else ()
    ):
        image, listed = root / f"peer{ending}", root / "peer.1D"
        cost = measured("niimath", raw, "-moco", "-1Dfile", listed, "-gz", int(ending != ".nii"), image)
        report(f"niimath, {name}", cost, [niimath_pose(*own) for own in np.loadtxt(listed)], image)


def distortion(root, since, noise):
    """`since` is the head's motion between the run and the reversed image."""
    stated, truth = {"TotalReadoutTime": 0.06}, scan(shape=SHAPE, affine=AFFINE)
    forward, reverse = scan((0,) * 6, SHAPE, AFFINE, "j", 0.06), scan(since, SHAPE, AFFINE, "j-", 0.06)
    save(root, RUN, [forward] * 2, AFFINE, noise, PhaseEncodingDirection="j", **stated)
    stated["IntendedFor"] = f"func/{RUN}.nii.gz"
    pair = [
        save(root, f"sub-01_dir-{name}_epi", [values], AFFINE, noise, PhaseEncodingDirection=way, **stated)
        for name, values, way in (("PA", forward, "j"), ("AP", reverse, "j-"))
    ]
    label = f"distortion, head {'moved' if any(since) else 'still'}, noise {noise},"
    print(label, "uncorrected: misfit", misfit(pair[0], truth))
    cost = measured(STRIATE, "preprocess", root)
    print(label, "striate:", cost, "misfit", misfit(result(root, "preproc_bold.nii.gz"), truth))
    if shutil.which("pyhysco"):
        for number, path in enumerate(pair):
            nib.save(nib.squeeze_image(nib.load(path)), root / f"{number}.nii.gz")
        cost = measured("pyhysco", root / "0.nii.gz", root / "1.nii.gz", 2, "--output_dir", f"{root}/peer")
        # It rescales intensities, and so is given the best straight line back.
        values = nib.load(next(root.glob("peer*im1Corrected*"))).get_fdata()
        restored = np.polyval(np.polyfit(values.ravel(), truth.ravel(), 1), values)
        print(label, "PyHySCO:", cost, "misfit", misfit(save(root, "sub-02_epi", [restored], noise=0), truth))


if __name__ == "__main__":
    os.environ["NIIMATH_GZ_LEVEL"] = "1"
    LAUNCHER = multiprocessing.get_context("spawn").Pool(1)
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "warm"), RUN, [scan()] * 2)
        measured(STRIATE, "preprocess", Path(folder, "warm"))  # compiles the kernels
        shutil.rmtree(Path(folder, "warm", "derivatives"))
        print("start-up:", measured(STRIATE, "preprocess", Path(folder, "warm")))
        for head in (real_head, formula_head):
            motion(Path(folder, head.__name__), head, int(sys.argv[1]) if sys.argv[1:] else 300)
        distortion(Path(folder, "still"), (0,) * 6, NOISE)
        distortion(Path(folder, "clean"), (0,) * 6, 0)
        distortion(Path(folder, "moved"), (1, 0, -1, 0.02, -0.02, 0.02), NOISE)
