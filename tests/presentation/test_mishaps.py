"""Kills, full disks, lost devices and crashes: the stimulus goes on where it can, and no record is lost."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.presentation import run
from striate.presentation.export import export
from striate.presentation.journal_writer import JournalWriter
from striate.presentation.recover import recover
from striate.protocols.errors import StriateError
from striate.protocols.journal import read_journal
from striate.protocols.study import Attempt
from support.processes import HERE, striate_run
from support.rehearsal import Rehearsal, abort, rehearse
from support.studies import make_study, read_events, records, stamps

needs_dev_full = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
WINDOWLESS = [HERE / "windowless.py"]


def kill_after(study, delay_s):
    """Returns the last flip before the kill, and the time of every change of the stimulus."""
    with striate_run(study, "--emulate", "--headless", program=WINDOWLESS) as process:
        process.wait_for("Started")
        time.sleep(delay_s)
        process.popen.kill()
        process.finish()
    lines = [line for line in process.output.split("\n")[:-1] if line.startswith("flip [")]
    flips = [json.JSONDecoder().raw_decode(line[5:])[0] for line in lines]
    changes_s = [now[0] for before, now in pairwise(flips) if now[1] != before[1]]
    return flips[-1][0], np.array(changes_s)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL.")
def test_a_kill_loses_at_most_the_last_100_ms(tmp_path):
    delays_s = [0.66, 1.85, 2.47, 3.08]
    studies = [make_study(tmp_path / str(delay_s)) for delay_s in delays_s]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(kill_after, studies, delays_s))

    for study, (last_s, changes_s) in zip(studies, outcomes, strict=True):
        (found,) = recover(study.root)
        attempt, events = found.attempt, read_events(found.events)
        assert (found.log.status, found.log.complete, found.log.counts) == ("interrupted", False, False)
        assert set(changes_s[changes_s < last_s - 0.1]) <= set(stamps(attempt, "scene"))
        known_s = last_s - 0.1 - stamps(attempt, "pulse")[0]
        assert found.log.timing.recorded_s >= known_s
        assert found.log.timing.n_volumes >= known_s / 0.25
        assert len(events) >= max(1, (np.arange(0.5, 7, 1.2) + 0.02 < known_s).sum())
        assert recover(study.root) == []


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return rehearse(make_study(tmp_path_factory.mktemp("whole")))


@settings(max_examples=60)
@given(st.integers(0, 10_000) | st.integers(0, 250).map(lambda n: n * 997), st.booleans())
def test_a_journal_cut_at_any_byte_gives_the_events_before_the_cut(whole, tmp_path_factory, n_bytes, zeros):
    source = whole.result.attempt
    content = source.journal.read_bytes()
    kept = content[:n_bytes]
    cut = Attempt(source.run, 1, tmp_path_factory.mktemp("cut"))
    cut.journal.write_bytes(kept + b"\0" * 4096 * zeros)  # a power cut can leave zeros
    lacks_only_newline = content[n_bytes:].startswith(b"\n") and not zeros
    lines = [json.loads(line) for line in (kept + b"\n" * lacks_only_newline).split(b"\n")[:-1]]
    n_trials = sum(line["kind"] == "trial" and line["track"] == "stimulus" for line in lines)

    log = export(cut)
    assert (log is not None) == any(line["kind"] == "pulse" for line in lines)
    if log:
        events = read_events(cut.folder / "events.tsv")
        assert events.trial_type.tolist() == whole.events.trial_type[:n_trials].tolist()
        assert events.onset.tolist() == pytest.approx(whole.events.onset[:n_trials].tolist(), abs=0.001)
        assert log.complete == any(line["kind"] == "finished" for line in lines)


def test_a_damaged_line_costs_only_itself_and_is_reported(whole, tmp_path):
    lines = whole.result.attempt.journal.read_bytes().splitlines(keepends=True)
    index = next(i for i, line in enumerate(lines) if b'"gaze"' in line and i > 100)
    lines[index] = b"\xff" + lines[index][9:]
    copy = Attempt(whole.result.attempt.run, 1, tmp_path)
    copy.journal.write_bytes(b"".join(lines))
    assert export(copy).warnings == ["1 lines of the journal are damaged."]
    assert read_events(tmp_path / "events.tsv").onset.equals(whole.events.onset)


def fill_disk(copy):
    """Make the kernel answer every write to this copy with ENOSPC. Returns what undoes that."""
    descriptor = copy.file.fileno()
    real = os.dup(descriptor)
    with Path("/dev/full").open("wb") as full:
        os.dup2(full.fileno(), descriptor)
    return lambda: (os.dup2(real, descriptor), os.close(real))


def until_it_fails(*indices):
    def wait(seen):
        while not all(seen.journal.copies[i].fault for i in indices):
            time.sleep(0.005)

    return wait


@needs_dev_full
@pytest.mark.parametrize("index", [0, 1], ids=["study", "spare"])
def test_one_full_disk_is_announced_and_costs_nothing(whole, tmp_path, index):
    at = {3: lambda seen: fill_disk(seen.journal.copies[index]), 4: until_it_fails(index)}
    seen = rehearse(make_study(tmp_path), at=at)
    (alarm,) = seen.alarms
    assert "No space left on device" in alarm
    assert f"Records are safe in {seen.journal.copies[1 - index].path}" in alarm
    assert seen.told.index(alarm) < next(i for i, text in enumerate(seen.told) if "Stimulus complete" in text)
    assert seen.changes == whole.changes
    assert seen.events.equals(whole.events)
    assert seen.log.warnings == ["A copy of the journal could not be written. The run went on."]
    assert seen.result.attempt.rescued_journal.exists() == (index == 0)
    assert not seen.journal.copies[1].path.exists()


@needs_dev_full
def test_with_both_disks_full_the_run_ends_and_then_waits_for_space(whole, tmp_path):
    seen, undo = Rehearsal(), []

    def operator(message):
        seen.told.append(message)
        while "only in memory" in message and undo:
            undo.pop()()

    at = {3: lambda seen: undo.extend(map(fill_disk, seen.journal.copies)), 4: until_it_fails(0, 1)}
    rehearse(make_study(tmp_path), at=at, seen=seen, tell=operator)
    assert any("free some space now" in alarm for alarm in seen.alarms[:2])  # the copies fail in turn
    assert seen.events.equals(whole.events)
    assert read_journal(seen.result.attempt.best_journal).n_damaged == 0


def no_space(*_):
    raise OSError(28, "No space left on device")


def test_a_run_whose_files_could_not_be_written_is_not_repeated(whole, tmp_path, monkeypatch):
    study = make_study(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(run, "export", no_space)
        with pytest.raises(StriateError, match=r"Its journal is whole in .*striate recover"):
            rehearse(study)
    following = rehearse(study)
    assert following.told[0] == "Recovered sub-01_task-short_run-01, attempt 1: complete."
    assert following.result.attempt.run.number == 2
    assert read_events(study.bids_file(study.attempts()[0].run, "events.tsv")).equals(whole.events)


def test_an_earlier_attempt_that_cannot_be_recovered_does_not_block_the_next(tmp_path):
    study = make_study(tmp_path)
    attempt = rehearse(study, at={2: abort}).result.attempt
    attempt.sidecar.unlink()
    with attempt.journal.open("a") as file:
        file.write('{"kind": "pulse"}\n')
    seen = rehearse(study)
    assert "could not be recovered" in seen.alarms[0]
    assert seen.log.complete


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on file sizes to set.")
def test_a_journal_that_takes_no_header_stops_the_run_from_starting(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(StriateError, match="cannot be written"):
            JournalWriter(tmp_path / "journal.jsonl", tmp_path / "spare.jsonl", {"kind": "header"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_spare_folder_that_cannot_be_made_is_announced(tmp_path):
    seen = rehearse(make_study(tmp_path, {"spare_folder": "code/rig.toml/spare"}))
    assert (seen.log.status, seen.log.warnings) == ("complete", ["The journal has no spare copy."])


def test_a_lost_tracker_is_announced_and_the_stimulus_goes_on(whole, tmp_path):
    seen = rehearse(make_study(tmp_path, {"emulation": {"tracker_lost_at_s": 5}}))
    assert seen.alarms[0] == "ALARM: The eye tracker was lost. The run went on."
    assert f"on the host as {records(seen.result.attempt, 'tracker')[0]['edf']}" in seen.alarms[1]
    assert seen.changes == whole.changes
    assert seen.events.gaze_valid[0] > 0.7
    assert (seen.events.gaze_valid[4:] == 0).all()
    assert seen.events.fixation_break[4:].isna().all()


def test_a_closed_terminal_stops_nothing(whole, tmp_path):
    def closed(message):
        raise BrokenPipeError

    assert rehearse(make_study(tmp_path), tell=closed).events.equals(whole.events)


def test_a_crash_in_the_loop_still_gives_the_events_so_far(tmp_path):
    study = make_study(tmp_path)
    with pytest.raises(StriateError, match=r"The run failed \(ZeroDivisionError"):
        rehearse(study, at={3.5: lambda seen: 1 / 0})
    (attempt,) = study.attempts()
    events = read_events(study.bids_file(attempt.run, "events.tsv"))
    assert events.planned_onset.tolist() == [0.5, 1.7, 2.9]
    assert events.duration[2] == pytest.approx(0.6, abs=0.04)
    assert json.loads(attempt.sidecar.read_text())["Striate"]["status"] == "failed"


def test_a_target_cut_short_by_an_abort_is_no_miss(whole, tmp_path):
    seen = rehearse(make_study(tmp_path), at={float(whole.events.probe_onsets[2]) + 0.1: abort})
    assert seen.log.status == "aborted"
    assert seen.events.n_probes.tolist() == [1, 1, 0]
    assert seen.log.behaviour.n_probes == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals.")
def test_a_hangup_is_ignored_and_a_termination_aborts_cleanly(tmp_path):
    import signal

    study = make_study(tmp_path, blocks={"rest_s": 100})
    with striate_run(study, "--emulate", "--headless", program=WINDOWLESS) as process:
        process.wait_for("Started")
        process.popen.send_signal(signal.SIGHUP)
        process.popen.send_signal(signal.SIGTERM)
        assert process.finish() == 1
    assert "The run is incomplete: aborted" in process.output
    assert study.attempts()[0].sidecar.exists()
