"""Labels drawn on a misaligned anatomy land on the right functional voxels, and maps come back to it."""

import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from matplotlib.image import imread
from nilearn.surface import vol_to_surf
from nitransforms.io.itk import ITKLinearTransform
from scipy.spatial import KDTree
from typer.testing import CliRunner

from striate.analysis.anatomy.atlases import read_atlas
from striate.analysis.anatomy.freesurfer import Ribbon
from striate.analysis.anatomy.images import read_anatomical, read_mean
from striate.analysis.anatomy.placing import place
from striate.analysis.anatomy.projecting import to_surface
from striate.analysis.anatomy.registration import Pair
from striate.analysis.anatomy.shares import ribbon_shares
from striate.analysis.anatomy.subject import open_anatomy, study_anatomy
from striate.analysis.surfaces import CORTEX, Mesh, Part, write_gifti
from striate.analysis.volumes import Grid
from striate.cli.anatomy_commands import app
from striate.protocols.errors import StriateError
from striate.protocols.study import Study
from support.anatomies import (
    ORIGIN_MM,
    average,
    dice,
    make_person,
    places,
    rigid,
    save,
    write_label,
    write_parcels,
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
    return make_person(root)


@pytest.fixture(scope="module")
def scan(root, person):
    return person.scan(root / "boldref.nii", tilt_deg=(10, 5, 0), flip=True)


@pytest.fixture(scope="module")
def anatomy(root, person, scan):
    return open_anatomy(scan.path, root / "out", "sub-01", t1w=person.t1w, freesurfer=person.freesurfer)


def halves(places_mm):
    """Two parcels, which share a border: the lower and upper half of a ball in the left occipital lobe."""
    offsets_mm = places_mm - ORIGIN_MM - [-15.3, -75.3, 5.3]
    return (np.linalg.norm(offsets_mm, axis=-1) < 20) * (1 + (offsets_mm[..., 2] > 0))


def sectors(sphere):
    return (sphere[:, 1] < -50) * (1 + (sphere[:, 2] > 0))


def itk(path, pose):
    path.parent.mkdir(parents=True, exist_ok=True)
    ITKLinearTransform.from_ras(np.linalg.inv(pose)).to_filename(path)
    return path


def test_labels_on_a_misaligned_anatomy_land_on_the_right_voxels(tmp_path, person, scan, anatomy):
    assert scan.error_mm(anatomy.poses[0][1]) < 0.3 < 15 < scan.error_mm(np.eye(4))
    assert not anatomy.warnings
    orig = nib.load(person.freesurfer / "mri/orig.mgz")
    on_orig = save(tmp_path / "a.mgz", halves(places(orig.shape, orig.affine)).astype("i2"), orig.affine)
    for path in (person.draw(tmp_path / "a.nii", halves), on_orig):
        atlas = read_atlas([path])
        lower, upper = (place(atlas, [name], anatomy.layout, anatomy, "bold") for name in "12")
        assert not (lower & upper).any()
        # The truth goes by a voxel's centre, and the labels were drawn on 2 mm voxels.
        assert min(dice(own, halves(scan.places_mm) == key) for key, own in ((1, lower), (2, upper))) > 0.93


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


def test_ribbon_shares_are_those_of_a_spherical_shell():
    points, faces = average("sphere", "lh")
    grid = Grid((30, 30, 30), rigid((-36, -37, -38)) @ np.diag([2.5, 2.5, 2.5, 1]))
    shares = ribbon_shares(Ribbon(0.3 * points, 0.33 * points, faces), grid, np.eye(4)).sum(axis=0)
    fine = grid.affine @ rigid([-0.4] * 3) @ np.diag([0.2, 0.2, 0.2, 1])
    radii_mm = np.linalg.norm(places((150,) * 3, fine), axis=-1).reshape(30, 5, 30, 5, 30, 5)
    counted = (np.abs(radii_mm - 31.5) < 1.5).mean(axis=(1, 3, 5)).ravel()
    assert shares.sum() * 2.5**3 == pytest.approx(4 / 3 * np.pi * (33**3 - 30**3), rel=0.005)
    assert np.abs(shares - counted)[counted > 0].mean() < 0.03  # both are sums over points


def test_surface_labels_fill_the_ribbon_from_either_mesh(tmp_path, person, scan, anatomy):
    sphere, white, pial, _ = person.surfaces("rh")
    names, keys = ["unknown", "low", "high"], sectors(sphere)
    files = [
        [write_parcels(tmp_path / "rh.own.annot", keys, names)],
        [write_parcels(tmp_path / "rh.average.annot", sectors(average("sphere", "rh")[0]), names)],
        [
            person.label(tmp_path / f"rh.{names[key]}.label", "rh", np.flatnonzero(keys == key))
            for key in (1, 2)
        ],
    ]
    own, carried, drawn = (
        [place(atlas, [name], anatomy.layout, anatomy, "bold") for name in names[1:]]
        for atlas in map(read_atlas, files)
    )
    assert np.array_equal(own, drawn)
    assert dice(np.array(own), np.array(carried)) > 0.97
    assert not (own[0] & own[1]).any()
    for key, voxels in enumerate(own, 1):
        gaps_mm = KDTree((white + pial)[keys == key] / 2).query(scan.places_mm)[0]
        assert gaps_mm[voxels].max() < 4.5
        assert voxels[gaps_mm < 1].mean() > 0.85
    section = anatomy.section(tmp_path, "x", {"low": own[0], "none": own[0] & own[1]})
    assert "sphere.reg" in section.methods
    assert all((tmp_path / name).is_file() for name in section.figures)


def test_labels_pass_between_the_subjects_mesh_and_fsaverage(tmp_path, person, anatomy):
    spheres = person.surfaces("lh")[0], average("sphere", "lh")[0]
    for source, target in (spheres, spheres[::-1]):
        atlas = read_atlas(
            [write_parcels(tmp_path / "lh.a.annot", sectors(source), ["unknown", "low", "high"])]
        )
        mesh = Mesh((Part(CORTEX["L"], np.arange(len(target)), len(target)),), False)
        assert dice(place(atlas, ["low"], mesh, anatomy, "bold"), sectors(target) == 1) > 0.97


def test_surface_data_need_no_registration(tmp_path, person):
    for side in "RL":
        part = Part(CORTEX[side], np.arange(10_242), 10_242)
        write_gifti(path := tmp_path / f"hemi-{side}_bold.func.gii", part, np.ones((1, 10_242), "f4"), ["a"])
    anatomy = open_anatomy(path, tmp_path, "x", freesurfer=person.freesurfer)
    section = anatomy.section(tmp_path, "x", {"right": np.arange(2 * 10_242) >= 10_242})
    picture = imread(tmp_path / next(iter(section.figures)))
    assert (picture[..., 2] - picture[..., 0] > 0.3).mean() > 0.005  # blue, beyond the legend's patch


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at, who: write_label(at / "V1.label", [1]), "which hemisphere"),
        (lambda at, who: write_label(at / "lh.V1.label", [1, 2], np.eye(3)[:2]), "drawn on another surface"),
        (lambda at, who: write_parcels(at / "lh.a.annot", [0] * 11_000, ["a"]), "has 11,000 vertices"),
        (lambda at, who: write_parcels(at / "lh.a.annot", [0] * 40_962, ["a"]), "Copy fsaverage6 there"),
        (lambda at, who: who.draw(at / "a_space-MNI152Lin_dseg.nii", halves), "warp the atlas"),
        (lambda at, who: save(at / "a.nii", np.ones((9, 9, 9)), np.eye(4)), "neither on the grid"),
    ],
)
def test_labels_of_another_space_are_refused(tmp_path, monkeypatch, person, anatomy, make, message):
    for name in ("SUBJECTS_DIR", "FREESURFER_HOME"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(StriateError, match=message):
        place(read_atlas([make(tmp_path, person)]), None, anatomy.layout, anatomy, "bold")


def test_maps_come_back_to_the_surface(tmp_path, person, scan, anatomy):
    x, y, z = np.moveaxis(scan.places_mm - ORIGIN_MM, -1, 0)
    fitted = y < -40
    angle = np.where(fitted, (z / 2 + 360) % 360 - 180, 0)  # wraps at z = 0
    maps = [
        scan.save(tmp_path / "sub-01_desc-angle_map.nii", angle),
        scan.save(tmp_path / "sub-01_stack.nii", np.stack([x, 2.5 * fitted], axis=-1)),
        scan.save(tmp_path / "sub-01_dseg.nii", np.where(z > 0, 9, 1).astype("i2")),
    ]
    options = ["--freesurfer", person.freesurfer, "--transform", anatomy.files[1], "--out", tmp_path / "out"]
    done = CliRunner().invoke(app, ["to-surface", *map(str, maps + options)])
    assert "could not be checked" in done.output
    angles, (ramp, level), keys = (
        nib.load(tmp_path / "out" / f"sub-01_hemi-L_{name}.func.gii").agg_data()
        for name in ("desc-angle_map", "stack", "dseg")
    )
    _, white, pial, faces = person.surfaces("lh")
    middle, seen = (white + pial) / 2 - ORIGIN_MM, keys > 0
    misses_deg = (angles - middle[:, 2] / 2) % 360 - 180
    assert np.abs(misses_deg[seen & (angles != 0)]).max() < 3
    assert (angles[seen & (middle[:, 1] < -45)] != 0).all()
    assert not angles[middle[:, 1] > -35].any()
    assert set(level.round(4)) == {0, 2.5}
    assert set(keys[seen]) == {1, 9}
    image = nib.Nifti1Image(x, scan.pose @ scan.affine)
    theirs = vol_to_surf(image, (pial, faces), inner_mesh=(white, faces))
    assert np.nanmean(np.abs(ramp - theirs)[seen]) < 0.6  # mm; nilearn interpolates between 3.5 mm voxels


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.nii", "Give --reference"),
        ("polar.nii", "--kind degrees, radians"),
        ("space-MNI_a.nii", "MNI space"),
    ],
)
def test_maps_that_cannot_be_sampled_are_refused(tmp_path, person, scan, name, message):
    with pytest.raises(StriateError, match=message):
        to_surface(
            [scan.save(tmp_path / name, np.full(scan.shape, 3.1))], person.freesurfer, tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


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
    with pytest.raises(StriateError, match=r"anatomy.t1w is 'scans/\{sub\}.nii', but .*01.nii does not"):
        study_anatomy(Study(tmp_path), "01", scan.path)
