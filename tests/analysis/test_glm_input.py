"""Datasets as labs have them give the same betas, or one message that names the cause."""

import csv
import gzip
import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from striate.analysis.glm import fit_glm
from striate.analysis.trials import read_trials
from striate.protocols.errors import StriateError
from support.datasets import AFFINE, SHAPE, save_image


def rewrite_events(data, change, run=2, **options):
    path = data.file(run, "events.tsv")
    change(pd.read_csv(path, sep="\t")).to_csv(
        path, **{"sep": "\t", "index": False, "na_rep": "n/a"} | options
    )


def uncompressed(data):
    packed = data.file(2, "bold.nii.gz")
    data.file(2, "bold.nii").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()


def scaled_integers(data):
    image = nib.load(data.file(2, "bold.nii.gz"))
    nib.Nifti1Image(image.get_fdata(), AFFINE, image.header, dtype=np.int16).to_filename(image.get_filename())


def nifti2_big_endian(data):
    header = nib.Nifti2Header(endianness=">")
    nib.Nifti2Image(data.values(2), AFFINE, header).to_filename(data.file(2, "bold.nii.gz"))


def further_entities(data):
    data.file(2, "bold.nii.gz").rename(data.file(2, "part-mag_bold.nii.gz"))
    shutil.copy(data.file(1, "bold.nii.gz"), data.file(2, "part-phase_bold.nii.gz"))
    (data.root / "._task-see_bold.json").write_bytes(b"\0\5\26\7")


def own_sidecars(data):
    (data.root / "task-see_bold.json").write_text('{"RepetitionTime": 1}')
    for run in (1, 2, 3):
        data.file(run, "bold.json").write_text('\ufeff{"RepetitionTime": 2}', "utf-8")


def rest_rows(data):
    rest = {"duration": 10.0, "trial_type": "Rest"}
    rewrite_events(data, lambda table: pd.concat([table, table.assign(onset=table.onset + 6, **rest)]))


def stray_quotes(data, note='"ok" she said'):
    rewrite_events(data, lambda table: table.assign(note=[note] + ["n/a"] * 11), quoting=csv.QUOTE_NONE)


def visits(data):
    for run, (ses, number) in enumerate([("2", 1), ("2", 2), ("10", 1)], start=1):
        (folder := data.root / "sub-01" / f"ses-{ses}" / "func").mkdir(parents=True, exist_ok=True)
        for suffix in ("bold.nii.gz", "events.tsv"):
            data.file(run, suffix).rename(folder / f"sub-01_ses-{ses}_task-see_run-{number}_{suffix}")


@pytest.mark.parametrize(
    "change",
    [
        uncompressed,
        scaled_integers,
        nifti2_big_endian,
        further_entities,
        own_sidecars,
        visits,
        rest_rows,
        stray_quotes,
        lambda data: (data.root / "task-see_bold.json").unlink(),
        lambda data: rewrite_events(data, lambda table: table[::-1]),
        lambda data: rewrite_events(data, lambda table: table.rename(columns=str.upper), sep=";"),
        lambda data: rewrite_events(
            data, lambda table: table, encoding="utf-8-sig", lineterminator="\r\n\r\n"
        ),
        lambda data: rewrite_events(data, lambda table: pd.concat([table, pd.DataFrame({"onset": [3.0]})])),
        lambda data: rewrite_events(data, lambda table: table.assign(sequence="EPI")),
    ],
)
def test_another_way_of_saving_gives_the_same_betas(dataset, fit, change):
    before = fit(dataset)
    change(dataset)
    after = fit(dataset)
    np.testing.assert_allclose(after.betas, before.betas, atol=1e-3)
    np.testing.assert_array_equal(after.trial_type, before.trial_type)
    np.testing.assert_array_equal(after.run, before.run)


def damage(data, change):
    path = data.file(2, "bold.nii.gz")
    path.write_bytes(change(path.read_bytes()))


def cut_uncompressed(data):
    uncompressed(data)
    data.file(2, "bold.nii").write_bytes(data.file(2, "bold.nii").read_bytes()[:-100])


def huge_header(data):
    header = nib.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000, 100))
    damage(data, lambda _: gzip.compress(header.binaryblock + bytes(4)))


