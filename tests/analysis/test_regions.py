"""Regions from files: definitions, clusters, the table, and whose masks are whose."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import ScalarAxis
from scipy import ndimage

from striate.analysis.layouts import open_image
from striate.analysis.regions import section, store
from striate.analysis.regions.files import define_from_files
from striate.analysis.regions.masks import Folder
from striate.analysis.regions.search import corrected_threshold, find_clusters
from striate.analysis.regions.space import Space
from striate.analysis.regions.table import read_folder
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError
from striate.protocols.settings import commented_toml, validate
from striate.protocols.study import StudySettings
from support.anatomies import average, write_label
from support.datasets import save_cifti, save_gifti, save_image

SHAPE = (12, 12, 3)
SPACE = Space(Grid(SHAPE, np.eye(4)), midline_mm=5.5)
# x runs from right to left, and the head lies 40 mm from the middle of the scanner.
AFFINE = np.array([[-2.0, 0, 0, 51], [0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def _no_figure(monkeypatch, request):
    if "figure" not in request.node.name:
        monkeypatch.setattr(section, "region_figure", lambda *_: None)


def box(*slices, value=1):
    values = np.zeros(SHAPE, np.float32)
    values[slices] = value
    return values


class Lab:
    """A functional image, and an atlas with LO1, LO2 and a tiny V8 in each hemisphere."""

    def __init__(self, root):
        self.root, self.out = root, root / "out"
        self.like = self.save("sub-07_boldref.nii.gz", 100 + box(slice(2, 10)))
        keys = box(slice(None), slice(0, 3)) + box(slice(None), slice(3, 5), value=2)
        keys[[0, -1], 11, 0] = 3
        keys[6:] += 3 * (keys[6:] > 0)
        self.atlas = self.save("atlas.nii.gz", keys)
        names = [f"{side}_{name}_ROI" for side in "RL" for name in ("LO1", "LO2", "V8")]
        pd.DataFrame({"index": range(1, 7), "name": names}).to_csv(root / "atlas.tsv", sep="\t", index=False)

    def save(self, name, values):
        (self.root / name).parent.mkdir(exist_ok=True)
        return save_image(self.root / name, values, affine=AFFINE)

    def define(self, *names, **options):
        self.result = define_from_files(self.like, self.out, atlas=[self.atlas], names=names, **options)
        return pd.read_csv(self.result.table, sep="\t", index_col="name")

    def read(self, like=None):
        image = open_image([like or self.like])
        return read_folder(Folder(self.out, "sub-07"), image.grid, image.path)

    def made(self, name):
        return self.out / f"sub-07_label-{name}_desc-made_mask.nii.gz"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_the_table_measures_each_region_and_keeps_small_and_empty_ones(lab):
    corner, nothing = lab.save("a.nii", box(slice(0, 4), slice(8, 11))), lab.save("b.nii", box(slice(0)))
    t = lab.save("t.nii", box(slice(7, 12), slice(2, 8), value=6))
    table = lab.define(
        "LO=LO1+LO2",
        "V8",
        "both=LO+corner",
        labels=[f"corner={corner}", nothing],
        stats=[t],
        within=["hit=LO"],
    )
    assert table.status.to_dict() == dict.fromkeys(table.index, "ok") | {"b": "empty", "V8": "small"}
    assert table.loc["corner", "n_units":"volume_mm3"].tolist() == [36, 0, 36, 36 * 12]
    assert table.loc["corner", "right_x_mm":"right_z_mm"].tolist() == [48, 18, 3]
    assert table.n_units[["LO", "both", "hit"]].tolist() == [180, 216, 45]
    found = lab.read()
    np.testing.assert_array_equal(found.masks["hit"], box(slice(7, 12), slice(2, 5)))
    assert "b" not in found.masks
    assert found.warnings == lab.result.section.warnings
    assert [warning[:12] for warning in found.warnings] == ["b is empty. ", "V8 is small."]
    assert all(str(lab.root).encode() not in path.read_bytes() for path in lab.out.iterdir())


def test_a_drawn_mask_wins_and_only_striates_own_masks_are_replaced_or_removed(lab):
    drawn = lab.save("out/sub-07_label-LO_mask.nii.gz", box(slice(0, 2)))
    before = drawn.read_bytes()
    assert list(lab.read().masks) == ["LO"]
    table = lab.define("LO=LO1", "first=LO1", "second=LO2", "more=LO+V8")
    assert table.n_units[["LO", "more"]].tolist() == [72, 73]
    lab.save(lab.made("second").relative_to(lab.root), box(slice(0, 1)))
    for names in (["first=LO2", "second=LO1"], ["V8"]):
        table = lab.define(*names)
        assert table.loc["second", ["source", "n_units"]].tolist() == ["edited", 36]
        assert lab.made("first").exists() == ("first" in table.index)
    assert set(table.index) == {"V8", "LO", "second"}
    assert drawn.read_bytes() == before
    lab.made("second").unlink()
    assert lab.define("second=LO1").n_units["second"] == 108


def test_an_interrupted_rewrite_leaves_no_mask_that_looks_edited(lab, monkeypatch):
    lab.define("LO=LO1")
    with monkeypatch.context() as patched:
        patched.setattr(store, "write_table", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            lab.define("LO=LO2")
    assert lab.define("LO=LO1+LO2").n_units["LO"] == 180


def test_a_table_for_other_data_is_refused_and_a_stray_drawn_mask_is_reported(lab):
    lab.define("LO1")
    other = save_image(lab.root / "other.nii", np.ones((4, 4, 4), "f4"))
    with pytest.raises(StriateError, match=r"out of date.*Run striate roi"):
        lab.read(other)
    save_image(lab.out / "sub-07_label-<b>odd_mask.nii.gz", np.ones((4, 4, 4), "f4"))
    assert "<b>odd is not defined. " in lab.read().warnings[0]
    assert lab.define("LO1").status["<b>odd"] == "undefined"
    lab.result.table.write_text(lab.result.table.read_text().replace(lab.made("LO1").name, "../atlas.nii.gz"))
    with pytest.raises(StriateError, match=r"line 2: '\.\./atlas.nii.gz' is not a file beside it"):
        lab.read()
    lab.result.table.with_suffix(".json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(StriateError, match="format version 99"):
        lab.read()


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["LO=LO1+LO22"], {}, "no parcel 'LO22'. Did you mean"),
        (["../up=LO1"], {}, r"no parcel '\.\./up=LO1'"),
        (["a b=LO1"], {}, "'a b' cannot name a region"),
        (["LO="], {}, "lacks a name"),
        (["LO1", "lo1=LO2"], {}, "differ only in case"),
        (["LO1", "LO1"], {}, "Two regions are named"),
        ([], {}, "no region to make"),
        (["LO1"], {"within": ["LO1"]}, "Give that map as --stat"),
        (["LO1"], {"min_cluster": 0}, "min_cluster is 0"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(lab, names, options, message):
    with pytest.raises(StriateError, match=message):
        lab.define(*names, **options)
    assert not lab.out.exists()


@pytest.mark.parametrize("smooth", [0, 1.5])
def test_noise_gives_no_region_however_smooth(smooth):
    noise = np.random.default_rng(0).normal(size=(400, *SHAPE))
    noise = ndimage.gaussian_filter(noise, (0, smooth, smooth, smooth), mode="wrap")

    def rate(threshold):
        maps = noise / noise.std()
        return np.mean(
            [find_clusters(SPACE, SPACE.sides, t, threshold, 5, "whole", False).any() for t in maps]
        )

    assert rate(corrected_threshold(np.prod(SHAPE), np.inf)) < 0.02
    assert rate(1.65) > 0.2


def test_halves_share_no_voxel_and_cut_only_a_cluster_that_straddles_them():
    leaning, straddling = box(slice(0, 3), slice(1, 7), value=9), box(slice(8, 11), slice(3, 9), value=9)
    t = leaning + straddling + box(slice(0, 2), 10, value=9) + box(4, 9, value=9)

    def found(part, largest=False):
        return find_clusters(SPACE, SPACE.sides, t, 4, 5, part, largest)

    np.testing.assert_array_equal(found("posterior"), leaning + box(slice(8, 11), slice(3, 6)) > 0)
    np.testing.assert_array_equal(found("anterior"), box(slice(0, 2), 10) + box(slice(8, 11), slice(6, 9)))
    np.testing.assert_array_equal(found("whole", largest=True), leaning + straddling > 0)


def test_surface_clusters_follow_the_mesh_and_get_a_figure(tmp_path):
    xyz_mm = average("white", "lh")[0]
    blob = np.linalg.norm(xyz_mm - [-42, -55, -18], axis=1) < 10
    lone = np.isin(np.arange(len(blob)), np.arange(0, 12, 2))  # corners of the icosahedron
    for hemi, t in {"L": 8.0 * (blob | lone), "R": 0.0 * blob}.items():
        save_gifti(tmp_path / f"sub-01_hemi-{hemi}_contrast-faces_stat.func.gii", [t])
    stat = tmp_path / "sub-01_hemi-?_contrast-faces_stat.func.gii"
    result = define_from_files(stat, tmp_path / "out", stats=[stat])
    mesh = open_image(sorted(tmp_path.glob("*.gii"))).grid
    found = read_folder(Folder(result.out, "sub-01"), mesh, stat)
    np.testing.assert_array_equal(found.masks["faces"], np.r_[blob, 0 * blob])
    assert not found.warnings
    assert pd.read_csv(result.table, sep="\t").left_y_mm[0] == pytest.approx(-55, abs=3)
    assert all((result.out / name).exists() for name in (*result.section.files, "figures/sub-01_regions.png"))


def test_cifti_without_a_mesh_says_so_and_clusters_its_voxels(tmp_path):
    t = np.zeros((1, 120))
    t[0, [0, 9, 18, 27, 36, 60, *range(100, 106), 119]] = 8
    stat = save_cifti(tmp_path / "t.dscalar.nii", t, ScalarAxis(["t"]))
    label = write_label(tmp_path / "rh.V1.label", range(12))
    result = define_from_files(stat, tmp_path / "out", stats=[stat], labels=[label])
    found = read_folder(Folder(result.out, "sub-unknown"), open_image([stat]).grid, stat)
    assert np.flatnonzero(found.masks["t"]).tolist() == [0, 9, 18, 27, 36, *range(100, 106)]
    assert np.flatnonzero(found.masks["V1"]).tolist() == list(range(50, 62))
    assert "each hemisphere counts as one cluster" in found.warnings[0]


def test_the_commented_examples_of_a_new_study_are_valid():
    text = commented_toml(StudySettings())
    start, _, examples = text.partition("# [regions.define.early]\n")
    own, _, rest = examples.partition("\n\n")
    text = f"{start}[regions.define.early]\n{own.replace('# ', '')}\n\n{rest}"
    settings = validate(StudySettings, tomllib.loads(text), "study.toml")
    assert list(settings.regions.define) == ["early", "EBA"]
    assert validate(StudySettings, tomllib.loads(commented_toml(settings)), "study.toml") == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('define."../x".parcels = "V1"', r"'\.\./x' cannot name a region"),
        ('define = {a.regions = "b", b = {parcels = 1, without = "a"}}', "a needs b needs a"),
        ('define.a.parcel = "V1"', "Did you mean 'parcels'"),
        ('define.a = {parcels = "V1", threshold = 3}', "apply to a contrast"),
        ('define.a.side = "left"', "defines nothing"),
        ('define.v1.parcels = "V1"', "differs only in case from 'V1'"),
        ('atlas = "{subject}/atlas.nii"', "braces other than"),
        ('areas = ["V9"]', "'V9' is not a built-in area"),
    ],
)
def test_bad_definitions_are_refused(text, message):
    with pytest.raises(StriateError, match=message):
        validate(StudySettings, tomllib.loads(f"[regions]\n{text}"), "study.toml")
