"""From emulated runs, through simulated BOLD, to the report."""

import json
import re
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from striate.analysis.analyze import analyze
from striate.analysis.betas import read_betas
from striate.analysis.decode import decode
from striate.analysis.glm import fit_glm
from striate.analysis.patch import select_patch
from striate.analysis.simulate import simulate
from striate.presentation.recover import amend
from striate.protocols.errors import StriateError
from striate.protocols.study import Run
from support.datasets import save_image

SECOND = Run("01", None, "short", 2)


def change_image(study, change, tr_s=1.0):
    image = nib.load(path := study.bids_file(SECOND, "bold.nii.gz"))
    save_image(path, change(np.asarray(image.dataobj)), tr_s, image.affine)


def change_log(study, timing=(), **values):
    content = json.loads((path := study.bids_file(SECOND, "events.json")).read_text())
    content["Striate"] |= values
    content["Striate"]["timing"] |= dict(timing)
    path.write_text(json.dumps(content))


def fitted(study, tmp_path):
    (result,) = fit_glm(study.root, "short", tmp_path / "out", latency_s=0)
    return read_betas(result.betas)


def test_the_patch_lies_under_the_occluder_and_holds_the_planted_context(simulated):
    result = analyze(simulated.root)
    (summary,) = result.summaries
    patch = nib.load(summary.file(simulated, "label-V1V2_desc-patch_mask.nii.gz")).get_fdata()
    truth = pd.read_csv(simulated.derivatives / "simulation/sub-01/sub-01_truth.tsv", sep="\t")
    inside = truth[patch[truth.i, truth.j, truth.k] > 0]
    assert len(inside) == patch.sum() > 80
    assert (inside.x_deg > 1.1).all()
    assert (inside.y_deg < -1.1).all()
    (report,) = summary.decoding["V1+V2"]
    assert report.sets["occluded"].accuracy > 0.7
    assert report.sets["full"].accuracy > 0.85
    assert summary.patch[0].n_selected == summary.patch[1].n_selected + summary.patch[2].n_selected

    page = result.report.read_text("utf-8")
    assert all(mark in page for mark in ("emulated", "simulated BOLD", "Timing", "Behaviour", "Methods"))
    assert all(
        topic in page for topic in ("Motion and noise", "Temporal SNR", "split-half r", "Head motion was")
    )
    assert summary.glm.method == "ols"
    pictures = re.findall(r'src="([^"]*)"', page)
    assert {link[:27] for link in pictures} == {"data:image/png;base64,iVBOR"}
    assert len(pictures) == len(list(summary.folder(simulated).glob("figures/*.png")))
    assert list(summary.sections) == ["patch", "context", "gaze"]
    for path in simulated.derivatives.rglob("*.*"):
        assert str(simulated.root.parent).encode() not in path.read_bytes()


def test_the_command_on_a_betas_file_keeps_occluded_and_full_trials_apart(simulated, tmp_path):
    (result,) = fit_glm(simulated.root, "short", tmp_path)
    report = decode(result.betas, tmp_path, permutations=0)
    assert list(report.sets) == ["occluded", "full"]
    assert report.classes == ["astronaut_occluded", "coffee_occluded", "rocket_occluded"]
    assert report.simulated


def test_trials_with_a_fixation_break_are_also_left_out(simulated, tmp_path):
    for number in (1, 2, 3):
        path = simulated.bids_file(Run("01", None, "short", number), "events.tsv")
        events = pd.read_csv(path, sep="\t")
        broken = (events.sequence == 1) & events.trial_type.str.endswith("full") & (number == 2)
        events.assign(fixation_break=broken.astype(int)).to_csv(path, sep="\t", index=False)
    report = decode(fit_glm(simulated.root, "short", tmp_path)[0].betas, tmp_path, permutations=0)
    assert {name: result.n_trials for name, result in report.steady_fixation.items()} == {"full": 15}


@pytest.mark.usefixtures("undrawn")
def test_a_planted_logging_fault_is_flagged_in_the_report(simulated):
    simulate(simulated.root, lag_s=-6)
    result = analyze(simulated.root)
    assert result.summaries[0].glm.latency.used_s == pytest.approx(-6, abs=1.5)
    assert "probably a logging fault" in result.report.read_text("utf-8").split("<h2")[0]


