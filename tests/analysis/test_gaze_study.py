"""Gaze from rehearsed runs, whose emulated tracker's glances and clock are known."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from striate.analysis.bids import find_runs
from striate.analysis.gaze.gaze import analyse_file
from striate.analysis.gaze.outlines import outlines
from striate.analysis.gaze.study import analyse_gaze, group_gaze
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box
from striate.protocols.loading import load_protocol
from striate.protocols.protocol import BUILTIN
from striate.protocols.study import Study
from support.rehearsal import abort, rehearse
from support.studies import make_study

RIG = {"screen": {"lag_ms": 30}, "emulation": {"glances_per_min": 12, "clock_error_ppm": 400}}


def table(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    blocks = {"n_sequences": 3, "block_s": 1.2, "rest_s": 0.5}
    made = make_study(tmp_path_factory.mktemp("gaze") / "study", RIG, blocks=blocks)
    rehearse(made)
    rehearse(made)
    rehearse(made, at={3: abort})
    return made


@pytest.fixture(scope="module")
def analysed(study):
    out = study.root.parent / "out"
    return out, analyse_gaze(study, find_runs(study.root)["01", "short"], out, "sub-01")


def test_the_emulated_glances_are_the_movements_and_only_runs_that_count_are_used(study, analysed):
    out, section = analysed
    found, n_glances = table(out / "sub-01_gaze_events.tsv").query("kind == 'movement'"), 0
    assert found.run.nunique() == len(json.loads((out / "sub-01_gaze.json").read_text())["runs"]) == 2
    for name, own in found.groupby("run"):
        path = study.root / "sub-01" / "func" / f"{name}_recording-eye1_physio.tsv.gz"
        sidecar = json.loads(path.with_suffix("").with_suffix(".json").read_text())
        samples = pd.read_csv(path, sep="\t", header=None)
        # Glances go 3 degrees or more, which is 107 pixels; fixation stays within 1.
        away = np.hypot(samples[1] - 512, samples[2] - 384) > 70
        starts = np.flatnonzero(np.diff(away.astype(int), prepend=0) > 0)
        onsets_s = sidecar["StartTime"] + starts / sidecar["SamplingFrequency"]
        np.testing.assert_allclose(own.onset, onsets_s, atol=0.055)  # a blink's margin can hide the start
        n_glances += len(starts)
    assert n_glances > 5
    assert section.headline.startswith("Emulated")
    assert all((out / name).is_file() for name in section.files)


def test_messages_put_gaze_where_the_journal_does(study, analysed, tmp_path, monkeypatch):
    monkeypatch.setattr("striate.analysis.sections.save_figure", lambda *_: None)  # it takes most of the time
    attempt = study.attempts()[0]
    analyse_file(attempt.tracker_file(True), tmp_path, events=attempt.folder / "events.tsv")
    fit = json.loads((tmp_path / "gaze.json").read_text())["alignment"]
    assert fit["n_matched"] == fit["n_trials"] == 20
    assert fit["drift_ppm"] == pytest.approx(400, abs=40)
    by_journal = table(analysed[0] / "sub-01_gaze_events.tsv").query(f"run == '{attempt.run.stem}'")
    np.testing.assert_allclose(table(tmp_path / "gaze_events.tsv").onset, by_journal.onset, atol=0.002)


def test_the_events_of_another_run_are_refused(study, tmp_path):
    first, second, _ = study.attempts()
    for file in (first.tracker_file(True), first.folder / "recording-eye1_physio.tsv.gz"):
        with pytest.raises(StriateError, match="not of the run"):
            analyse_file(file, tmp_path, events=second.folder / "events.tsv")


def test_presses_tell_apart_runs_that_showed_the_same(study, tmp_path):
    attempt = study.attempts()[0]
    events = pd.read_csv(attempt.folder / "events.tsv", sep="\t", dtype=str, keep_default_na=False)
    events["probe_response_times"] = events.probe_response_times.str.replace("0.", "1.")
    events.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    with pytest.raises(StriateError, match="button presses"):
        analyse_file(attempt.tracker_file(True), tmp_path, events=tmp_path / "events.tsv")


def test_runs_without_a_tracker_have_no_section(study, tmp_path):
    root = shutil.copytree(study.root, tmp_path / "study", ignore=shutil.ignore_patterns("*_physio.*"))
    assert analyse_gaze(Study(root), find_runs(root)["01", "short"], tmp_path, "sub-01") is None


def test_the_group_finds_a_shift_that_all_share(study, analysed, tmp_path):
    rng, means = np.random.default_rng(0), table(analysed[0] / "sub-01_gaze_conditions.tsv")
    members = [(tmp_path, f"sub-{i}") for i in range(8)]
    for _, stem in members:
        shutil.copy(analysed[0] / "sub-01_gaze.json", tmp_path / f"{stem}_gaze.json")
        means[["x_deg", "y_deg", "movements_per_min"]] = rng.normal(rng.random(3), 0.1, (len(means), 3))
        means["y_deg"] += 0.5 * (means.trial_type == "coffee_occluded")
        means.to_csv(tmp_path / f"{stem}_gaze_conditions.tsv", sep="\t", index=False)
    older = json.loads((tmp_path / "sub-7_gaze.json").read_text()) | {"settings": {"radius_deg": 1}}
    (tmp_path / "sub-7_gaze.json").write_text(json.dumps(older))
    section = group_gaze(Study(study.root), [*members, (tmp_path, "untracked")], tmp_path, "group")
    found = table(tmp_path / "group_gaze_tests.tsv").query("p_holm < 0.05")
    assert found[["conditions", "measure", "df"]].to_numpy().tolist() == [
        ["all", "y_deg", "7, 49"],
        ["occluded", "y_deg", "2, 14"],
    ]
    assert "8 participants. Conditions differ in vertical position" in section.headline
    assert "The gaze of sub-7 was measured with other settings" in section.warnings[-1]
    assert not group_gaze(study, members[:1], tmp_path, "alone").files

    real = json.loads((tmp_path / "sub-0_gaze.json").read_text()) | {"emulated": False}
    (tmp_path / "sub-0_gaze.json").write_text(json.dumps(real))
    with pytest.raises(StriateError, match="emulated"):
        group_gaze(study, members, tmp_path, "mixed")


def test_every_built_in_protocol_has_an_outline():
    assert all(outlines(load_protocol(path.stem), 20) for path in BUILTIN.glob("*.toml"))
    assert outlines(load_protocol("occlusion-block"), 20)[1] == (Box(0.35, -9, 11.25, -0.35), "occluder")
