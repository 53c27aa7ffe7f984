"""GIFTI and CIFTI give the betas that the same values give as NIfTI, and maps and masks in their own form."""

from functools import partial

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis, ScalarAxis

from striate.analysis.analyze import analyze
from striate.analysis.betas import read_betas
from striate.analysis.glm import fit_glm
from striate.analysis.layouts import open_image, read_maps, read_region, read_units, write_maps
from striate.analysis.surfaces import CORTEX, Mesh, Part
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError
from support.datasets import AFFINE, MODELS, SHAPE, make_fmriprep, save_cifti, save_gifti, save_image

GIFTI, CIFTI = "space-fsaverage5", "space-fsLR_den-91k"
RIGHT, DENSE = f"hemi-R_{GIFTI}_bold.func.gii", f"{CIFTI}_bold.dtseries.nii"


def hemispheres(left, right):
    sizes = zip(CORTEX.values(), (left, right), strict=True)
    return Mesh(tuple(Part(name, np.arange(n), n) for name, n in sizes if n), cifti=False)


def save_label(path, vertices, n_stated=None):
    rows = "".join(f"{vertex} 0.0 0.0 0.0 0.0\n" for vertex in vertices)
    path.write_text(f"#!ascii label\n{n_stated or len(vertices)}\n{rows}")
    return path


@pytest.fixture
def dense(tmp_path):
    return open_image([save_cifti(tmp_path / "x.dtseries.nii", np.ones((2, 120)))]).grid


def test_every_form_gives_the_same_betas_and_maps(dataset, tmp_path):
    made, results = make_fmriprep(dataset, GIFTI, CIFTI, "space-T1w"), {}
    for kind in ("nifti", "gifti", "cifti"):
        (results[kind],) = fit_glm(made.root, "see", tmp_path / kind, space=kind, latency_s=0)
    volume, t_map = read_betas(results["nifti"].betas), nib.load(results["nifti"].maps["all"]).get_fdata()
    for result in results.values():
        found = read_betas(result.betas)
        np.testing.assert_array_equal(found.betas, volume.betas)
        np.testing.assert_array_equal(
            read_maps(found.layout, result.maps["all"], found.voxels), [t_map.ravel()]
        )
    right = nib.load(tmp_path / "gifti" / "sub-01_task-see_hemi-R_contrast-all_stat-t_statmap.func.gii")
    np.testing.assert_array_equal(right.agg_data(), t_map.ravel()[70:])
    assert right.meta["AnatomicalStructurePrimary"] == "CortexRight"
    assert nib.load(results["cifti"].maps["r2"]).header.get_axis(1) == MODELS

    label = save_label(tmp_path / "rh.V1.label", [3, 1])
    for kind, rows in [("gifti", [71, 73]), ("cifti", [51, 53])]:
        np.testing.assert_array_equal(read_betas(results[kind].betas, label).betas, volume.betas[:, rows])
    with pytest.raises(StriateError, match="lies on a surface, but"):
        read_betas(results["nifti"].betas, label)


def test_one_hemisphere_or_a_mask_gives_its_own_units(dataset, fit, tmp_path):
    fit = partial(fit, method="ols")  # the one in which no unit depends on the others
    whole, made = fit(dataset).betas, make_fmriprep(dataset, GIFTI)
    np.testing.assert_allclose(fit(made, space="hemi-R").betas, whole[:, 70:], atol=1e-5)
    for side in "lr":
        save_label(tmp_path / f"{side}h.V1.label", [5])
    np.testing.assert_allclose(fit(made, mask=tmp_path / "?h.V1.label").betas, whole[:, [5, 75]], atol=1e-5)
    with pytest.raises(StriateError, match="wb_command -metric-smoothing"):
        fit(made, smooth_mm=4)


def test_a_stack_of_maps_reads_back_in_every_form(dense, tmp_path):
    for layout in (Grid(SHAPE, AFFINE), hemispheres(70, 50), hemispheres(0, 50), dense):
        voxels = np.argwhere(np.ones(layout.shape))[::7]
        values = np.random.default_rng(0).normal(size=(2, len(voxels))).astype(np.float32)
        paths = write_maps(layout, tmp_path / "sub-01_betas", voxels, {"cat": values[0], "<dog>": values[1]})
        np.testing.assert_array_equal(read_maps(layout, paths[0], voxels), values)
    assert nib.load(paths[0]).header.get_axis(0).name.tolist() == ["cat", "<dog>"]