def sidecar(**values):
    return lambda data: data.file(2, "bold.json").write_text(json.dumps(values))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.file(2, "bold.nii.gz").unlink(), "run-02_events.tsv has no image"),
        (lambda data: data.file(2, "events.tsv").unlink(), "run-02_bold.nii.gz has no events"),
        (lambda data: damage(data, lambda old: old[: len(old) // 2]), "run-02_bold.nii.gz is cut short"),
        (lambda data: damage(data, lambda old: old[:-8] + bytes(4) + old[-4:]), "run-02_bold.nii.gz is cut"),
        (lambda data: damage(data, lambda old: b"not an image"), "run-02_bold.nii.gz is cut short"),
        (lambda data: damage(data, lambda old: b""), "run-02_bold.nii.gz is cut short"),
        (cut_uncompressed, "run-02_bold.nii is cut short"),
        (lambda data: stray_quotes(data, '"never closed'), "quotation"),
        (huge_header, "the limits are"),
        (lambda data: data.replace(2, data.values(2)[1:]), r"\(5, 5, 4\), but .* \(6, 5, 4\)"),
        (lambda data: data.replace(2, data.values(2), affine=AFFINE * [-1, 1, 1, 1]), "affine"),
        (lambda data: data.replace(2, data.values(2)[..., :60]), "ends at 120 s"),
        (lambda data: data.replace(2, data.values(2)[..., 0]), "has 1 usable volumes"),
        (lambda data: data.replace(2, data.values(2) * 0), "run-02_bold.nii.gz is constant"),
        (lambda data: data.replace(2, data.values(2) - 800), "run-02_bold.nii.gz is centred on zero"),
        (
            lambda data: shutil.copy(data.file(1, "bold.nii.gz"), data.file(2, "echo-2_bold.nii.gz")),
            "versions",
        ),
        (lambda data: shutil.copy(data.file(1, "bold.nii.gz"), data.file(2, "bold.nii.gz")), "same values"),
        (sidecar(RepetitionTime=1.5), "1.5 s by its sidecar, but 2 s by its header"),
        (sidecar(RepetitionTime=2000), "RepetitionTime as 2000. Write seconds"),
        (sidecar(RepetitionTime="2"), "without quotes"),
        (lambda data: rewrite_events(data, lambda t: t.assign(onset=t.onset * 1000)), "in seconds"),
        (lambda data: rewrite_events(data, lambda t: t.assign(duration=6000)), "duration 6000 s"),
        (lambda data: rewrite_events(data, lambda t: t.assign(duration=np.nan)), "line 2.*--duration"),
        (lambda data: rewrite_events(data, lambda t: t.drop(columns="trial_type")), "--condition-column"),
        (lambda data: rewrite_events(data, lambda t: pd.concat([t, t[:1]])), "lines 2, 14 cannot be told"),
        (lambda data: rewrite_events(data, lambda t: t, decimal=","), "line 2: onset is .*decimal point"),
        (lambda data: rewrite_events(data, lambda t: t[:0]), "has no row"),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_no_file(dataset, tmp_path, change, message):
    change(dataset)
    with pytest.raises(StriateError, match=message):
        fit_glm(dataset.root, "see", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "sea"}, "Did you mean 'see'"),
        ({"subs": ["02"]}, "no such runs of sub-02"),
        ({"subs": ["../x"]}, "letters and digits"),
        ({"method": "magic"}, "method is 'magic'"),
        ({"latency": 1}, "Did you mean 'latency_s'"),
        ({"skip": ["run-04"]}, "no run 'run-04'"),
        ({"skip": ["task-see"]}, "no run of see to fit"),
        ({"mask": "nowhere.nii"}, "nowhere.nii does not exist"),
    ],
)
def test_bad_options_are_refused(dataset, tmp_path, options, message):
    with pytest.raises(StriateError, match=message):
        fit_glm(**{"bids": dataset.root, "task": "see", "out": tmp_path / "out"} | options)


def test_options_supply_what_the_events_lack(dataset, fit):
    before = fit(dataset, skip=["run-3"])
    for run in (1, 2, 3):
        rewrite_events(
            dataset, lambda t: t.rename(columns={"trial_type": "Animal"}).drop(columns="duration"), run
        )
    dataset.file(3, "bold.nii.gz").unlink()
    after = fit(dataset, condition_column="Animal", duration_s=6, skip=["run-3"])
    np.testing.assert_array_equal(after.betas, before.betas)
    assert after.provenance.warnings == ["sub-01_task-see_run-03 is left out: it is listed as one to skip."]


def test_constant_and_nan_voxels_are_dropped_and_counted(dataset, fit, tmp_path):
    before, values = fit(dataset), dataset.values(2)
    values[0, 0, 0], values[0, 0, 2, 50], values[0, 0, 3, 9] = 5, np.nan, np.inf
    dataset.replace(2, values)
    after = fit(dataset, mask=save_image(tmp_path / "mask.nii", np.ones((*SHAPE, 1), np.float32)))
    assert after.provenance.n_dropped_units == 3
    np.testing.assert_allclose(after.betas, np.delete(before.betas, [0, 2, 3], axis=1), atol=1e-3)


def test_the_automatic_mask_leaves_out_the_air(dataset, fit):
    for run in (1, 2, 3):
        values = dataset.values(run)
        values[:2] = np.random.default_rng(run).rayleigh(20, values[:2].shape)
        dataset.replace(run, values)
    np.testing.assert_array_equal(fit(dataset).voxels, np.argwhere(np.indices(SHAPE)[0] >= 2))


def test_real_events_files_are_read_whole_or_name_the_option(shared_data):
    folder = shared_data / "lab-formats" / "bids-events"
    index = pd.read_csv(folder / "index.tsv", sep="\t")
    assert len(index) > 10
    for entry in index.itertuples():
        if "no trial_type" in entry.oddities:
            with pytest.raises(StriateError, match="--condition-column"):
                read_trials(folder / entry.file)
        else:
            trials, unmodelled = read_trials(folder / entry.file)
            assert len(trials) + len(unmodelled) == entry.rows


def test_a_blurred_mask_is_refused_and_an_atlas_is_not(dataset, fit, tmp_path):
    values = np.indices(SHAPE)[0].astype(np.float32)
    assert fit(dataset, mask=save_image(tmp_path / "atlas.nii", values)).provenance.n_units == 100
    with pytest.raises(StriateError, match=r"such as 0\.2.*nearest neighbour"):
        fit(dataset, mask=save_image(tmp_path / "blurred.nii", values / 5))


def test_images_demeaned_over_the_whole_visit_are_fitted(dataset, fit):
    offsets = 50 * np.random.default_rng(0).normal(size=(3, *SHAPE, 1))
    for run, offset in enumerate(offsets - offsets.mean(axis=0), start=1):
        dataset.replace(run, (dataset.values(run) - 800 + offset) / 8)
    assert np.abs(fit(dataset).betas - dataset.truth).mean() < 0.25
