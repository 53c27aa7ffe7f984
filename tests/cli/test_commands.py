"""The command, as a user types it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.studies import bids_errors

BIN = Path(sys.executable).parent


def striate(*arguments, **options):
    return subprocess.run([BIN / "striate", *map(str, arguments)], capture_output=True, text=True, **options)


def test_haxby_decodes_and_its_late_onsets_are_flagged(shared_data, tmp_path):
    bids = shared_data / "haxby-slice"
    (mask,) = bids.glob("derivatives/reference/sub-01/func/*_mask.nii.gz")
    fitted = striate("glm", bids, "--task", "objectviewing", "--mask", mask, "--out", tmp_path)
    assert re.search(r"Warning: The listed onsets appear [5-7][.\d]* s late", fitted.stdout)
    (betas,) = tmp_path.glob("*_betas.h5")
    assert striate("decode", betas, "--out", tmp_path).returncode == 0
    result = json.loads((tmp_path / "decoding.json").read_text())
    assert (result["n_trials"], result["chance"], result["p"]) == (96, 1 / 8, 1 / 1001)
    assert np.trace(result["confusion"]) >= 86

    striate("decode", betas, "--classes", "face", "house", "--permutations", 0, "--out", tmp_path)
    assert json.loads((tmp_path / "decoding.json").read_text())["classes"] == ["face", "house"]


def test_the_demo_makes_a_valid_study_and_a_report_with_screenshots(tmp_path):
    (folder := tmp_path / "mes études").mkdir()
    (folder / "striate-demo").mkdir()
    (folder / "numpy.py").write_text("raise SystemExit('shadowed')")
    done = striate("demo", cwd=folder, env={k: v for k, v in os.environ.items() if k != "DISPLAY"})
    assert done.returncode == 0, done.stderr
    report, study = Path(done.stdout.strip()), folder / "striate-demo-2"
    assert report.is_relative_to(study)
    assert 'alt="The screen during coffee_occluded"' in report.read_text("utf-8")
    (decoding,) = study.glob("derivatives/striate/sub-01/*V1V2_desc-lda_decoding.json")
    assert json.loads(decoding.read_text())["p"] < 0.01

    folder = study / "derivatives" / "striate" / "sub-01"
    found = {
        topic: section
        for path in folder.glob("*summary.json")
        for topic, section in json.loads(path.read_text())["sections"].items()
    }
    assert set(found) == {"regions", "prf", "patch", "context", "encoding", "geometry", "behaviour", "gaze"}
    page = report.read_text("utf-8")
    assert all(section["files"] and section["title"] in page for section in found.values())
    assert 'base64,"' not in page
    regions = pd.read_csv(study / "derivatives/regions/sub-01/sub-01_regions.tsv", sep="\t")
    assert set(regions.status) == {"ok"}
    assert len(regions) == 18
    for path in study.glob("derivatives/**/*.*"):
        assert tmp_path.name.encode() not in path.read_bytes(), path

    tasks = {path.name.split("_")[1] for path in study.glob("sub-01/*/*_events.tsv")}
    assert tasks >= {
        f"task-{t}" for t in ("occlusionblock", "retinotopy", "floc", "naturalvssynth", "oddity")
    }
    assert bids_errors(study) == []
    (study / "sub-01" / "func" / "sub-01_invented.tsv").write_text("x")
    assert bids_errors(study)


@pytest.mark.parametrize(
    "arguments",
    [
        ["glm", "nowhere", "--task", "x", "--out", "out"],
        ["glm", ".", "--task", "x", "--out", "out"],
        ["decode", "nothing.h5", "--out", "out"],
        ["analyze", "."],
        ["simulate", "."],
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(tmp_path, arguments):
    done = striate(*arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: [^\n]*\n", done.stderr)
    assert not list(tmp_path.iterdir())


def test_help_loads_no_scientific_library():
    code = "import sys, striate.cli.main; print(*{'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
