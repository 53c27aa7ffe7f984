import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from skimage.transform import resize

from striate.analysis.brain import brain_voxels
from striate.analysis.jobs import open_jobs
from striate.analysis.options import InputOptions
from striate.analysis.prf.inputs import from_files, from_job
from striate.analysis.prf.prf import fit_prf, fit_study_prf
from striate.analysis.simulate import simulate
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from support import receptive_fields as rf
from support.studies import make_study

SQUARE = (rf.EXTENT_DEG, rf.EXTENT_DEG)
SHAPE = (10, 5, 2)


def save_volume(path, series, shape=SHAPE, tr_s=1.0):
    image = nib.Nifti1Image(series.T.reshape(*shape, -1).astype("f4"), np.diag([2.0, 2, 2, 1]))
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = tr_s
    nib.save(image, path)
    return path


@pytest.fixture(scope="module")
def planted():
    """Fields, the first 50 of which lie on the right, and two runs' apertures and series."""
    rng = np.random.default_rng(0)
    fields, apertures = rf.plant(rng, 100), [rf.bars(rng, 50) for _ in range(2)]
    fields["x_deg"] = np.repeat([1, -1], 50) * (1 + 0.8 * fields.x_deg.abs())
    return (
        fields,
        apertures,
        [500 + 20 * rf.signal(fields, own) + rf.noise(rng, (240, 100)) for own in apertures],
    )


@pytest.fixture
def files(planted, tmp_path):
    for run, own in enumerate(planted[1]):
        np.save(tmp_path / f"bars{run}.npy", own)
    images = [save_volume(tmp_path / f"run{run}.nii", own) for run, own in enumerate(planted[2])]
    return images, sorted(tmp_path.glob("*.npy"))


def test_real_v1_is_fitted_better_than_by_its_shipped_fields(shared_data, tmp_path):
    data = np.load(shared_data / "prf-szinte2024" / "prf.npz")
    np.save(tmp_path / "bars.npy", data["apertures"])
    image = save_volume(tmp_path / "v1.nii", data["bold"], (2365, 1, 1))
    result = fit_prf(image, tmp_path / "bars.npy", (17.82, 9.99), tmp_path, tr_s=float(data["tr"]))
    table, good = result.table, data["ref_r2"] > 0.5
    assert table.r2[good].median() >= 0.7
    assert np.median(np.hypot(table.x_deg - data["ref_x"], table.y_deg - data["ref_y"])[good]) < 0.3
    assert "TR of 1 s; 1.317" in result.section.warnings[0]


def test_the_command_writes_the_masks_rows_and_maps(planted, files, tmp_path):
    inside = np.random.default_rng(1).random(SHAPE) < 0.8
    nib.save(nib.Nifti1Image(inside.astype("u1"), np.diag([2.0, 2, 2, 1])), tmp_path / "mask.nii")
    options = ["--apertures", *files[1], "--extent-deg", "20", "20", "--mask", "mask.nii", "--out", "out"]
    command = [sys.executable, "-m", "striate.cli", "prf", *files[0], *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stdout
    table, truth = pd.read_csv(tmp_path / "out" / "prf.tsv", sep="\t"), planted[0][inside.ravel()]
    assert max(rf.errors(table, truth)) < 0.1
    angle = nib.load(tmp_path / "out" / "prf_desc-angle_map.nii.gz").get_fdata()
    assert np.median(np.abs(angle[inside] - np.degrees(np.arctan2(truth.y_deg, truth.x_deg)))) < 2
    assert not angle[~inside].any()
    assert json.loads((tmp_path / "out" / "prf.json").read_text())["format_version"] == 1


def test_gifti_hemispheres_pair_by_name_and_a_mirrored_stimulus_is_noticed(planted, files, tmp_path):
    paths = []
    for side, run in ("L0", "L1", "R1", "R0"):
        own = planted[2][int(run)][:, :50] if side == "L" else planted[2][int(run)][:, 50:]
        paths.append(tmp_path / f"run-{run}_hemi-{side}_bold.func.gii")
        nib.save(
            nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.astype("f4")) for row in own]), paths[-1]
        )
    for path in files[1]:
        np.save(path, np.load(path)[:, :, ::-1])
    result = fit_prf(paths, files[1], SQUARE, tmp_path / "out", tr_s=1.0)
    assert max(rf.errors(result.table.assign(x_deg=-result.table.x_deg), planted[0])) < 0.1
    assert "mirrored" in result.section.warnings[0]
    right = nib.load(tmp_path / "out" / "prf_desc-eccentricity_map_hemi-R.func.gii").darrays[0].data
    assert right == pytest.approx(result.table.eccentricity_deg[50:].to_numpy(), abs=1e-3)


