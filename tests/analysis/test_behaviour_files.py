"""From logs, tables and features files to the results of behaviour."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from striate.analysis.behaviour.accuracy import accuracy_table
from striate.analysis.behaviour.behaviour import analyse_behaviour, group_behaviour, run_observers
from striate.analysis.behaviour.blocks import behaviour_groups, behaviour_tasks, read_choices
from striate.analysis.behaviour.distances import fit_distances
from striate.analysis.behaviour.features import match_names, read_features
from striate.analysis.behaviour.observer import oddity_observer
from striate.analysis.behaviour.sources import chosen_trials
from striate.analysis.behaviour.trials import read_trial_table
from striate.analysis.sections import Section
from striate.cli.behaviour_commands import app
from striate.presentation.emulated_perception import write_planted_features
from striate.protocols.errors import StriateError
from striate.protocols.images import read_image
from striate.protocols.study import Study
from support.rehearsal import abort, rehearse
from support.studies import with_samples

RIG = {"screen": {"size_px": [128, 96], "refresh_hz": 24}, "emulation": {"glances_per_min": 10}}
TABLE = "sub,class,odd_place,response,response_time\n01,cat,1,1,0.5\n01,cat,2,3,1.5\n"
PAIRS = "class,file_1,file_2,file_3,file_4,natural_place,response\ncat,n,a,b,c,1,1\n"


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory):
    protocols = {
        name: {"extends": design, "trials": {"n_trials": 30, "n_practice": 2}}
        for name, design in (("odd", "oddity"), ("pairs", "dissimilarity"))
    }
    study = with_samples(tmp_path_factory.mktemp("behaviour"), RIG, **protocols)
    rehearse(study, "odd", practice=True, track=False)
    rehearse(study, "odd", at={5.0: abort}, track=False)
    rehearse(study, "odd")
    rehearse(study, "odd", "02", ses="b", track=False)
    rehearse(study, "odd", "03", at={5.0: abort}, track=False)
    rehearse(study, "pairs", track=False)
    write_planted_features(study.root, study.root / "planted.npz")
    return study


@pytest.fixture
def study(rehearsed, tmp_path):
    ignored = shutil.ignore_patterns("sourcedata", "*.gz")
    return Study(shutil.copytree(rehearsed.root, tmp_path / "study", ignore=ignored))


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not saved, which is most of the time."""
    monkeypatch.setattr(Section, "add_figure", lambda self, out, name, *rest: self.figures.update({name: ""}))


def table_of(folder, text):
    (path := folder / "trials.csv").write_text(text)
    return read_trial_table(path)


def results(out, name):
    (path,) = out.rglob(f"*{name}.tsv")
    return pd.read_csv(path, sep="\t")


def test_only_finished_trials_of_the_attempts_that_count_are_read(study):
    assert list(behaviour_tasks(study)) == [("01", "odd"), ("01", "pairs"), ("02", "odd")]
    events = pd.read_csv(study.root / "sub-01/beh/sub-01_task-odd_run-01_events.tsv", sep="\t")
    choices, done = read_choices(study, "odd", ["01"]), events[events.outcome == "done"]
    assert choices.n_aborted == len(events) - len(done) > 0
    whole = accuracy_table(choices).iloc[0]
    assert (whole.n_trials, whole.n_answered) == (30, done.response.notna().sum())
    assert (whole.accuracy, whole.response_s) == pytest.approx(
        (done.correct.mean(), done.response_time.mean())
    )
    with pytest.raises(StriateError, match="no block of odd by sub-03"):
        read_choices(study, "odd", ["03"])
    study.settings_file.write_text('[analysis]\nskip_runs = ["sub-02_task-odd_run-01"]')
    assert ("02", "odd") not in behaviour_tasks(Study(study.root))


def test_real_and_emulated_participants_are_never_one_group(study, tmp_path):
    (sidecar,) = study.root.glob("sub-02/ses-b/beh/*_events.json")
    sidecar.write_text(sidecar.read_text().replace('"emulated": true', '"emulated": false'))
    groups = behaviour_groups(behaviour_tasks(study))
    assert (groups["odd", True], groups["odd", False]) == (["01"], ["02"])
    assert [own.emulated for own in chosen_trials(study.root, ["oddity"], None, []).values()] == [False, True]
    with pytest.raises(StriateError, match="one is emulated and one is real"):
        group_behaviour(study, "odd", ["01", "02"], tmp_path / "out", "group")
    assert not (tmp_path / "out").exists()


