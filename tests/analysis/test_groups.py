"""What `analyze` does with several participants, and with blocks outside the scanner."""

import json

import pytest

from striate.analysis.analyze import analyze
from striate.analysis.simulate import simulate
from striate.presentation.run import run_protocol
from support.studies import with_samples

pytestmark = pytest.mark.usefixtures("undrawn")


def rehearse(study, protocol, sub):
    run_protocol(protocol, study.root, sub, emulate=True, headless=True, tell=len)


def test_a_group_is_made_from_stored_results_and_goes_when_it_has_one_member(simulated):
    text = simulated.settings_file.read_text()
    simulated.settings_file.write_text(text.replace("[analysis]", "[analysis]\npreprocess = false"))
    assert [own.stem for own in analyze(simulated.root).shared] == ["sub-01"]
    for _ in range(2):
        rehearse(simulated, "short", "02")
    simulate(simulated.root, subs=["02"], context_psc=0.6)
    result = analyze(simulated.root, subs=["02"])
    assert not result.failures
    group = result.shared[-1]
    assert (group.stem, list(group.sections)) == ("group-emulated_task-short", ["context", "gaze"])
    assert all(path.exists() for path in group.paths(simulated))
    assert "Group, short" in result.report.read_text("utf-8")

    simulated.settings_file.write_text('[analysis]\nskip_runs = ["sub-02"]\n')
    assert "Group, short" not in analyze(simulated.root, subs=["02"]).report.read_text("utf-8")
    assert not [path for path in group.folder(simulated).rglob("*") if path.is_file()]


def test_a_study_of_behaviour_alone_keeps_real_and_emulated_participants_apart(tmp_path):
    study = with_samples(tmp_path / "study")
    for sub in ("01", "02", "03"):
        rehearse(study, "oddity", sub)
    sidecar = next(study.root.glob("sub-03/beh/*_events.json"))
    content = json.loads(sidecar.read_text())
    content["Striate"]["emulated"] = False
    sidecar.write_text(json.dumps(content))
    result = analyze(study.root)
    assert not result.failures
    assert all(own.sections["behaviour"].files for own in result.summaries)
    (group,) = result.shared
    assert group.emulated_group
    assert "of 2 participants" in group.sections["behaviour"].headline
    assert "Pulses missed" not in result.report.read_text("utf-8")


def test_a_summary_from_release_0_2_still_reaches_the_report(simulated):
    (folder := simulated.derivatives / "striate" / "sub-01").mkdir(parents=True)
    old = {"format_version": 1, "sub": "01", "task": "short", "notes": ["As stored."], "files": ["../../x"]}
    (folder / "sub-01_task-short_summary.json").write_text(json.dumps(old))
    (kept := simulated.derivatives / "x").write_text("not striate's")
    rehearse(simulated, "short", "02")
    assert "As stored." in analyze(simulated.root, subs=["02"]).report.read_text("utf-8")
    simulated.settings_file.write_text('[analysis]\nskip_runs = ["sub-01"]\n')
    analyze(simulated.root, subs=["01"])
    assert kept.exists()
