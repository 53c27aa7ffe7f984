"""Fit pRFs with prfpy or pyprf, and time it. Run it with a Python that has the peer; it needs no striate.

    PYTHON benchmarks/prf_peers.py prfpy|pyprf IN.npz OUT.npz

IN holds `bold` (volumes x units, percent signal change), `apertures` (volumes x rows x columns in 0..1,
square, row 0 at the top), `extent_deg` (the length of a side) and `tr_s`. prfpy models no drift.

OUT holds `x_deg`, `y_deg` (right and up positive), `sigma_deg` and `r2` for each unit; `cpu_s`, which counts
child processes but not imports; and `setup_cpu_s`, the part of it that went into the grid's models.
Set OMP_NUM_THREADS=1, or idle threads count against the peer.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np

PRFPY_PX = 50
"""The size of the apertures in prfpy's example. Its time grows with their area."""
PYPRF_EXAMPLE = {
    **dict.fromkeys(["varNumX", "varNumY", "varNumPrfSizes"], 40),
    # With the example's 200 pixels, the models alone take over 6 CPU minutes.
    **dict.fromkeys(["varVslSpcSzeX", "varVslSpcSzeY"], 80),
    **dict.fromkeys(["lgcLinTrnd", "lgcCrteMdl"], True),
    "varPrfStdMin": 0.2,
    "varPrfStdMax": 7.0,
    "varSdSmthTmp": 2.5,
    "strVersion": "cython",
    "lgcHdf5": False,
}
"""The values in pyprf's example settings, which it does not install."""


class Meter:
    """Adds up the CPU time of this process and its finished children over the calls that it wraps."""

    def __init__(self):
        self.cpu_s = 0.0

    def wrap(self, function):
        def timed(*arguments, **options):
            before_s = sum(os.times()[:4])
            result = function(*arguments, **options)
            self.cpu_s += sum(os.times()[:4]) - before_s
            return result

        return timed


def shrink(apertures, size_px):
    """By averaging over area."""
    n_px = apertures.shape[1]
    weights = np.eye(n_px).repeat(size_px, axis=0).reshape(size_px, n_px, n_px).mean(axis=1)
    return weights @ apertures @ weights.T


def with_prfpy(bold, apertures, extent_deg, tr_s, total, setup):
    """A 10 x 10 x 10 grid as in its example, then a bounded search; both fit the HRF's derivative."""
    from prfpy.fit import Iso2DGaussianFitter
    from prfpy.model import Iso2DGaussianModel
    from prfpy.stimulus import PRFStimulus2D

    n_px, radius_deg = min(apertures.shape[1], PRFPY_PX), extent_deg / 2
    # Sampled at the TR, nilearn's HRF begins a volume late. Making that up with the derivative would narrow
    # the HRF and so widen every field, so the apertures come a volume early instead.
    apertures = np.concatenate([apertures[1:], apertures[-1:]])
    design = np.ascontiguousarray(shrink(apertures, n_px).transpose(1, 2, 0))
    # prfpy puts the centres of the outermost pixels on the screen's edges.
    side_cm = 2 * np.tan(np.radians(radius_deg * (n_px - 1) / n_px))
    stimulus = PRFStimulus2D(screen_size_cm=side_cm, screen_distance_cm=1, design_matrix=design, TR=tr_s)
    # Unless fields are normalized, gain trades against size and the search stops short.
    model = Iso2DGaussianModel(stimulus, normalize_hrf=True, normalize_RFs=True)
    model.create_grid_predictions = setup.wrap(model.create_grid_predictions)
    fitter = Iso2DGaussianFitter(bold.T, model, n_jobs=1)
    total.wrap(fitter.grid_fit)(
        ecc_grid=np.linspace(0, radius_deg, 10),
        polar_grid=np.linspace(-np.pi, np.pi, 10, endpoint=False),
        size_grid=np.geomspace(0.3, radius_deg / 2, 10),
        grid_bounds=[(0, 1000)],
        hrf_1_grid=np.linspace(-2, 2, 5),
        hrf_2_grid=np.zeros(1),
    )
    reach = (-1.5 * radius_deg, 1.5 * radius_deg)
    # x, y, size, gain, baseline, and the weights of the HRF's two derivatives
    bounds = [reach, reach, (0.1, radius_deg), (0, 1000), (-100, 100), (-5, 5), (0, 0)]
    # The example's tolerance, but L-BFGS-B: its trust-constr takes ten times as long. The fields are in
    # single precision, in which SciPy's default step for gradients is lost.
    total.wrap(fitter.iterative_fit)(rsq_threshold=0.05, bounds=bounds, tol=1e-4, options={"eps": 1e-4})
    searched = fitter.rsq_mask[:, None]
    return np.where(searched, fitter.iterative_search_params, fitter.gridsearch_params)[:, [0, 1, 2, -1]].T


