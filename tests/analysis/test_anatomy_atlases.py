"""Atlases are read from every format, their parcels found by name, and placed where no anatomy is needed."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2.cifti2_axes import BrainModelAxis, LabelAxis

from striate.analysis.anatomy.atlases import read_atlas
from striate.analysis.anatomy.placing import place
from striate.analysis.surfaces import CORTEX, Mesh, Part
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError
from support.anatomies import save, write_label, write_parcels

KEYS = np.arange(60, dtype=np.int16).reshape(3, 4, 5) % 4
AFFINE = np.diag([2.0, 2, 2, 1])
GRID = Grid(KEYS.shape, AFFINE)
REAL = (
    Path(os.environ.get("STRIATE_TEST_DATA", Path(__file__).parents[3] / "shared/data"))
    / "lab-formats/surface"
)


def mesh(n, sides="LR"):
    return Mesh(tuple(Part(CORTEX[side], np.arange(n), n) for side in sides), False)


@pytest.fixture
def glasser(tmp_path):
    for hemi, side in (("lh", "L"), ("rh", "R")):
        names = ["???", *(f"{side}_{area}_ROI" for area in ("V1", "V3", "V3A", "1"))]
        write_parcels(tmp_path / f"{hemi}.HCP-MMP1.annot", np.arange(20) % 5, names)
    return read_atlas([tmp_path / "?h.HCP-MMP1.annot"])


@pytest.mark.parametrize(
    ("image", "table", "text"),
    [
        ("a_dseg.nii.gz", "a_dseg.tsv", "index\tname\n0\tBackground\n1\tV1\n2\tV2\n3\tlateral occipital\n"),
        (
            "sub-1/anat/sub-1_dseg.nii",
            "dseg.tsv",
            "Name;Index\r\nV1;1\r\n\r\nV2;2.0\r\nlateral occipital;3\r\n",
        ),
        ("a.mgz", "a.ctab", "# colours\n 1 V1 9 9 9 0\n2\tV2  1 2 3 0 # next\n3 lateral occipital 0 0 7 0\n"),
        ("a.nii", "a.txt", '1 255 0 0 1 1 1 "V1"\n2 0 9 0 0.5 1 1 "V2"\n3 0 0 9 1 1 1 "lateral occipital"\n'),
        ("a.nii.gz", "a.nii.txt", "1 V1 2001\n2 V2 2002\n3 lateral occipital\n"),
    ],
)
def test_names_come_from_the_table_with_a_volume(tmp_path, image, table, text):
    (tmp_path / table).write_text(text)
    atlas = read_atlas([save(tmp_path / image, KEYS, AFFINE)])
    assert atlas.names == ["V1", "V2", "lateral occipital"]
    assert np.array_equal(place(atlas, ["v2"], GRID, None, "bold"), KEYS == 2)
    assert np.array_equal(place(atlas, None, GRID, None, "bold"), KEYS > 0)
    assert atlas.find("3") == ["lateral occipital"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1 V1\n1 V2\n", "line 2: 1 is both"), ("V1 1\n", "line 1: 'V1' is not"), ("7 V1\n", "names none")],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(StriateError, match=message):
        read_atlas([save(tmp_path / "a.nii", KEYS, AFFINE)])


def test_without_a_table_parcels_are_numbers_and_a_mask_has_its_files_name(tmp_path):
    assert read_atlas([save(tmp_path / "a.nii", KEYS, AFFINE)]).names == ["1", "2", "3"]
    paths = [
        save(tmp_path / n, (k < KEYS) * 0.5, AFFINE) for k, n in enumerate(["s_label-V1_mask.nii", "LO.nii"])
    ]
    atlas = read_atlas(paths)
    assert atlas.names == ["V1", "LO"]
    for key, name in enumerate(atlas.names):  # masks that overlap both keep their voxels
        assert np.array_equal(place(atlas, [name], GRID, None, "bold"), key < KEYS)


@pytest.mark.parametrize(
    ("typed", "found"),
    [("v3", "L_V3_ROI R_V3_ROI"), ("L_V1", "L_V1_ROI"), ("rh.v3a", "R_V3A_ROI"), ("1", "L_1_ROI R_1_ROI")],
)
def test_a_name_finds_its_own_parcels_only(glasser, typed, found):
    assert glasser.find(typed) == found.split()


def test_an_unknown_name_gets_a_suggestion(glasser):
    with pytest.raises(StriateError, match=r"no parcel 'V3AA'. Did you mean 'V3A'"):
        glasser.find("V3AA")


def test_a_name_that_could_mean_two_labels_is_refused(tmp_path):
    names = ["lh.V1_exvivo.label", "lh.V1_exvivo.thresh.label"]
    atlas = read_atlas([write_label(tmp_path / name, [1]) for name in names])
    assert atlas.find("V1_exvivo") == ["lh.V1_exvivo"]
    with pytest.raises(StriateError, match="may be any of"):
        atlas.find("V1")


def test_labels_land_on_their_own_hemisphere_of_the_same_mesh(glasser):
    assert np.flatnonzero(place(glasser, ["R_V1"], mesh(20), None, "bold")).tolist() == [21, 26, 31, 36]
    assert np.flatnonzero(place(glasser, ["V3"], mesh(20, "R"), None, "bold")).tolist() == [2, 7, 12, 17]


def test_cifti_and_mgz_labels_on_a_surface(tmp_path):
    models = BrainModelAxis.from_surface(np.array([0, 2, 3]), 4, "CortexRight")
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "V1", "V2"])}
    nib.save(
        nib.Cifti2Image(np.array([[1.0, 0, 2]]), (LabelAxis(["a"], [table]), models)),
        tmp_path / "a.dlabel.nii",
    )
    row = save(tmp_path / "lh.varea.mgz", np.array([[[0, 5, 6, 5]]], np.int32), np.eye(4))
    atlas = read_atlas([tmp_path / "a.dlabel.nii", row])
    assert atlas.names == ["rh.V1", "rh.V2", "lh.5", "lh.6"]
    assert np.flatnonzero(place(atlas, ["V2", "5"], mesh(4), None, "bold")).tolist() == [1, 3, 7]


def test_fsaverage_labels_serve_its_coarser_meshes(tmp_path):
    atlas = read_atlas(
        [write_label(tmp_path / "lh.V1.label", [5, 10_241, 10_242, 99_999], subject="fsaverage")]
    )
    assert np.flatnonzero(place(atlas, None, mesh(10_242), None, "bold")).tolist() == [5, 10_241]
    with pytest.raises(StriateError, match=r"lies on an fsaverage.*FreeSurfer folder"):
        place(atlas, None, mesh(120_000), None, "bold")


def test_a_mask_saved_in_another_orientation_keeps_its_places(tmp_path):
    turned = nib.Nifti1Image(KEYS, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    atlas = read_atlas([save(tmp_path / "a.nii", np.asarray(turned.dataobj), turned.affine)])
    assert np.array_equal(place(atlas, ["2"], GRID, None, "bold"), KEYS == 2)


@pytest.mark.parametrize(
    ("make", "layout", "message"),
    [
        (lambda at: save(at / "a.nii", KEYS, np.eye(4)), GRID, "Give the T1w image or FreeSurfer"),
        (lambda at: save(at / "a_space-MNI152Lin.nii", KEYS, np.eye(4)), GRID, "MNI152Lin space"),
        (lambda at: save(at / "a.nii", KEYS / 7, AFFINE), GRID, "Threshold it"),
        (lambda at: save(at / "a.nii", KEYS, AFFINE), mesh(60), "to-surface"),
        (lambda at: write_label(at / "lh.V1.label", [1]), GRID, "FreeSurfer folder"),
        (lambda at: write_label(at / "V1.label", [1]), mesh(9), "which hemisphere"),
        (lambda at: write_label(at / "lh.V1.label", [9]), mesh(9), "lists the vertex 9"),
        (lambda at: write_label(at / "lh.V1.label", [9], subject="bert"), mesh(10_242), "surface of bert"),
        (lambda at: write_parcels(at / "lh.fsLR.annot", [0] * 163_842, ["a"]), mesh(10_242), "fs_LR"),
        (lambda at: at / "a.roi", GRID, "not a kind of file"),
    ],
)
def test_what_cannot_be_known_is_refused(tmp_path, make, layout, message):
    with pytest.raises(StriateError, match=message):
        place(read_atlas([make(tmp_path)]), None, layout, None, "bold")


def test_two_files_with_one_name_are_refused(tmp_path):
    with pytest.raises(StriateError, match="both have a parcel '1'"):
        read_atlas([save(tmp_path / name, KEYS, AFFINE) for name in ("a.nii", "b.nii")])


@pytest.mark.skipif(not REAL.is_dir(), reason="STRIATE_TEST_DATA has no lab-formats")
def test_real_label_files():
    label, aparc = (
        read_atlas([REAL / name]) for name in ("lh.entorhinal_exvivo.label", "rh.aparc.annot.gii")
    )
    assert place(label, ["entorhinal"], mesh(150_000), None, "bold")[:150_000].sum() == 1085
    image = nib.load(REAL / "rh.aparc.annot.gii")
    key = next(own.key for own in image.labeltable.labels if own.label == "cuneus")
    assert np.array_equal(place(aparc, ["Cuneus"], mesh(151_533, "R"), None, "bold"), image.agg_data() == key)
    keys, _, names = nib.freesurfer.read_annot(REAL / "test.annot")
    placed = place(read_atlas([REAL / "test.annot"]), ["lingual"], mesh(10_242, "L"), None, "bold")
    assert np.array_equal(placed, keys == names.index(b"lingual"))