def test_a_participants_results_are_labelled_and_name_no_folder(study, tmp_path):
    section = analyse_behaviour(study, "01", "pairs", {}, out := tmp_path / "out", "sub-01/sub-01_task-pairs")
    assert {path.relative_to(out).as_posix() for path in out.rglob("*.*")} == set(section.files)
    assert len(section.figures) == 2
    assert "(emulated)" in section.headline
    record = (out / "sub-01/sub-01_task-pairs_distances.json").read_text()
    assert (json.loads(record)["format_version"], json.loads(record)["settings"]["anchor"]) == (1, 0)
    assert str(tmp_path) not in record + section.model_dump_json()
    assert results(out, "distances").emulated.all()


@pytest.mark.usefixtures("undrawn")
def test_a_region_that_saw_matched_synths_is_an_observer_and_a_useless_one_a_warning(study, tmp_path):
    (planted,) = read_features(study.root / "planted.npz").values()
    region = {file: own for file, own in planted.items() if "matched" in file or "natural" in file}
    section = analyse_behaviour(study, "01", "odd", {"V4": region, "V1": {}}, tmp_path / "out", "own")
    trials = read_choices(study, "odd", ["01"]).trials.query(
        "answered and layer == 'pool4' and grid == '1x1'"
    )
    n_seen = (~(trials.file_1 + trials.file_2 + trials.file_3).str.contains("_s[34]")).sum()
    assert results(tmp_path / "out", "betas")[["features", "n_choices"]].to_numpy().tolist() == [
        ["V4", n_seen]
    ]
    assert [own.split()[0] for own in section.warnings[:2]] == ["V1", "V4:"]


def test_features_that_cover_no_shown_trial_run_on_those_that_they_allow(study):
    (planted,) = read_features(study.root / "planted.npz").values()
    choices = read_choices(study, "odd", ["01"])
    choices = replace(choices, trials=choices.trials.query("`class` != 'brick'"))
    found = oddity_observer(choices, {file: own for file, own in planted.items() if "brick" in file})
    assert (found.accuracy.n_trials[0], found.accuracy.oddest[0]) == (1, 1)
    assert np.isnan([found.beta.value, found.accuracy.participants[0]]).all()


@pytest.mark.usefixtures("undrawn")
def test_the_command_fits_the_planted_beta_and_runs_a_task_with_no_choices_on_all_its_trials(study, tmp_path):
    arguments = ["observer", study.root, "--features", study.root / "planted.npz", "--out", tmp_path / "out"]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    betas = results(tmp_path / "out", "group-emulated_task-odd_betas")
    assert betas.participant.tolist() == ["all", "sub-01", "sub-02"]
    assert betas.beta_low[0] < 12 < betas.beta_high[0]
    whole = results(tmp_path / "out", "stimuli_task-categoryoddity_observer").iloc[0]
    assert (whole.n_trials, whole.oddest) == (1 * 8 + 2 * 6 * 6, 1)


@pytest.mark.usefixtures("undrawn")
def test_last_layers_are_compared_from_the_file_that_striate_features_writes(study, tmp_path):
    (planted,) = read_features(study.root / "planted.npz").values()
    with h5py.File(path := tmp_path / "saved.h5", "w") as file:
        file["file"] = [name.removeprefix("synths/") for name in planted]
        file["last_conv"] = list(planted.values())
        file["last_fc"] = np.random.default_rng(0).normal(size=(len(planted), 20))
        file.attrs.update(network="net", format_version=1)
    (section,) = run_observers(study.stimuli / "synths", tmp_path / "out", [path], task="oddity", beta=0)
    layers = results(tmp_path / "out", "layers").set_index("network_layer")
    assert layers.oddest["last_conv"] == 1 > 0.6 > layers.oddest["last_fc"]
    assert layers.fitted.tolist() == pytest.approx([1 / 3] * 2, abs=1e-5)
    assert "stimuli_task-oddity_layers" in section.figures


class Channels:
    """In place of a network: its layers are the red and the blue pixels."""

    size_px = 32

    def __init__(self, network, layers):
        self.layers = layers

    def table(self, images, n_images, progress):
        images = [np.atleast_3d(image) for image in images]
        return {layer: [image[..., -i].ravel() for image in images] for i, layer in enumerate(self.layers)}


