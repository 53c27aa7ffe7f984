"""Every format gives the trials, and so the betas, of the clean BIDS file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from striate.analysis.importing.events import import_events
from striate.analysis.trials import read_trials
from striate.cli.main import app
from striate.protocols.errors import StriateError


def saved(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def as_fsl(folder, rows):
    names = {name for *_, name in rows}
    return [saved(folder / f"{n}.txt", [f"{o}\t{d}\t1" for o, d, m in rows if m == n]) for n in names], {}


def as_prt(folder, rows, unit="msec", interval=lambda o, d: (o * 1000, (o + d) * 1000)):
    names = {name for *_, name in rows}
    lines = ["FileVersion: 2", f"ResolutionOfTime: {unit}", f"NrOfConditions: {len(names)}"]
    for name in names:
        own = ["{:.0f} {:.0f}".format(*interval(o, d)) for o, d, m in rows if m == name]
        lines += ["", name, len(own), *own, "Color: 1 2 3"]
    return saved(folder / "run.prt", lines), {}


def as_prt_volumes(folder, rows):
    """Volumes of 10 ms, so that every onset falls on one."""
    return as_prt(folder, rows, "Volumes", lambda o, d: (o * 100 + 1, (o + d) * 100))[0], {"tr_s": 0.01}


def as_floc(folder, rows):
    names, lines = sorted({name for *_, name in rows}), []
    for o, d, name in rows:
        lines.append(f"{o:e} \t {names.index(name) + 1} \t{name} \t8.000000e-01 8.000000e-01 0 ")
        lines.append(f"{o + d:e} \t 0 \tBaseline \t1 1 1 ")
    return saved(folder / "run.par", lines), {"format": "mrvista"} if "007" in names else {}


def as_fsfast(folder, rows):
    names = sorted({name for *_, name in rows})
    lines = [f"{o} {names.index(name) + 1} {d} 1.0 {name}" for o, d, name in rows]
    return saved(folder / "run.par", ["# run 1", *lines]), {"format": "fsfast"} if "007" in names else {}


def as_psychopy(folder, rows):
    lines = ["\ufeffKind,wait.started,wait.rt,image.started,image.stopped,", ',7.25,"[90.5, 92.5, 94.5]",,,']
    lines += [f"{name},,,{o + 99.75},{o + d + 99.75}," for o, d, name in rows]
    columns = {"onset_columns": ["image.started"], "end_columns": ["image.stopped"], "pulse": 2}
    columns |= {"condition_columns": ["Kind"], "zero_columns": ["wait.started", "wait.rt"]}
    return saved(folder / "run.csv", lines), columns


def as_milliseconds(folder, rows):
    lines = ["Stim Start;Length;Kind", *(f"{o * 1000 + 4000:.0f};{d * 1000:.0f};{n}" for o, d, n in rows)]
    columns = {"onset_columns": ["Stim Start"], "duration_columns": ["Length"], "condition_columns": ["Kind"]}
    return saved(folder / "run.csv", lines), columns | {"time_unit": "ms", "zero_s": 4}


WRITERS = [as_fsl, as_prt, as_prt_volumes, as_floc, as_fsfast, as_psychopy, as_milliseconds]


def rows_of(path):
    trials, _ = read_trials(path)
    return list(
        zip(trials.onset_s.tolist(), trials.duration_s.tolist(), trials.trial_type.tolist(), strict=True)
    )


def convert(writer, rows, folder, out):
    folder.mkdir()
    files, options = writer(folder, rows)
    return import_events(files, out, **options).path


def test_every_format_gives_the_same_trials_and_betas(dataset, fit, tmp_path):
    clean = fit(dataset)
    for index, writer in enumerate(WRITERS):
        events = dataset.file(index % 3 + 1, "events.tsv")
        rows = rows_of(events)
        events.unlink()
        assert rows_of(convert(writer, rows, tmp_path / writer.__name__, events)) == rows
    imported = fit(dataset)
    np.testing.assert_array_equal(imported.betas, clean.betas)
    np.testing.assert_array_equal(imported.trial_type, clean.trial_type)


LABELS = st.sampled_from(["face", "big cat", "007", "NA", "None", "maïs", "it's"])


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(300, 3000), st.integers(1, 2000), LABELS), min_size=1, max_size=8))
def test_any_run_survives_every_format(steps):
    rows, now = [], -300
    for gap, length, name in steps:
        rows.append(((now + gap) / 100, length / 100, name))
        now += gap + length
    with tempfile.TemporaryDirectory() as root:
        for writer in WRITERS:
            folder = Path(root, writer.__name__)
            assert rows_of(convert(writer, rows, folder, folder / "a_events.tsv")) == rows


def test_the_command_gives_haxbys_first_run_from_fsl_files(shared_data, tmp_path):
    files, out = sorted((shared_data / "lab-formats" / "fsl").glob("cond0*")), tmp_path / "a_events.tsv"
    done = CliRunner().invoke(app, ["import-events", *map(str, files), "--out", str(out)])
    (clean,) = (shared_data / "haxby-slice").glob("sub-01/func/*run-01_events.tsv")
    assert out.read_text() == clean.read_text()
    assert "all 8 15.000 s 265.000 s" in " ".join(done.stdout.split())
    with pytest.raises(StriateError, match=r"bold_mc\.par.*motion file.*<run>_motion\.par"):
        import_events([*files, files[0].with_name("bold_mc.par")], out)


@pytest.mark.parametrize(
    ("name", "count", "row"),
    [
        ("test05", 17, (16, 48, "faces")),
        ("test05_v2_msec", 115, (40.016, 1.984, "condition1")),
        ("test05_v2_vols_deconvolution", 115, (34, 2, "condition1")),
        ("test05_v3_msec_parametric_weights", 115, (34.008, 2.001, "condition1", 1.5)),
        ("test05_v3_tabs", 18, (6, 16, "Faces_LVF")),
        ("test05_v3_vols", 18, (6, 16, "Faces_LVF")),
        ("test06", 62, (87.903, 15.599, "Baseline")),
    ],
)
def test_real_protocols_are_read_whole(shared_data, tmp_path, name, count, row):
    protocol = shared_data / "lab-formats" / "brainvoyager" / f"sub-{name}.prt"
    events = import_events(protocol, tmp_path / "a_events.tsv", tr_s=2).events
    assert len(events) == count
    assert row in list(events.itertuples(index=False, name=None))


def test_a_real_psychopy_log_is_counted_from_the_chosen_pulse(shared_data, tmp_path):
    log, out = shared_data / "lab-formats" / "psychopy" / "builder_fmri_task.csv", tmp_path / "a_events.tsv"
    with pytest.raises(StriateError, match=r"(?s)e_state\.started.*current_rule.*scannerpulse\.rt") as asked:
        import_events(log, out)
    assert "e_iti" not in str(asked.value)
    result = import_events(
        log,
        out,
        onset_columns=["E_fixation.started", "P_fixation.started"],
        end_columns=["E_fixation.stopped", "P_fixation.stopped"],
        conditions=["E", "P"],
        zero_columns=["scannerPulse.started", "scannerPulse.rt"],
        pulse=5,
    )
    assert not any("confirm" in note for note in result.notes)
    raw = pd.read_csv(log)
    for name, events in result.events.groupby("trial_type"):
        start_s, end_s = (raw[f"{name}_fixation.{edge}"].dropna() for edge in ("started", "stopped"))
        np.testing.assert_allclose(events.onset, start_s - 11.9884909 - 499.1524501, rtol=0, atol=1e-6)
        np.testing.assert_allclose(events.duration, end_s - start_s, rtol=0, atol=1e-6)


def test_real_bids_files_get_one_condition_or_become_blocks(shared_data, tmp_path):
    folder, out = shared_data / "lab-formats" / "bids-events", tmp_path / "a_events.tsv"
    with pytest.raises(StriateError, match=r"import-events.*--condition NAME"):
        read_trials(folder / "genetics_ukbb_events.tsv")
    import_events(folder / "genetics_ukbb_events.tsv", out, conditions=["task"])
    assert rows_of(out)[:3] == [(5, 0, "task"), (15, 0, "task"), (30, 0, "task")]
    blocks = import_events(folder / "ds105_events.tsv", tmp_path / "b_events.tsv", join_gap_s=1.5).path
    assert (len(rows_of(blocks)), rows_of(blocks)[0]) == (8, (12, 22.5, "scissors"))