def test_an_unexplained_volume_is_refused_until_the_offset_is_stated(simulated, tmp_path):
    before = fitted(simulated, tmp_path)
    change_image(simulated, lambda values: np.concatenate([values[..., 3:6], values], axis=-1))
    with pytest.raises(StriateError, match=r"315 volumes, but the pulses account for 312.*--offset"):
        fitted(simulated, tmp_path)
    amend(simulated.root, SECOND.stem, offset_volumes=3)
    after = fitted(simulated, tmp_path)
    np.testing.assert_allclose(after.onset - before.onset, 3.0 * (after.run == 2), atol=1e-4)
    assert (
        np.corrcoef(after.betas[after.run == 2].ravel(), before.betas[before.run == 2].ravel())[0, 1] > 0.98
    )


def test_an_image_with_another_tr_than_the_pulses_is_refused(simulated, tmp_path):
    change_image(simulated, lambda values: values, tr_s=2.0)
    sidecar = simulated.bids_file(SECOND, "bold.json")
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"RepetitionTime": 2.0}))
    with pytest.raises(StriateError, match="2 s by its sidecar, but 1 s by the run's log"):
        fitted(simulated, tmp_path)


@pytest.mark.parametrize(
    "values", [{"practice": True}, {"status": "aborted", "complete": False, "counts": False}]
)
def test_practice_and_aborted_runs_are_left_out(simulated, tmp_path, values):
    change_log(simulated, **values)
    found = fitted(simulated, tmp_path)
    assert set(found.run) == {1, 3}
    assert "run-02 is left out" in found.provenance.warnings[0]


def test_a_kept_aborted_run_is_cut_to_its_recorded_part(simulated, tmp_path):
    change_log(simulated, {"recorded_s": 150.5, "n_volumes": 151}, status="aborted", complete=False)
    found = fitted(simulated, tmp_path)
    assert [run.n_volumes for run in found.provenance.runs] == [312, 150, 312]
    assert found.onset[found.run == 2].max() < 146


def test_real_images_are_never_mixed_with_emulated_runs_or_replaced(simulated, tmp_path):
    simulated.bids_file(SECOND, "bold.json").write_text('{"RepetitionTime": 1.0}')
    before = {path: path.read_bytes() for path in simulated.root.rglob("*.nii.gz")}
    with pytest.raises(StriateError, match="never analysed together"):
        fitted(simulated, tmp_path)
    with pytest.raises(StriateError, match=r"run-02_bold\.nii\.gz was not made by simulate"):
        simulate(simulated.root, seed=1)
    assert before == {path: path.read_bytes() for path in simulated.root.rglob("*.nii.gz")}


def test_simulate_is_seeded_and_spares_a_labs_own_mask(simulated):
    image = simulated.bids_file(SECOND, "bold.nii.gz")
    before = image.read_bytes()
    simulate(simulated.root, context_psc=0.6)
    assert image.read_bytes() == before
    simulate(simulated.root, context_psc=0.6, seed=1)
    assert image.read_bytes() != before
    save_image(simulated.region_mask("01", "V2"), np.ones((2, 2, 2)))
    with pytest.raises(StriateError, match=r"V2_mask\.nii\.gz was not made by simulate"):
        simulate(simulated.root)


def test_an_image_simulated_from_an_earlier_attempt_is_refused(simulated, tmp_path):
    change_log(simulated, attempt=2)
    with pytest.raises(StriateError, match="simulate again"):
        fitted(simulated, tmp_path)


@pytest.mark.usefixtures("undrawn")
def test_outdated_results_go_and_the_labs_own_files_stay(simulated):
    (summary,) = analyze(simulated.root).summaries
    (own := summary.file(simulated, "label-LO_decoding.json")).write_text("{}")
    shutil.rmtree(summary.folder(simulated) / "figures")
    simulated.settings_file.write_text('[analysis]\nskip_runs = ["sub-01"]\n')
    page = analyze(simulated.root).report.read_text("utf-8")
    assert {path for path in summary.folder(simulated).iterdir() if path.is_file()} == {
        own,
        summary.file(simulated),
    }
    assert "run-01 is left out" in page