def pyprf_inputs(folder, bold, apertures):
    """Write binary frames, and the units as an image with its mask."""
    import nibabel as nib
    from PIL import Image

    for number, frame in enumerate(apertures, 1):
        Image.fromarray(np.uint8(255) * (frame >= 0.5)).save(folder / f"frame_{number:03d}.png")
    n_volumes, n_units = bold.shape
    side = int(np.ceil(n_units**0.5))  # one row of them could exceed NIfTI's longest axis
    series = np.zeros((side**2, n_volumes), np.float32)
    series[:n_units] = 100 + bold.T
    mask = (np.arange(side**2) < n_units).astype(np.int16)
    nib.save(nib.Nifti1Image(series.reshape(side, side, 1, -1), np.eye(4)), folder / "bold.nii")
    nib.save(nib.Nifti1Image(mask.reshape(side, side, 1), np.eye(4)), folder / "mask.nii")


def with_pyprf(bold, apertures, extent_deg, tr_s, total, setup):
    """Its own example settings (a 40 x 40 x 40 grid, Cython), in one process and with no spatial smoothing.

    Its HRF is fixed, with an earlier and deeper undershoot than SPM's, and its R2 is that of the series
    after smoothing over time.
    """
    import nibabel as nib
    from pyprf.analysis import pyprf_main

    # Forked workers are this process's children, so their time is counted, and they import nothing again.
    multiprocessing.set_start_method("fork")
    pyprf_main.model_creation = setup.wrap(pyprf_main.model_creation)
    pyprf_main.pre_pro_models = setup.wrap(pyprf_main.pre_pro_models)
    with tempfile.TemporaryDirectory() as name:
        pyprf_inputs(folder := Path(name), bold, apertures)
        settings = PYPRF_EXAMPLE | {
            **dict.fromkeys(["varExtXmin", "varExtYmin"], -extent_deg / 2),
            **dict.fromkeys(["varExtXmax", "varExtYmax"], extent_deg / 2),
            "varTr": tr_s,
            "varSdSmthSpt": 0.0,
            "varVoxRes": 1.0,
            "varPar": 1,
            "varStrtIdx": 1,
            "varZfill": 3,
            "lstPathNiiFunc": [str(folder / "bold.nii")],
            "lstPathPng": [str(folder / "frame_")],
            "strPathNiiMask": str(folder / "mask.nii"),
            "strPathMdl": str(folder / "models"),
            "strPathOut": str(folder / "fit"),
        }
        (folder / "config.csv").write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))
        with contextlib.redirect_stdout(io.StringIO()):
            total.wrap(pyprf_main.pyprf)(str(folder / "config.csv"))
        return [
            nib.load(folder / f"fit_{quantity}.nii.gz").get_fdata().ravel()[: bold.shape[1]]
            for quantity in ("x_pos", "y_pos", "SD", "R2")
        ]


def main():
    peers = {"prfpy": with_prfpy, "pyprf": with_pyprf}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("source", metavar="IN.npz")
    parser.add_argument("target", metavar="OUT.npz")
    arguments = parser.parse_args()
    with np.load(arguments.source) as data:
        problem = data["bold"], data["apertures"], float(data["extent_deg"]), float(data["tr_s"])
    total, setup = Meter(), Meter()
    fit = peers[arguments.peer](*problem, total, setup)
    results = dict(zip(("x_deg", "y_deg", "sigma_deg", "r2"), fit, strict=True))
    np.savez(arguments.target, **results, cpu_s=total.cpu_s, setup_cpu_s=setup.cpu_s)


if __name__ == "__main__":
    main()