@pytest.mark.usefixtures("undrawn")
def test_the_settings_networks_see_the_images_that_the_group_saw(study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "striate.synthesis.features", SimpleNamespace(Extractor=Channels))
    monkeypatch.setitem(sys.modules, "striate.synthesis.networks", SimpleNamespace(network_config=str))
    study.settings_file.write_text('[behaviour]\nnetworks = ["net"]')
    group_behaviour(study, "odd", ["01", "02"], tmp_path / "out", "group")
    choices = read_choices(study, "odd", ["01", "02"])
    files = set(choices.files().flat)
    red = {file: np.atleast_3d(read_image(study.stimuli / file, (32, 32)))[..., 0] for file in files}
    found = results(tmp_path / "out", "observer").query("features == 'net last_conv'")
    assert found.oddest.tolist() == pytest.approx(oddity_observer(choices, red).accuracy.oddest, abs=1e-5)
    shutil.copy(study.stimuli / max(files), study.stimuli / min(files))
    with pytest.raises(StriateError, match=f"{min(files)} has changed since it was shown"):
        group_behaviour(study, "odd", ["01", "02"], tmp_path / "out", "group")


def test_the_analysis_needs_no_torch():
    code = "import sys, striate.analysis.behaviour.behaviour; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_unanswered_trials_are_left_out_or_wrong_and_practice_is_ignored(tmp_path):
    text = "Subject;Correct;RT;practice\na;TRUE;0.5;0\na;false;1.5;0\na;;;0\na;1;1;0\na;0;9;1\n"
    choices = table_of(tmp_path, text)
    omitted, wrong = (accuracy_table(choices, own).iloc[0] for own in ("omit", "wrong"))
    assert (omitted.accuracy, wrong.accuracy, wrong.response_s, wrong.n_answered) == (2 / 3, 1 / 2, 1, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace(",2,3,", ",2,0,"), "line 3: response is '0'. Write 1 to 3"),
        (TABLE.replace(",2,3,", ",,3,"), "line 3: odd_place"),
        (TABLE.replace("0.5", "500").replace("1.5", "1500"), "not milliseconds"),
        (TABLE.replace("0.5", "-1"), "line 2: response_time is '-1'"),
        (TABLE.replace("cat", "Cat", 1), "line 3: class is 'cat'.*'Cat'"),
        (TABLE.replace("cat", "=1+1"), "Start it with a letter"),
        (TABLE.replace("01,", ",", 1), "line 2: sub"),
        (TABLE.replace("odd_place", "odd"), "no column 'odd_place'"),
        (TABLE.replace("class", "subject"), "sub and subject"),
        (TABLE.splitlines()[0], "no trial that counts"),
        ("odd_place,response,correct\n1,2,1\n", "disagrees"),
        ("correct,odd_category\n1,cats\n1,\n", "mixed tasks"),
        ("response,odd_place,natural_place\n1,1,\n1,,2\n", "mixed tasks"),
        ("correct,emulated\n1,1\n1,0\n", "line 3: emulated"),
        (PAIRS.replace(",b,", ",a,"), "has that image twice"),
        (PAIRS.replace(",b,", ",C:\\b,"), "from the folder of stimuli"),
        (PAIRS.replace(",b,", ",,"), "file_3 is 'n/a'"),
        (PAIRS + "cat,a,n,b,c,,2\n", "line 3: file_2 is 'n'.*never a synth"),
        (PAIRS + "cat,a,d,b,c,1,2\n", "line 3: file_1 is 'a'.*one natural image"),
        (TABLE, "no answered dissimilarity trial"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(StriateError, match=f"trials.csv.*{message}"):
        fit_distances(table_of(tmp_path, text))


def test_a_features_file_needs_a_name_for_each_row_and_is_never_unpickled(tmp_path):
    np.save(path := tmp_path / "own.npy", np.eye(3))
    with pytest.raises(StriateError, match=r"one a line, in .*own\.txt"):
        read_features(path)
    for names, message in (("a\nb", "but 2 images"), ("a\nb\na", "2 rows for 'a'")):
        path.with_suffix(".txt").write_text(names)
        with pytest.raises(StriateError, match=message):
            read_features(path)
    path.with_suffix(".txt").write_text("a\r\nx\\b\r\n\r\nc\r\n")
    assert read_features(path)["own"]["x/b"].tolist() == [0, 1, 0]
    np.savez(path := tmp_path / "own.npz", names=np.array(["a", {}], object), values=np.eye(2))
    with pytest.raises(StriateError, match="never unpickled"):
        read_features(path)


def test_a_name_without_its_folder_matches_only_if_it_is_unambiguous():
    files, keys = (
        ["a/1.png", "a/2.png", "b/2.png", "a/3.png", "4.png"],
        ["1.png", "2.png", "b/3.png", "x/4.png"],
    )
    assert match_names(files, keys) == {"a/1.png": "1.png", "4.png": "x/4.png"}