@pytest.mark.usefixtures("undrawn")
def test_one_participants_bad_file_stops_only_that_participant(simulated):
    for path in (simulated.root / "sub-01" / "func").iterdir():
        (folder := simulated.root / "sub-00" / "func").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.name.replace("sub-01", "sub-00"))
    next(folder.glob("*run-03_bold.nii.gz")).write_bytes(b"")
    shutil.rmtree(simulated.derivatives)
    result = analyze(simulated.root)
    (failure,) = result.failures
    assert failure.startswith("sub-00/func/sub-00_task-short_run-03_bold.nii.gz is cut short")
    assert result.summaries[1].glm
    assert not result.summaries[1].decoding
    page = analyze(simulated.root, subs=["00"]).report.read_text("utf-8")
    assert "There is no mask of V1" in page
    assert str(simulated.root) not in page


def test_names_stay_text_in_the_report_and_its_figures(simulated):
    for path in simulated.root.glob("sub-01/func/*_events.*"):
        path.write_text(re.sub(r"coffee(?!\.png)", "<script>$x^^$", path.read_text()))
    change_log(simulated, warnings=["<script>alert(1)</script>"])
    result = analyze(simulated.root)
    page = result.report.read_text("utf-8")
    assert not result.failures
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page


@pytest.mark.usefixtures("undrawn")
def test_logs_alone_give_a_report_that_names_interrupted_runs(simulated):
    for path in simulated.root.glob("sub-01/func/*_bold.*"):
        path.unlink()
    simulated.attempt(SECOND, 1).sidecar.unlink()
    result = analyze(simulated.root)
    page = result.report.read_text("utf-8")
    assert not result.failures
    assert "no BOLD images yet" in page
    assert "run-02, attempt 1 is still running or was interrupted" in page


def test_lone_voxels_and_those_that_see_the_surround_stay_out_of_the_patch():
    areas = np.ones((10, 10, 3), bool)
    areas[:, 9] = False
    target_t, surround_t = np.zeros((2, *areas.shape))
    target_t[0, 6:, 0] = target_t[8, 2, 2] = 9
    target_t[5, :5, 1] = 2.5  # uncorrected significance, as chance gives one voxel in a hundred
    surround_t[0, 6, 0] = -2
    patch = select_patch(areas, target_t, surround_t, target_t - surround_t, 2000)
    assert np.argwhere(patch.selected).tolist() == [[0, 7, 0], [0, 8, 0]]
    assert patch.prefers_target.sum() == 3


@pytest.mark.usefixtures("undrawn")
def test_a_visit_on_another_grid_is_brought_onto_the_first(simulated):
    change_image(simulated, lambda values: np.pad(values, ((0, 3), (0, 2), (0, 0), (0, 0)), "edge"))
    (summary,) = analyze(simulated.root).summaries
    assert summary.decoding["V1+V2"][0].sets["occluded"].accuracy > 0.7


@pytest.mark.usefixtures("undrawn")
def test_raw_images_are_corrected_unless_the_study_says_that_they_are(simulated):
    change_image(simulated, lambda values: np.roll(values, 1, axis=0))
    text = simulated.settings_file.read_text()
    simulated.settings_file.write_text(text.replace("[analysis]", '[analysis]\nmethod = "bayes"'))
    result = analyze(simulated.root)
    (moved,) = result.summaries
    assert "not shrunk, because the design keeps some conditions apart" in result.report.read_text("utf-8")
    assert moved.decoding["V1+V2"][0].sets["occluded"].accuracy > 0.7
    simulated.settings_file.write_text(
        '[analysis]\npermutations = 0\npreprocess = false\nmethod = "glmdenoise"\nclassifiers = ["lda"]\n'
        'contrasts = ["short: hidden = coffee_full - coffee_occluded"]\n'
    )
    result = analyze(simulated.root)
    (plain,) = result.summaries
    assert plain.quality.reliability < moved.quality.reliability - 0.03
    assert "fitted as given" in result.report.read_text("utf-8")
    assert plain.decoding["V1+V2"][0].betas.endswith("_conditions.h5")
    assert plain.file(simulated, "contrast-hidden_stat-z_statmap.nii.gz").exists()
    assert not plain.file(simulated, "stat-peak_statmap.nii.gz").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('contrasts = ["target - surround"]', "must begin with a task"),
        ('contrasts = ["shrot: target"]', "Did you mean 'short'"),
        ('derivatives = "derivatives/fmriprep"', "fmriprep does not exist"),
    ],
)
def test_bad_analysis_settings_are_refused_at_once(simulated, line, message):
    simulated.settings_file.write_text(f"[analysis]\n{line}\n")
    with pytest.raises(StriateError, match=message):
        analyze(simulated.root)
