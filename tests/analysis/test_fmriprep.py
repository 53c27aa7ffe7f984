"""Prepared images are found, chosen and described, and fitted with the raw dataset's events."""

import json
import shutil

import h5py
import nibabel as nib
import numpy as np
import pytest
from nilearn.image import smooth_img

from striate.analysis.betas import read_betas
from striate.analysis.smoothing import smooth
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError
from support.datasets import SHAPE, make_dataset, make_fmriprep, save_image

T1W = "space-T1w_desc-preproc_bold"


def test_every_way_to_the_derivatives_gives_the_betas_of_the_same_values(tmp_path, fit):
    raw = make_dataset(tmp_path / "bids", start_s=1.0)
    before, made = fit(raw), make_fmriprep(raw, "space-T1w")
    (raw.root / "task-see_bold.json").write_text('{"RepetitionTime": 2}')
    raw.replace(1, raw.values(2))
    raw.file(2, "bold.nii.gz").unlink()
    for path in made.root.glob("sub-01/func/*run-03*"):  # fMRIPrep has dropped the zeros of run numbers
        path.rename(path.with_name(path.name.replace("run-03", "run-3")))
    found = [fit(raw, derivatives=made.root), fit(made)]
    for run in (1, 2, 3):
        shutil.move(raw.file(run, "events.tsv"), made.file(run, "events.tsv"))
    for after in (*found, fit(made)):
        np.testing.assert_array_equal(after.betas, before.betas)
        assert not after.provenance.warnings
        assert after.provenance.preprocessing == [
            "The images were prepared by fMRIPrep 25.1.0, in the space T1w.",
            "Slice timing was corrected.",
        ]
    assert before.provenance.preprocessing == []


def test_space_chooses_one_version_or_lists_them(dataset, fit):
    aroma = "space-MNI_res-2_desc-smoothAROMAnonaggr"
    made = make_fmriprep(
        dataset, "space-T1w", "space-MNI_res-1", "space-MNI_res-2", aroma, "space-fsLR_den-91k"
    )
    for space, chosen in [("t1w", "T1w_nifti"), ("MNI:res-1", "MNI_res-1_nifti"), ("MNI_res-2_nifti",) * 2]:
        assert fit(made, space=space).provenance.space == chosen
    for space, message in [
        (None, "5 versions.*T1w_nifti, fsLR_den-91k_cifti"),
        ("MNI", "3 versions.*one of: MNI_res-1_nifti, "),
        ("T2w", "no version 'T2w'.*T1w_nifti"),
    ]:
        with pytest.raises(StriateError, match=message):
            fit(made, space=space)
    made.file(2, f"{T1W}.nii.gz").unlink()
    with pytest.raises(StriateError, match="no T1w_nifti image of sub-01_task-see_run-02"):
        fit(made, space="T1w")


def test_what_either_folder_lacks_is_refused_by_name(dataset, fit, tmp_path):
    made = make_fmriprep(dataset, "space-T1w")
    made.file(2, f"{T1W}.nii.gz").unlink()
    with pytest.raises(StriateError, match="fmriprep has no image of sub-01_task-see_run-02"):
        fit(dataset, derivatives=made.root)
    assert len(fit(made, skip=["run-2"]).betas) == 24
    with pytest.raises(StriateError, match="derivatives holds no images"):
        fit(dataset, derivatives=made.root.parent)
    for suffix in ("events.tsv", "bold.nii.gz"):
        dataset.file(3, suffix).unlink()
    with pytest.raises(StriateError, match=r"run-03_space-T1w.* has no events"):
        fit(made, skip=["run-2"])
    made.root = made.root.rename(tmp_path / "elsewhere")
    with pytest.raises(StriateError, match=r"no events of see.*--derivatives"):
        fit(made)


