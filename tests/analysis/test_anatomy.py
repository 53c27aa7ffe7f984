"""Labels drawn on a misaligned anatomy land on the right functional voxels, and maps come back to it."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from matplotlib.image import imread
from nilearn.surface import vol_to_surf
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from typer.testing import CliRunner

from striate.analysis.anatomy import projecting
from striate.analysis.anatomy.atlases import read_atlas
from striate.analysis.anatomy.freesurfer import Ribbon
from striate.analysis.anatomy.placing import place
from striate.analysis.anatomy.projecting import to_surface
from striate.analysis.anatomy.shares import ribbon_shares
from striate.analysis.anatomy.subject import open_anatomy
from striate.analysis.surfaces import CORTEX, Mesh, Part, write_gifti
from striate.analysis.volumes import Grid
from striate.cli.anatomy_commands import app
from striate.protocols.errors import StriateError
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


def test_orientations_are_averaged_over_half_a_turn():
    values = np.array([175.0, 15.0])
    kind = projecting._kind(Path("encoding_maps.nii"), "orientation_deg", values)
    assert projecting.sample(csr_array([[0.5, 0.5]]), values, kind) == pytest.approx([5])
