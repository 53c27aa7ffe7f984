"""A visit through the console in a real terminal, with runs in real time in a real window."""

import os
import signal
import sys
from itertools import pairwise

import pytest

from striate.presentation.console.live import Live
from striate.protocols.journal import read_journal
from striate.protocols.runlog import read_runlog
from support.processes import STRIATE, python
from support.rehearsal import rehearse
from support.studies import SHORT, bids_errors, make_study, records, with_samples

if sys.platform == "win32":
    pytest.skip("Windows has no pseudo-terminals.", allow_module_level=True)

from support.console import console

RIG = {
    "screen": {"size_px": [160, 120], "refresh_hz": 24, "vsync": False},
    "emulation": {"hit_rate": 1, "glances_per_min": 0, "false_alarms_per_min": 0},
}
# 9 s, with a staircase trial every 1.5 s.
STAIRS = SHORT | {
    "mapping": {"n_sequences": 0},
    "task": {"kind": "staircase"},
    "staircase": {"interval_s": 0.1, "gap_s": 0.1, "response_s": 1.0, "n_down": 1},
}


def test_a_visit_with_an_abort_a_repeat_a_killed_run_and_a_killed_console_loses_nothing(tmp_path, screen):
    study = with_samples(tmp_path, RIG, stairs=STAIRS, odd={"extends": "oddity", "trials": {"n_practice": 2}})
    (study.root / "dataset_description.json").write_text('{"Name": "visit", "BIDSVersion": "1.11.0"}')
    arguments = ["--study", study.root, "--sub", "01", "--emulate"]

    with console(*arguments, "stairs:3", "odd:practice", display=screen) as first:
        first.wait_for(
            "Next: stairs, run 1", "Enter at the scanner: 33 volumes, TR 0.25 s", "tracker first: yes"
        )
        first.press("1234 5tbygrqxka", "Enter", "F5")
        first.wait_for("running", "Pulses", "deg off", "staircase at")
        first.press("1234 5tbygrqxka", "Enter", "F2", "F8")
        first.wait_for("Press F8 again", "attempt 1: running")
        first.press("F8")
        first.wait_for("REPEAT stairs, run 1, attempt 1", "incomplete: aborted", "left:")
        first.press("<b>coughed</b> é", "Enter")
        first.wait_for("Note: With 0:0", "<b>coughed</b> é")

        first.press("F6")
        first.wait_for("attempt 2: running", "staircase at")
        first.popen.kill()

    with console(*arguments, display=screen) as second:
        second.wait_for("run 1, attempt 2")
        with console(*arguments, display=screen) as third:
            third.wait_for("Another console is open")
        second.wait_for("stairs, run 1, attempt 2", "frames dropped")
        if "REPEAT" in second.text:  # a busy test machine drops frames
            second.press("F7")
        second.wait_for("Next: stairs, run 2", "1 of 4 runs done")

        second.press("F5")
        second.wait_for("run-02, attempt 1: running", "staircase at")
        (log,) = study.sourcedata.glob("sub-01/*_visit-001.jsonl")
        os.kill(read_journal(log).of("launch")[-1]["process"][0], signal.SIGKILL)
        second.wait_for("REPEAT stairs, run 2, attempt 1", "interrupted", "still on the host: 1")
        second.press("F9")
        second.wait_for("Tracker files fetched: 1")
        second.press("F7")
        second.wait_for("Next: stairs, run 3", "KEPT BY YOU")
        second.press("F4")
        second.wait_for("Next: odd-practice, run 1", "No scanner: 2 trials")
        second.press("F5")
        second.wait_for("Trials    1 of 2")
        second.wait_for("oddpractice, run 1, attempt 1")
        if "REPEAT" in second.text:
            second.press("F7")
        second.wait_for("The visit is done")
        second.press("Ctrl-Q")
        second.wait_for("log and notes")
        assert second.popen.wait() == 0

    practice, *attempts = study.attempts()
    logs = [read_runlog(attempt.sidecar) for attempt in attempts]
    assert [log.status for log in logs] == ["aborted", "complete", "interrupted"]
    assert logs[1].timing.n_pulses == 33
    counting = [read_runlog(path) for path in sorted(study.root.glob("sub-01/func/*_events.json"))]
    assert [(log.attempt, log.counts) for log in counting] == [(2, True), (1, True)]
    steps = [records(attempt, "staircase") for attempt in attempts]
    assert all(before[-1]["next"] == after[0]["shown"] for before, after in pairwise(steps))
    hosts = [attempt.tracker_file(True).read_text() for attempt in (*attempts, practice)]
    assert ["!CAL" in host for host in hosts] == [True, False, False, False]
    assert read_journal(log).of("note")[0]["text"].endswith("<b>coughed</b> é")
    assert bids_errors(study.root) == []


def test_alarms_show_during_a_run_and_a_run_that_cannot_start_says_why(tmp_path, screen):
    emulation = RIG["emulation"] | {"clock_error_ppm": 200_000, "asleep_at_s": 0}
    study = with_samples(tmp_path, RIG | {"emulation": emulation}, stairs=STAIRS | {"alarm_after_misses": 2})
    with console("--study", study.root, "--sub", "01", "--emulate", "stairs:1", display=screen) as own:
        own.wait_for("Next: stairs")
        (study.stimuli / "coffee.png").rename(tmp_path / "coffee.png")
        own.press("F5")
        own.wait_for("it recorded nothing", "Put the image there")
        (tmp_path / "coffee.png").rename(study.stimuli / "coffee.png")
        own.press("F5")
        own.wait_for("ALARM: Pulses come every 0.30", "ALARM: The participant stopped answering")
        own.press("F8", "F8")
        own.wait_for("REPEAT stairs", "The pulses show a TR of 0.3")


def test_the_live_view_agrees_with_the_log_however_the_journal_is_cut(tmp_path):
    seen = rehearse(make_study(tmp_path / "study", {"emulation": {"dropped_frames": 0.02}}))
    content, live = seen.result.attempt.journal.read_bytes(), Live(growing := tmp_path / "journal.jsonl")
    for start in range(0, len(content), 997):
        with growing.open("ab") as file:
            file.write(content[start : start + 997])
        live.read()
    timing, counts = seen.log.timing, live.counts
    assert (counts["pulse"], counts["frame"], counts["dropped"]) == (
        timing.n_pulses,
        timing.n_frames,
        timing.n_dropped,
    )
    assert (counts["right"], live.left_s) == (seen.log.behaviour.n_hits, 0)
    assert 0 < live.gaze()[1] < 0.6


def test_without_a_terminal_the_console_says_so(tmp_path):
    with python(*STRIATE, "session", "--study", make_study(tmp_path).root, "--sub", "01", "--emulate") as run:
        assert run.finish() == 1
    assert "needs a terminal" in run.output
