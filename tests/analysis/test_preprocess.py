"""Planted motion, slice delays and distortion are recovered; and none is found where there is none."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.testing import data_path
from scipy import ndimage

from striate.analysis.preprocessing.preprocess import preprocess
from striate.analysis.preprocessing.splines import fit_spline, resample
from support.moving_heads import SHAPE, centred, error_mm, places, pose, save, scan, tissue, wander

RUN = "sub-01_task-a_run-1_bold"
HEAD = scan()
BRAIN = HEAD > 300


def values(path):
    return nib.load(path).get_fdata()


def motion(result):
    return pd.read_csv(result.confounds, sep="\t").to_numpy()[:, :6]


def misfit(image, truth=HEAD):
    """The RMS difference within the brain. The head's brightness is about 1000, and the noise is 5."""
    return np.sqrt(((image[BRAIN].T - truth[BRAIN]) ** 2).mean())


def test_the_spline_is_scipys():
    rng = np.random.default_rng(0)
    volume, matrix = rng.random((26, 28, 30), np.float32), pose([0.3, -0.6, 0.2, 0.02, -0.03, 0.04])
    ours = resample(fit_spline(volume), matrix, volume.shape)
    # The two end their splines differently, which fades by a factor of four with each voxel.
    inner = (slice(10, -10),) * 3
    assert ours[inner] == pytest.approx(ndimage.affine_transform(volume, matrix)[inner], abs=1e-4)
    assert resample(fit_spline(volume), np.eye(4), volume.shape) == pytest.approx(volume, abs=1e-5)


def test_motion_is_recovered_and_undone(tmp_path):
    planted = wander(24, np.random.default_rng(1), 1.5)
    planted[20] += [6, -5, 2, 0.08, 0, -0.1]
    raw = save(tmp_path, RUN, [scan(own) for own in planted])
    (result,) = preprocess(tmp_path)
    assert error_mm([pose(own) for own in motion(result)], [pose(own) for own in planted]).max() < 0.06
    assert misfit(values(raw)) > 50
    assert misfit(values(result.image)) < 10
    table = pd.read_csv(result.confounds, sep="\t", keep_default_na=False)
    assert table.framewise_displacement[0] == "n/a"
    expected = np.abs(np.diff(planted, axis=0)) @ [1, 1, 1, 50, 50, 50]
    assert table.framewise_displacement[1:].astype(float).to_numpy() == pytest.approx(expected, abs=0.2)


def test_motion_is_recovered_in_a_real_image(tmp_path):
    real = nib.load(data_path / "example4d.nii.gz")
    head, affine = real.get_fdata()[30:98, 4:92, :, 0], real.affine.copy()
    affine[:3, 3] = -affine[:3, :3] @ (np.array(head.shape) - 1) / 2
    poses = [np.eye(4), pose([1, -0.7, 0.5, 0.01, 0.02, -0.015]), pose([-2, 1.5, -1, -0.03, 0.01, 0.02])]
    back = [np.linalg.inv(own @ affine) @ affine for own in poses[1:]]
    moved = [ndimage.affine_transform(head, matrix, mode="nearest") for matrix in back]
    save(tmp_path, RUN, [head] * 3 + moved, affine)
    (result,) = preprocess(tmp_path)
    assert error_mm([pose(own) for own in motion(result)[2:]], poses).max() < 0.05


def test_a_visit_on_another_grid_with_other_shading_joins_the_first(tmp_path):
    save(tmp_path, "sub-01_ses-1_task-b_bold", [HEAD] * 3)
    planted, shape = np.array([14, -18, 9, 0.15, -0.1, 0.12]), (44, 48, 34)
    affine = pose([10, -15, 5, 0.2, 0, 0]) @ centred(shape, (-3.5, 3.5, 3.5))
    shading = np.exp(places(shape, affine, planted) @ [0.003, -0.002, 0.004])
    save(tmp_path, "sub-01_ses-2_task-a_bold", [2 * shading * scan(planted, shape, affine)] * 3, affine)
    _, second = preprocess(tmp_path)
    assert nib.load(second.image).affine == pytest.approx(centred())
    assert error_mm(pose(motion(second)[0]), pose(planted)) < 0.15
    assert misfit(values(second.image) / (2 * np.exp(places() @ [0.003, -0.002, 0.004]))[..., None]) < 10


@pytest.mark.parametrize("direction", ["k", "k-", "j"])
def test_slices_are_brought_to_one_moment(tmp_path, direction):
    shape, axis = (8, 10, 6), "ijk".index(direction[0])
    n = shape[axis]
    times_s = np.argsort([*range(0, n, 2), *range(1, n, 2)]) * 2 / n

    def signal(time_s):
        return 1000 + 200 * np.sin(2 * np.pi * time_s / 9)

    delay_s = times_s[np.indices(shape)[axis]]
    listed = times_s[:: -1 if direction.endswith("-") else 1].tolist()
    volumes = [signal(2 * number + delay_s) for number in range(40)]
    save(tmp_path, RUN, volumes, noise=0, SliceTiming=listed, SliceEncodingDirection=direction, StartTime=4)
    (result,) = preprocess(tmp_path, motion=False)
    sidecar = json.loads(result.image.with_suffix("").with_suffix(".json").read_text())
    assert sidecar["SliceTimingCorrected"]
    assert sidecar["StartTime"] == pytest.approx(4 + times_s.max() / 2)
    # The images hold whole numbers; and near the ends the kernel reaches beyond the run.
    error = values(result.image) - signal(2 * np.arange(40) + sidecar["StartTime"] - 4)
    assert np.abs(error[..., 8:-8]).max() < 1.5


