"""Registrations are found, checked and shown, and those that failed are refused."""

import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nitransforms.io.itk import ITKLinearTransform

from striate.analysis.anatomy import overlay
from striate.analysis.anatomy.freesurfer import Subject
from striate.analysis.anatomy.images import read_anatomical, read_mean
from striate.analysis.anatomy.registration import Pair
from striate.analysis.anatomy.subject import Anatomy, open_anatomy, study_anatomy
from striate.analysis.anatomy.transforms import Target
from striate.protocols.errors import StriateError
from striate.protocols.study import Study
from support.anatomies import (
    ORIGIN_MM,
    make_person,
    places,
    rigid,
    save,
)

SLAB = {
    "shape": (64, 64, 14),
    "voxel_mm": 2.5,
    "tilt_deg": (75, 0, 0),
    "centre_mm": (0, -75, 5),
    "flip": True,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("anatomy")


@pytest.fixture(scope="module")
def person(root):
    return make_person(root, n_vertices=2000)


@pytest.fixture(scope="module")
def scan(root, person):
    return person.scan(root / "boldref.nii", tilt_deg=(10, 5, 0), flip=True)


def itk(path, pose):
    path.parent.mkdir(parents=True, exist_ok=True)
    ITKLinearTransform.from_ras(np.linalg.inv(pose)).to_filename(path)
    return path


def test_a_slab_is_found_when_the_headers_are_far_apart(tmp_path, person):
    slab = person.scan(tmp_path / "slab.nii", rigid((150, -90, 200), (-25, 8, 5)), **SLAB)
    run = slab.save(tmp_path / "run.nii", np.stack([nib.load(slab.path).get_fdata()] * 2, axis=-1))
    assert slab.error_mm(Pair(read_mean(run), read_anatomical(person.t1w)).register().pose) < 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values[::-1], "left and right are swapped"),
        (lambda values: np.random.default_rng(0).random(values.shape), "could not be registered"),
        (lambda values: values[..., 20:23], "needs 5 slices"),
        (lambda values: 0 * values, "the value 0 everywhere"),
    ],
)
def test_a_registration_that_failed_is_refused(tmp_path, person, scan, change, message):
    path = scan.save(tmp_path / "bad.nii", change(nib.load(scan.path).get_fdata()))
    with pytest.raises(StriateError, match=message):
        open_anatomy(path, tmp_path / "out", "x", t1w=person.t1w)
    assert not (tmp_path / "out").exists()


def test_another_persons_image_is_not_used_silently(tmp_path, person):
    other = replace(person, seed=1).scan(tmp_path / "other.nii")
    try:
        said = open_anatomy(other.path, tmp_path, "x", t1w=person.t1w).warnings[0]
    except StriateError as error:
        said = str(error)
    assert "Check that both are of one person" in said


def test_a_given_transform_is_checked_and_kept_until_its_inputs_change(tmp_path, person, scan):
    told, path = [], tmp_path / "xfm.txt"

    def opened(pose):
        return open_anatomy(
            scan.path, tmp_path, "x", t1w=person.t1w, transform=itk(path, pose), tell=told.append
        )

    assert not opened(scan.pose).warnings
    assert scan.error_mm(opened(scan.pose).poses[0][1]) < 0.01
    assert len(told) == 1
    assert str(tmp_path) not in (tmp_path / "x_registration.json").read_text()
    backwards = opened(np.linalg.inv(scan.pose))
    assert scan.error_mm(backwards.poses[0][1]) < 0.01
    assert "only with the inverse" in backwards.warnings[0]
    with pytest.raises(StriateError, match=r"fit far better 1[12]\.\d mm from"):
        opened(rigid((0, 12, 0)) @ scan.pose)


def test_a_study_finds_fmripreps_anatomy_and_transforms(tmp_path, person, scan):
    study, made = Study(tmp_path), tmp_path / "derivatives/fmriprep"
    study.settings_file.parent.mkdir()
    study.settings_file.write_text('[analysis]\nderivatives = "derivatives/fmriprep"\n')
    assert study_anatomy(study, "01", scan.path) is None
    shutil.copytree(person.freesurfer, made / "sourcedata/freesurfer/sub-01")
    head, visit = nib.load(person.t1w), rigid((4, -6, 3), (5, 0, 2))  # FreeSurfer had another scan
    save(made / "sub-01/anat/sub-01_desc-preproc_T1w.nii", np.asarray(head.dataobj), visit @ head.affine)
    run, values = str(made / "sub-01/func/sub-01_task-a_{}"), nib.load(scan.path).get_fdata()
    itk(made / run.format("from-boldref_to-T1w_mode-image_desc-coreg_xfm.txt"), visit @ scan.pose)

    native = study_anatomy(study, "01", scan.save(made / run.format("desc-preproc_bold.nii"), values))
    assert "desc-coreg_xfm.txt" in native.record.registration.method
    assert scan.error_mm(native.surface_pose) < 0.3
    moved = save(made / run.format("space-T1w_boldref.nii"), values, visit @ scan.pose @ scan.affine)
    assert np.array_equal(study_anatomy(study, "01", moved).poses[0][1], np.eye(4))
    assert (tmp_path / "derivatives/regions/sub-01/sub-01_registration.json").is_file()
    template = scan.save(made / run.format("space-MNI152NLin6Asym_boldref.nii"), values)
    assert study_anatomy(study, "01", template) is None
    study.settings_file.write_text('[anatomy]\nt1w = "scans/{sub}.nii"\n')
    with pytest.raises(StriateError, match=r"anatomy.t1w names .*01.nii, which does not"):
        study_anatomy(Study(tmp_path), "01", scan.path)


@pytest.mark.parametrize("surfaces", [False, True])
def test_the_overlay_shows_the_brain_but_not_the_eyes(tmp_path, monkeypatch, person, scan, surfaces):
    eye_mm = ORIGIN_MM + np.array([32, 58, -40])

    def with_eye(path, name, pose):
        image = nib.load(path)
        eye = np.linalg.norm(places(image.shape, pose @ image.affine) - eye_mm, axis=-1) < 12
        assert eye.any()
        return read_mean(save(tmp_path / name, np.where(eye, 900, image.dataobj).astype("f4"), image.affine))

    head = with_eye(person.t1w, "head.nii", np.eye(4))
    monkeypatch.setattr(overlay, "read_head", lambda path: head)
    anatomy = Anatomy(
        scan.path,
        (functional := with_eye(scan.path, "eyes.nii", scan.pose)).grid,
        Subject(person.freesurfer) if surfaces else None,
        [(Target(head.path, head.grid, surfaces), scan.pose)],
        functional=functional,
    )
    # Slices follow the regions, so this one leads them through the eye.
    figure = overlay._figure(anatomy, {"eye": np.linalg.norm(scan.places_mm - eye_mm, axis=-1) < 4})
    for picture in (axes.images[0] for axes in figure.axes if axes.get_title().startswith("x")):
        values, (back, front, low, high) = picture.get_array(), picture.get_extent()
        y, z = np.meshgrid(np.linspace(back, front, values.shape[1]), np.linspace(low, high, len(values)))
        assert not values[np.hypot(y - eye_mm[1], z - eye_mm[2]) < 9].any()
        assert values[np.hypot(y - ORIGIN_MM[1] + 25, z - ORIGIN_MM[2] - 20) < 30].all()
