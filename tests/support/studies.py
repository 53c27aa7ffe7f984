"""Small studies to run, and ways to read what a run left."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from striate.protocols.journal import read_journal
from striate.protocols.protocol import BUILTIN
from striate.protocols.study import Study

CARD_GREYS = {"top left": 20, "top right": 70, "bottom left": 170, "bottom right": 220}
# 12.1 s: six scene blocks with a red frame each, then a target and a surround block.
SHORT = {
    "extends": "occlusion-block",
    "tr_s": 0.25,
    "blocks": {"n_sequences": 1, "block_s": 1.2, "rest_s": 0.5},
    "mapping": {"n_sequences": 1},
    "task": {"response_s": 0.8},
}


def toml(values):
    def lines(table):
        return [f"{name} = {json.dumps(v)}" for name, v in table.items() if not isinstance(v, dict)]

    tables = [line for name, v in values.items() if isinstance(v, dict) for line in (f"[{name}]", *lines(v))]
    return "\n".join([*lines(values), *tables, ""])


def card():
    """A picture of the scenes' shape whose quadrants differ, so that any flip or turn shows."""
    greys = np.array(list(CARD_GREYS.values()), np.uint8).reshape(2, 2)
    return Image.fromarray(greys.repeat(80, axis=0).repeat(100, axis=1))


def make_study(folder, rig=None, **changes):
    """A study with `rig` and the protocol `short`. Its astronaut is the card; the other scenes are noise."""
    study = Study(folder)
    study.protocols.mkdir(parents=True)
    study.stimuli.mkdir()
    study.settings_file.write_text("")
    study.rig_file.write_text(toml(rig or {}))
    (study.protocols / "short.toml").write_text(toml(SHORT | changes))
    card().save(study.stimuli / "astronaut.png")
    rng = np.random.default_rng(0)
    for name in ("coffee", "rocket"):
        Image.fromarray(rng.integers(0, 200, (16, 20), np.uint8)).save(study.stimuli / f"{name}.png")
    return study


def with_samples(folder, rig=None, **protocols):
    """`make_study` with the sample synths, and further protocols by name."""
    study = make_study(folder, rig)
    shutil.copytree(BUILTIN / "stimuli", study.stimuli, dirs_exist_ok=True)
    for name, values in protocols.items():
        (study.protocols / f"{name}.toml").write_text(values if isinstance(values, str) else toml(values))
    return study


def bids_errors(root):
    command = [
        shutil.which("bids-validator-deno", path=Path(sys.executable).parent),
        root,
        "--format",
        "json",
    ]
    issues = json.loads(subprocess.run(command, capture_output=True).stdout)["issues"]["issues"]
    return [issue for issue in issues if issue["severity"] == "error"]


def records(attempt, kind):
    return read_journal(attempt.best_journal).of(kind)


def stamps(attempt, kind):
    return np.array([record["t"] for record in records(attempt, kind)])


def read_events(path):
    return pd.read_csv(path, sep="\t", dtype={"probe_onsets": str, "probe_response_times": str})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
