"""The pylink adapter, against the real pylink in dummy mode and against a scripted link."""

import gzip
import inspect
import json
from itertools import count, dropwhile, takewhile

import numpy as np
import pandas as pd
import pytest

from striate.presentation import devices, eyelink
from striate.presentation.clock import VirtualClock
from striate.presentation.emulated_eyelink import EmulatedLink, EyeSample
from striate.presentation.eyelink import MISSING_DATA, EyeLink
from striate.protocols.errors import StriateError
from striate.protocols.rig import Rig
from support.rehearsal import rehearse
from support.studies import make_study, stamps

TRIAL = {"kind": "trial", "track": "stimulus", "trial": 0, "trial_type": "café\n" + "x" * 200}


@pytest.fixture
def pylink():
    return pytest.importorskip("pylink")


def test_the_real_pylink_accepts_every_call(pylink, tmp_path):
    clock = VirtualClock()
    tracker = EyeLink(pylink.EyeLink(None), Rig(), clock)
    tracker.prepare()
    assert tracker.start()["eyes"] == ("left", "right")
    tracker.watch([TRIAL, TRIAL | {"kind": "trial_end"}, {"kind": "pulse", "t": 0.0}])
    assert (tracker.poll()[0], tracker.lost) == ([], False)
    clock.sleep_until(1.0)
    assert (tracker.poll()[0], tracker.lost) == ([], True)
    with pytest.raises(StriateError, match=f"did not arrive whole. It is on the host as {tracker.edf_name}"):
        tracker.fetch(tmp_path / "tracker.edf")
    tracker.close()


def test_the_stand_in_has_nothing_that_pylink_lacks(pylink):
    def calls(kind):
        return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}

    assert calls(EmulatedLink) <= set(dir(pylink.EyeLink))
    assert calls(EyeSample) <= set(dir(pylink.Sample)) | set(dir(pylink.tracker.SampleData))
    assert (pylink.SAMPLE_TYPE, pylink.MISSING_DATA) == (eyelink.SAMPLE_TYPE, MISSING_DATA)


def test_a_host_that_does_not_answer_gives_one_message(pylink, monkeypatch):
    def refuse(address):
        raise RuntimeError("Could not connect")

    monkeypatch.setattr(pylink, "EyeLink", refuse)
    with pytest.raises(StriateError, match=r"No EyeLink answers at 127\.0\.0\.1.*--no-tracker"):
        eyelink.connect("127.0.0.1")


def scripted(samples, rate_hz=500):
    clock = VirtualClock()
    link = EmulatedLink(map(EyeSample._make, samples), rate_hz, clock)
    return EyeLink(link, Rig(), clock), link, clock


def test_missing_gaze_and_a_closed_pupil_are_both_missing():
    tracker, _, clock = scripted([(0, 10, 20, 900), (2, MISSING_DATA, MISSING_DATA, 900), (4, 10, 20, 0)])
    tracker.start()
    clock.sleep_until(0.01)
    samples, zero_s = tracker.poll()
    assert [sample[1:] for sample in samples] == [[10, 20, 900], [None] * 3, [None] * 3]
    assert [zero_s + sample[0] / 1000 for sample in samples] == pytest.approx([0, 0.002, 0.004])


def test_names_and_messages_keep_to_the_hosts_limits():
    tracker, link, _ = scripted([])
    tracker.watch([TRIAL])
    message = link.lines[-1].split(" ", 1)[1]
    assert message.startswith(r"ONSET stimulus 0 caf\xe9\nxx")
    assert len(message) == 130
    assert len(tracker.edf_name.removesuffix(".EDF")) == 8
    assert tracker.edf_name != scripted([])[0].edf_name


def test_a_tracker_that_reports_no_rate_does_not_start():
    with pytest.raises(StriateError, match="no sampling rate"):
        scripted([], MISSING_DATA)[0].start()


def run_with_eye(folder, monkeypatch, samples, rate_hz=500):
    monkeypatch.setattr(devices, "restless_eye", lambda *_: map(EyeSample._make, samples))
    study = make_study(folder, {"emulation": {"gaze_hz": rate_hz}}, fixation={"hold_start_s": 2})
    seen = rehearse(study)
    path = study.bids_file(seen.result.attempt.run, "recording-eye1_physio.tsv.gz")
    sidecar = json.loads(path.with_suffix("").with_suffix(".json").read_text())
    gaze = pd.read_csv(path, sep="\t", names=sidecar["Columns"])
    return seen, gaze.assign(onset=sidecar["StartTime"] + gaze.index / sidecar["SamplingFrequency"])


def test_a_glance_marks_its_block_and_lies_at_its_time_in_the_gaze_file(tmp_path, monkeypatch):
    samples = ((ms, 712 if 3000 <= ms < 3300 else 512, 384, 900) for ms in count(0, 2))
    seen, gaze = run_with_eye(tmp_path, monkeypatch, samples)
    true_s = seen.scanner_time(3.0, 0.25)
    assert gaze.onset[gaze.x_coordinate == 712].iloc[0] == pytest.approx(true_s, abs=0.001)
    assert 1.7 < true_s + 0.15 < 2.9
    assert seen.events.fixation_break.tolist() == [0, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("arrives_ms", "ready_s", "warned"), [(1000, 1.3, False), (9000, 2.0, True)])
def test_the_start_waits_for_fixation_but_not_for_ever(tmp_path, monkeypatch, arrives_ms, ready_s, warned):
    samples = ((ms, 100 if ms < arrives_ms else 512, 384, 900) for ms in count(0, 2))
    seen, _ = run_with_eye(tmp_path, monkeypatch, samples)
    assert stamps(seen.result.attempt, "ready")[0] == pytest.approx(ready_s, abs=0.04)
    assert any("No steady fixation" in message for message in seen.told) == warned


@pytest.mark.parametrize(("name", "rate_hz"), [("mono2000", 2000), ("monoRemote500", 500)])
def test_a_real_recording_comes_out_sample_for_sample(shared_data, tmp_path, monkeypatch, name, rate_hz):
    with gzip.open(shared_data / "eyelink" / f"{name}.asc.gz", "rt") as file:
        lines = dropwhile(lambda line: not line.startswith("START"), file)
        rows = [line.split()[:4] for line in lines if line[0].isdigit()]
    first_ms = float(rows[0][0])
    rows = takewhile(lambda row: float(row[0]) < first_ms + 12_000, rows)
    samples = np.array([[MISSING_DATA if cell == "." else float(cell) for cell in row] for row in rows])
    samples[:, 0] -= first_ms

    _, gaze = run_with_eye(tmp_path, monkeypatch, samples.tolist(), rate_hz)
    valid, kept = samples[samples[:, 3] > 0], gaze.dropna()
    np.testing.assert_array_equal(kept[["x_coordinate", "y_coordinate", "pupil_size"]], valid[:, 1:])
    assert abs(kept.timestamp - gaze.timestamp[0] - valid[:, 0]).max() <= 500 / rate_hz + 0.25