def test_distortion_is_undone_with_a_pair_on_another_grid_while_the_head_moves(tmp_path):
    planted = np.array([[0.0] * 6] * 3 + [[1, -1, 0.5, 0.02, 0, -0.02]])
    encoding = {"PhaseEncodingDirection": "j", "TotalReadoutTime": 0.04}
    raw = save(tmp_path, RUN, [scan(own, direction="j") for own in planted], **encoding, B0FieldSource="b0")
    shape, since = (40, 46, 26), [2, 1, -1, 0.02, 0.03, -0.02]
    affine = centred(shape, (3.6, -3.6, 3.6))
    for name, direction in {"AP": "j", "PA": "j-"}.items():
        volume = scan(since, shape, affine, direction, 0.03) ** 0.8  # a spin echo has less contrast
        encoding = {"PhaseEncodingDirection": direction, "TotalReadoutTime": 0.03}
        save(tmp_path, f"sub-01_dir-{name}_epi", [volume], affine, 1.0, **encoding, B0FieldIdentifier="b0")
    (result,) = preprocess(tmp_path)
    assert misfit(values(raw)[..., :3]) > 150
    assert misfit(values(result.image)) < 35
    assert "a pair of images with opposite phase encoding" in " ".join(result.steps)


@pytest.mark.parametrize("spin_echo", [False, True])
def test_one_reversed_image_is_paired_with_the_run(tmp_path, spin_echo):
    readout = {"EffectiveEchoSpacing": 0.04 / (SHAPE[0] - 1)}
    raw = save(tmp_path, RUN, [scan(direction="i-")] * 3, PhaseEncodingDirection="i-", **readout)
    volume, intended = (
        1.3 * scan([0, 1, -1, 0.02, -0.01, 0.02], direction="i"),
        f"bids::sub-01/func/{raw.name}",
    )
    if spin_echo:
        volume = volume**0.8 * np.exp(places() @ [0.002, 0.003, 0])
    save(tmp_path, "sub-01_dir-LR_epi", [volume], PhaseEncodingDirection="i", IntendedFor=intended, **readout)
    (result,) = preprocess(tmp_path)
    assert misfit(values(raw)) > 100
    assert misfit(values(result.image)) < (35 if spin_echo else 20)
    assert misfit(values(result.reference)[..., None]) < (35 if spin_echo else 20)
    assert result.warnings == []


def test_activation_is_not_taken_for_motion(tmp_path):
    patch = np.exp(-((places() - [0, -50, 0]) ** 2).sum(axis=-1) / (2 * 15**2))
    on, drift = np.arange(36) // 6 % 2, np.linspace(0, 1, 36)
    volumes = [scan([mm, 0, 0, 0, 0, 0]) * (1 + 0.1 * patch * now) for now, mm in zip(on, drift, strict=True)]
    save(tmp_path, RUN, volumes)
    (result,) = preprocess(tmp_path)
    # Plain least squares gives 0.12 mm.
    assert abs(np.polyfit(on, motion(result)[:, 1], 1)[0]) < 0.02


def test_a_still_slab_with_strong_activation_comes_through_untouched(simulated):
    for result in preprocess(simulated.root):
        raw = simulated.root / "sub-01" / "func" / f"{result.name}_bold.nii.gz"
        assert np.array_equal(values(result.image), values(raw))
        assert not motion(result).any()
        ours, theirs = (
            json.loads(p.with_suffix("").with_suffix(".json").read_text()) for p in (result.image, raw)
        )
        assert ours["StriateSimulation"] == theirs["StriateSimulation"]


@pytest.mark.parametrize("n_slices", [1, 4])
def test_a_thin_slab_is_aligned_in_its_plane_and_loses_nothing(tmp_path, n_slices):
    shape, planted = (*SHAPE[:2], n_slices), wander(20, np.random.default_rng(2)) * [1, 1, 0, 0, 0, 1]
    save(tmp_path, RUN, [scan(own, shape) for own in planted])
    (result,) = preprocess(tmp_path)
    assert error_mm([pose(own) for own in motion(result)], [pose(own) for own in planted]).max() < 0.15
    assert values(result.image)[scan(shape=shape) > 300].min() > 200
    assert "within the plane" in " ".join(result.steps)


@pytest.mark.parametrize(("n_out", "kept"), [(2, True), (8, False)])
def test_voxels_that_leave_the_view_get_no_false_signal(tmp_path, n_out, kept):
    shape = (*SHAPE[:2], 10)
    rest, raised = scan(shape=shape), scan([0, 0, 4, 0, 0, 0], shape)
    save(tmp_path, RUN, [rest] * 13 + [raised] * n_out + [rest] * 7)
    (result,) = preprocess(tmp_path)
    inside, image = tissue(places(shape)) > 300, values(result.image)
    assert image.std(axis=-1)[inside].max() < 10
    assert image[:, :, :-1][inside[:, :, :-1]].min() > 200
    assert image[:, :, -1].any() == kept
    assert any("out of view" in warning for warning in result.warnings) != kept