def test_an_image_with_no_baseline_is_not_masked_by_its_brightness(planted, files):
    blank = np.flatnonzero(planted[1][0].any(axis=(1, 2)))[0]
    np.save(files[1][0], apertures := planted[1][0][blank:])
    save_volume(files[0][0], rf.signal(planted[0], apertures))
    recordings = from_files(files[0][:1], files[1][:1], SQUARE, None, InputOptions()).recordings
    assert len(brain_voxels(recordings, None)) == 100


def test_files_that_disagree_are_refused_before_anything_is_written(files, tmp_path):
    images, apertures = files
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    other = save_volume(tmp_path / "other.nii", np.ones((240, 100)), (5, 10, 2))
    images[1].with_suffix(".json").write_text('{"RepetitionTime": 2.0}')
    for bold, own, options, message in [
        (images, apertures * 2, {}, "4 aperture files for 2 runs"),
        (images[0], tmp_path / "objects.npy", {}, "not a NumPy"),
        ([images[0], other], apertures, {}, "shape"),
        ([images[0]] * 2, apertures, {}, "same values"),
        (images, apertures, {"tr_s": 1.0}, "sidecar.*says 2 s"),
        (images[0], apertures[0], {"tr_s": 1000}, "in seconds"),
        (images[0], apertures[0], {"modle": "gaussian"}, "Did you mean 'model'"),
    ]:
        with pytest.raises(StriateError, match=message):
            fit_prf(bold, own, SQUARE, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_planted_fields_come_back_through_the_logs_of_a_mirrored_rig(tmp_path):
    study = make_study(tmp_path / "study", {"screen": {"mirror": "left-right"}, "emulation": {"gaze_hz": 0}})
    for _ in range(2):
        run_protocol("retinotopy", study.root, "01", emulate=True, headless=True, tell=len)
    simulate(study.root, noise_psc=0.5)
    (result,) = fit_study_prf(study.root, tmp_path / "out")
    truth = pd.read_csv(study.derivatives / "simulation" / "sub-01" / "sub-01_truth.tsv", sep="\t")
    truth = truth[
        (np.hypot(truth.x_deg, truth.y_deg) < 8) & (truth[["x_deg", "y_deg"]].abs() > 0.7).all(axis=1)
    ]
    found = truth[list("ijk")].merge(result.table)
    assert rf.errors(found, truth)[0] < 0.3
    signs = [np.sign(own[["x_deg", "y_deg"]].to_numpy()) for own in (found, truth)]
    assert (signs[0] == signs[1]).all(axis=1).mean() > 0.98
    assert np.corrcoef(found.delay_s, truth.peak_s)[0, 1] > 0.9
    assert result.section.warnings == []
    assert "(simulated)" in result.section.headline
    # Other tests hold the stored apertures against the pixels of a real, mirrored window.
    (job,) = open_jobs(study.root, "retinotopy", (), None, InputOptions(), len)
    stimulus, stored = from_job(job).stimulus, np.load(study.attempts()[0].folder / "apertures.npy")
    used = stimulus.shares[0] @ resize(stimulus.frames, (96, 101, 101), order=0).reshape(96, -1)
    assert np.corrcoef(used.ravel(), stored.ravel())[0, 1] > 0.98