def test_the_quirks_of_fmriprep_releases_are_met_or_flagged(dataset, fit):
    before, made = fit(dataset), make_fmriprep(dataset, "desc-preproc")
    (made.root / "dataset_description.json").write_text('{"PipelineDescription": {"Name": "fMRIPrep"}}')
    for run in (1, 2, 3):
        made.file(run, "desc-preproc_bold.json").unlink()
        save_image(made.file(run, "desc-preproc_bold.nii.gz"), dataset.values(run), tr_s=1)
    dataset.replace(1, np.tile(dataset.values(1), 2))
    after = fit(made)
    np.testing.assert_array_equal(after.betas, before.betas)
    for words in ("no StartTime", "does not align runs", "130 volumes, but the raw image has 260"):
        assert words in " ".join(after.provenance.warnings)
    made.file(2, "desc-preproc_bold.json").write_text('{"RepetitionTime": 1}')
    with pytest.raises(StriateError, match="1 s by its sidecar, but 2 s by the raw image's"):
        fit(made)


def test_the_record_of_striates_own_preprocessing_is_passed_on(dataset, fit):
    made = make_fmriprep(dataset, "desc-preproc")
    (made.root / "dataset_description.json").unlink()
    (dataset.root / "task-see_bold.json").write_text('{"RepetitionTime": 2, "StriateSimulation": {}}')
    for run in (1, 2, 3):
        record = {"steps": ["Motion was corrected."], "warnings": ["It moved."] * (run == 2)}
        made.file(run, "desc-preproc_bold.json").write_text(json.dumps({"StriatePreprocessing": record}))
    found = fit(made).provenance
    assert (found.preprocessing, found.simulated) == (["Motion was corrected."], True)
    assert found.warnings == ["sub-01_task-see_run-02: It moved."]


def test_the_automatic_mask_is_what_all_brain_masks_of_the_space_hold(dataset, fit):
    made, first = make_fmriprep(dataset, "space-T1w"), np.indices(SHAPE)[0]
    for run in (1, 2, 3):
        save_image(made.file(run, "space-T1w_desc-brain_mask.nii.gz"), np.uint8(first != run))
        save_image(made.file(run, "desc-brain_mask.nii.gz"), np.uint8(first == 0))
    found = fit(made)
    np.testing.assert_array_equal(found.voxels, np.argwhere(np.isin(first, [0, 4, 5])))
    assert found.provenance.brain_masks


def test_smoothing_agrees_with_nilearn_inside_and_keeps_the_edge_bright():
    grid = Grid((24, 20, 18), np.diag([2.0, 2.5, 3.0, 1.0]))
    values = np.random.default_rng(0).normal(800, 10, (*grid.shape, 2)).astype(np.float32)
    expected = smooth_img(nib.Nifti1Image(values, grid.affine), 5).get_fdata()
    values[:2] = np.nan
    series = values.reshape(-1, 2).T.copy()
    smooth(series, np.argwhere(np.ones(grid.shape)), np.isfinite(series[0]), grid, 5)
    found, inner = series.T.reshape(values.shape), (slice(6, -6),) * 3
    np.testing.assert_allclose(found[inner], expected[inner], rtol=1e-6)  # float32 rounding
    assert np.abs(found[2:] - 800).max() < 20


def test_smoothing_a_fit_takes_in_neither_air_nor_nan(dataset, fit):
    plain, before = fit(dataset), None
    for air in (np.nan, 30):
        for run in (1, 2, 3):
            values = dataset.values(run)
            values[0] = air * np.random.default_rng(run).random(values[0].shape)
            dataset.replace(run, values)
        after = fit(dataset, smooth_mm=6)
        np.testing.assert_array_equal(after.betas, (before := before or after).betas)
    assert after.betas.std(axis=1).mean() < 0.4 * plain.betas.std(axis=1).mean()
    assert after.betas.mean() == pytest.approx(plain.betas.mean(), abs=0.05)


def test_betas_stored_before_these_records_still_open(dataset, fit, tmp_path):
    before, (path,) = fit(dataset), tmp_path.glob("out/*_betas.h5")
    with h5py.File(path, "r+") as file:
        del file["voxels"].attrs["space_code"], file["provenance"]
        file["provenance"] = before.provenance.model_dump_json(exclude_defaults=True)
    after = read_betas(path, save_image(tmp_path / "mask.nii", np.ones(SHAPE, np.uint8)))
    assert after.provenance == before.provenance
