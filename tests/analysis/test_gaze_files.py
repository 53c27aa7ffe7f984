"""Every tracker's format is read as it was recorded, or refused in words."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from striate.analysis.gaze.asc import parse_asc
from striate.analysis.gaze.formats import read_gaze
from striate.analysis.gaze.gaze import analyse_file
from striate.analysis.gaze.results import counts
from striate.analysis.gaze.runs import RunGaze
from striate.analysis.gaze.screens import View, choose_view, in_degrees
from striate.cli.main import app
from striate.protocols.errors import StriateError

ASC = """** CONVERTED FROM a.edf
MSG\t90 DISPLAY_COORDS 0 0 999 799
   5276.9  200.85 -27.053
START\t100 \tRIGHT\tSAMPLES\tEVENTS
SAMPLES\tGAZE\tRIGHT\tRATE\t 500.00\tTRACKING\tCR
100\t  600.0\t  300.0\t 900.0\t...
MSG\t112 10 sent late
102\t   .\t   .\t    0.0\t...
EBLINK R 102\t102\t2
END\t103 \tSAMPLES\tEVENTS\tRES\t  40.00\t  40.00
START\t200 \tLEFT\tRIGHT\tSAMPLES\tEVENTS
SAMPLES\tGAZE\tLEFT\tRIGHT\tRATE\t 500.00\tTRACKING\tCR
200\t  -5.5\t  2.0\t 900.0\t  3.0\t  4.0\t 900.0\t.....
202\t  1.0\t  2.0\t 0.0\t  3.0\t  4.0\t 900.0\t.....
END\t203 \tSAMPLES\tEVENTS\tRES\t  41.00\t  41.00
"""
VIEWPOINT = """3\tScreenSize\t400\t300
3\tViewingDistance\t800
5\tTotalTime\tDeltaTime\tX_Gaze\tY_Gaze\tRegion\tPupilWidth\tQuality\tCount\tMarker
10\t  0.0000\t 0.0\t0.7500\t0.2500\t-1\t0.12\t1\t1
12\t  0.0100\tshow face
10\t  0.0167\t16.7\t0.5000\t0.5000\t2,3\t0.12\t0\t2\tS
10\t  0.0333\t16.7\t0.1000\t0.9000\t-1\t0.00\t4\t3\t
10\t  0.0500\t16.7\t0.5000\t0.5000\t-1\t0.12\t2\t4
"""


def saved(folder, text, name="gaze.asc"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def test_real_asc_files_give_their_line_counts(shared_data):
    for row in pd.read_csv(shared_data / "eyelink" / "counts.tsv", sep="\t").itertuples():
        recording = read_gaze(shared_data / "eyelink" / row.file)
        found = counts(RunGaze("", recording, View(""), None))
        assert (found["sampling_hz"], found["eyes"]) == (row.rate_hz, row.eyes.lower().split("+"))
        names = ("recordings", "samples", "fixations", "saccades", "blinks", "messages")
        expected = [row.blocks, row.samples, row.fixations, row.saccades, row.blinks, row.messages]
        assert [found[f"n_{name}"] for name in names] == expected
        assert found["n_missing"][found["eyes"][0]] == row.samples_first_x_missing
        assert np.diff(recording.time_s).min() == pytest.approx(1 / row.rate_hz)


def test_an_edf_file_agrees_with_eyelinkio_but_keeps_the_pause_between_recordings(shared_data):
    import eyelinkio

    path = shared_data / "eyelink" / "test_raw.edf"
    recording, other = read_gaze(path), eyelinkio.read_edf(path)
    assert (recording.eyes, recording.sampling_hz, recording.extent[2:]) == (["left"], 1000, (1920, 1080))
    np.testing.assert_allclose(recording.xy[:, 0], other["samples"][:2].T, atol=0.051)
    assert len(recording.messages) == len(other["discrete"]["messages"])
    assert recording.n_recordings == 2
    assert np.diff(recording.time_s).max() > 0.1


def test_recordings_with_different_eyes_share_one_clock(tmp_path):
    recording = read_gaze(saved(tmp_path, ASC))
    assert recording.time_s.tolist() == [0.1, 0.102, 0.2, 0.202]
    np.testing.assert_array_equal(
        recording.xy[..., 0].T, [[np.nan, np.nan, -5.5, np.nan], [600, np.nan, 3, 3]]
    )
    assert recording.messages[1] == (0.102, "sent late")
    # 100 pixels right and up, at 40 to the degree.
    degrees = in_degrees(recording, choose_view(recording, [], tmp_path))
    np.testing.assert_allclose(degrees[0, 1], [2.5, 2.5], atol=0.002)


@pytest.mark.parametrize("text", [ASC, VIEWPOINT])
def test_line_ends_a_byte_order_mark_and_compression_change_nothing(tmp_path, text):
    plain = read_gaze(saved(tmp_path, text))
    other = read_gaze(saved(tmp_path, gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")), "a.gz"))
    np.testing.assert_array_equal(plain.xy, other.xy)
    assert (plain.messages, plain.size_over_distance) == (other.messages, other.size_over_distance)


def test_viewpoint_gives_markers_quality_and_geometry(tmp_path):
    recording = read_gaze(saved(tmp_path, VIEWPOINT, "a.txt"))
    assert (recording.sampling_hz, recording.eyes) == (60, ["A"])
    assert recording.messages == [(0.01, "show face"), (0.0167, "S")]
    degrees = in_degrees(recording, choose_view(recording, [], tmp_path))[:, 0]
    np.testing.assert_allclose(
        degrees, [np.degrees(np.arctan([1 / 8, 0.75 / 8])), [0, 0], [np.nan] * 2, [0, 0]]
    )


def test_viewpoint_with_two_eyes_uses_their_corrected_gaze(tmp_path):
    header = "5" + "\tTotalTime\tX_Gaze\tY_Gaze\tX_CorrectedGaze\tY_CorrectedGaze\tQuality" * 2
    rows = [
        f"10\t{t}\t0\t0\t0.1\t0.2\t0\t{t}\t0\t0\t0.3\t0.4\t{quality}" for t, quality in [(0, 0), (0.01, 5)]
    ]
    recording = read_gaze(saved(tmp_path, "\n".join([header, *rows])))
    np.testing.assert_array_equal(recording.xy, [[[0.1, 0.2], [0.3, 0.4]], [[0.1, 0.2], [np.nan] * 2]])


def test_without_geometry_the_command_counts_and_says_what_is_missing(tmp_path):
    path, out = saved(tmp_path, ASC.replace("RES", "").replace("DISPLAY_COORDS", "X")), tmp_path / "out"
    screen = ["--screen-cm", "40", "30", "--distance-cm", "80", "--screen-px", "1000", "800"]
    assert CliRunner().invoke(app, ["gaze", str(path), "--out", str(out), *screen]).exit_code == 0
    assert json.loads((out / "gaze.json").read_text())["n_movements"] == 0
    said = CliRunner().invoke(app, ["gaze", str(path), "--out", str(out)]).output
    found = json.loads((out / "gaze.json").read_text())
    assert (found["n_samples"], found["sampling_hz"], found["n_movements"]) == (4, 500, None)
    assert "--distance-cm" in said
    assert "--screen-px" in said
    assert not list(out.rglob("*.png"))


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("a.asc", "", {}, "neither EyeLink's"),
        ("a.asc", ASC.replace("600.0", "600,0"), {}, "600,0"),
        ("a.asc", ASC.replace("GAZE", "HREF"), {}, "HREF samples"),
        ("a.asc", ASC.replace("500.00", "250.00", 1), {}, r"rates \[250.0, 500.0\]"),
        ("a.asc", ASC + ASC, {}, "joined"),
        ("a.asc", ASC, {"screen_px": (1920, 1080)}, "1000 x 800 pixels, not the 1920 x 1080"),
        ("a.asc", ASC, {"distance_cm": 60}, "together"),
        ("a.asc", ASC, {"radius_deg": -1}, "radius_deg"),
        ("a.asc", ASC, {"zero": "S"}, "--events"),
        ("a.asc.gz", gzip.compress(ASC.encode(), mtime=0)[:-20], {}, "cannot be unpacked"),
        ("a.edf", ASC, {}, "edf2asc"),
        ("a.txt", VIEWPOINT.replace("X_Gaze", "X"), {}, "X_Gaze"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, name, content, options, words):
    with pytest.raises(StriateError, match=words):
        analyse_file(saved(tmp_path, content, name), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_bids_recording_that_leaves_out_a_pause_is_refused_rather_than_shifted(tmp_path):
    sidecar = {"SamplingFrequency": 100, "StartTime": 0, "RecordedEye": "left"}
    sidecar |= {"SampleCoordinateSystem": "gaze-on-screen", "x_coordinate": {"Units": "pixel"}}
    sidecar |= {"Columns": ["timestamp", "x_coordinate", "y_coordinate"]}
    saved(tmp_path, json.dumps(sidecar), "a_physio.json")

    def read(pause):
        rows = [f"{10 * i}\t1\t1\n" if not 30 <= i < 60 else pause for i in range(100)]
        return read_gaze(saved(tmp_path, gzip.compress("".join(rows).encode()), "a_physio.tsv.gz"))

    assert read("n/a\tn/a\tn/a\n").time_s[-1] == 0.99
    with pytest.raises(StriateError, match="from 290 to 600 at line 31"):
        read("")


def test_events_that_miss_the_recording_are_refused(tmp_path):
    events = saved(tmp_path, "onset,duration,trial_type\n2000,500,a\n4000,500,b", "ms.csv")
    with pytest.raises(StriateError, match="that they are seconds"):
        analyse_file(saved(tmp_path, ASC), tmp_path, events=events, zero="sent")


@settings(max_examples=20)
@given(st.integers(ASC.index("END"), len(ASC) - 1))
def test_a_file_cut_anywhere_gives_the_start_of_the_whole(length):
    whole, part = (parse_asc(text.encode(), "a.asc") for text in (ASC, ASC[:length]))
    np.testing.assert_array_equal(part.xy[:, -1], whole.xy[: len(part.xy), -1])