def cut(path):
    path.write_bytes(path.read_bytes()[:-200])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (RIGHT, cut, "run-02_hemi-R.* is cut short"),
        (RIGHT, lambda path: path.unlink(), "run-02_hemi-L.* has 70 vertices .*but .* has 120"),
        (RIGHT, lambda path: save_gifti(path, np.ones((129, 50))), "130 volumes, but .*hemi-R.* has 129"),
        (RIGHT, lambda path: save_gifti(path, [[1], [1, 2]]), "one value for every vertex"),
        (RIGHT, lambda path: save_gifti(path, [[1]], AnatomicalStructurePrimary="CortexLeft"), "named as"),
        (DENSE, cut, "run-02_space-fsLR.* is cut short"),
        (DENSE, lambda path: save_image(path, np.ones(SHAPE)), "not a dense CIFTI"),
        (DENSE, lambda path: save_cifti(path, np.ones((130, 100)), models=MODELS[:100]), "100 CIFTI.* 120"),
    ],
)
def test_damaged_or_mismatched_files_are_refused_by_name(dataset, fit, suffix, change, message):
    made = make_fmriprep(dataset, GIFTI if suffix == RIGHT else CIFTI)
    change(made.file(2, suffix))
    with pytest.raises(StriateError, match=message):
        fit(made)


def test_cifti_masks_are_matched_by_vertex_and_voxel(dense, tmp_path):
    whole = BrainModelAxis.from_surface(np.arange(70), 70, "CortexLeft") + MODELS[110:]
    keys = np.isin(np.arange(80), [2, 12, 79]) + 2 * (np.arange(80) == 13)
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "V1", "Medial_Wall"])}
    atlas = save_cifti(tmp_path / "atlas.dlabel.nii", [keys], LabelAxis(["atlas"], [table]), whole)
    assert np.flatnonzero(read_region(atlas, dense, "data")).tolist() == [2, 119]
    scalars = save_cifti(tmp_path / "mask.dscalar.nii", [keys], ScalarAxis(["mask"]), whole)
    assert np.flatnonzero(read_region(scalars, hemispheres(70, 50), "data")).tolist() == [2, 12, 13]


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("V1.label", lambda path: save_label(path, [1]), "which hemisphere"),
        ("lh.V1.label", lambda path: save_label(path, [70]), "vertex 70, but .* has 70"),
        ("lh.V1.label", lambda path: save_label(path, [1], 2), "1 of its 2 vertices"),
        ("lh.V1.label", lambda path: save_label(path, [-1]), "not drawn on a surface"),
        ("lh.V1.annot", lambda path: path.write_bytes(bytes(8)), "cut short"),
        ("V1.R.func.gii", lambda path: save_gifti(path, np.ones((1, 50))), "50 vertices, but .* has 70"),
        ("V1.R.func.gii", lambda path: save_gifti(path, np.ones((2, 70))), "2 maps"),
        ("V1.nii", lambda path: save_image(path, np.ones(SHAPE)), "lies on a surface"),
    ],
)
def test_masks_that_do_not_fit_are_refused(dense, tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(StriateError, match=message):
        read_region(tmp_path / name, dense, "data")


def test_real_series_are_read_as_nibabel_reads_them(shared_data):
    folder = shared_data / "lab-formats" / "surface"
    image = open_image([folder / "task.func.gii"])
    assert (image.n_volumes, image.grid.shape, image.tr_s) == (10, (642,), None)
    np.testing.assert_array_equal(
        read_units(image, np.arange(642)[:, None]).T, nib.load(image.path).agg_data()
    )
    image, rows = open_image(list(folder.glob("*.dtseries.nii"))), np.arange(60951)[:, None]
    np.testing.assert_array_equal(read_units(image, rows), nib.load(image.path).get_fdata())


@pytest.mark.parametrize(
    ("name", "sizes", "n_inside"),
    [
        ("lh.entorhinal_exvivo.label", (163842, 10), 1085),
        ("test.annot", (10242, 0), 10242 - 840),
        ("rh.aparc.annot.gii", (10, 151533), 151533 - 8771),
    ],
)
def test_real_regions_hold_their_labelled_vertices(shared_data, name, sizes, n_inside):
    path = shared_data / "lab-formats" / "surface" / name
    assert read_region(path, hemispheres(*sizes), "data").sum() == n_inside


def test_a_study_can_take_its_images_from_fmriprep(dataset):
    folder = make_fmriprep(dataset, GIFTI).root
    (dataset.root / "code").mkdir()
    (dataset.root / "code" / "study.toml").write_text(
        f'[analysis]\nderivatives = "{folder.relative_to(dataset.root).as_posix()}"\n'
    )
    result = analyze(dataset.root)
    assert not result.failures
    assert result.summaries[0].quality.reliability > 0.9
    assert "prepared by fMRIPrep" in result.report.read_text("utf-8")
