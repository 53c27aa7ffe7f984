import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from striate.analysis.betas import Betas
from striate.analysis.decode import decode
from striate.analysis.decoding import decode_patterns
from striate.analysis.glm import fit_glm
from striate.localizers.planning import plan_run
from striate.protocols.errors import StriateError
from support.datasets import SHAPE, save_image

NAMES = np.array(["a", "b", "c"])


def patterns(counts, signal, seed=0, n_units=40):
    """`counts` gives each run's number of trials of each class."""
    rng = np.random.default_rng(seed)
    labels = np.concatenate([rng.permutation(np.repeat(np.arange(len(own)), own)) for own in counts])
    betas = signal * rng.normal(size=(3, n_units))[labels] + rng.normal(size=(len(labels), n_units))
    return Betas(betas.astype("f4"), NAMES[labels], np.repeat(np.arange(len(counts)), np.sum(counts, axis=1)))


@pytest.mark.parametrize("classifier", ["lda", "svm"])
def test_a_planted_pattern_is_found_despite_run_offsets(classifier):
    data = patterns([(6, 6, 6)] * 4, 0.6)
    offsets = 20 * np.random.default_rng(1).normal(size=(4, 40))
    result = decode_patterns(
        replace(data, betas=data.betas + offsets[data.run]), classifier=classifier, permutations=99
    )
    assert result.centred_runs
    assert result.accuracy > 0.9
    assert result.p == 1 / 100


def test_unequal_runs_are_not_centred_and_match_a_scikit_learn_pipeline():
    data = patterns([(12, 2, 2), (2, 12, 2), (3, 3, 0), (8, 2, 5)], 0.35)
    model = make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced"))
    expected = cross_val_predict(model, data.betas, data.trial_type, groups=data.run, cv=LeaveOneGroupOut())
    result = decode_patterns(data, classifier="svm", permutations=0)
    assert not result.centred_runs
    assert result.confusion == confusion_matrix(data.trial_type, expected).tolist()
    assert result.accuracy == pytest.approx(balanced_accuracy_score(data.trial_type, expected))
    assert result.p is None


@pytest.mark.parametrize("counts", [[(6, 6, 6)] * 4, [(12, 3, 3), (10, 4, 2), (12, 2, 4)]])
def test_noise_decodes_at_chance_with_honest_p_values(counts):
    results = [decode_patterns(patterns(counts, 0, seed), permutations=99) for seed in range(200)]
    assert np.mean([result.accuracy for result in results]) == pytest.approx(1 / 3, abs=0.015)
    assert 3 <= sum(result.p <= 0.05 for result in results) <= 18


def test_what_leaks_from_neighbours_is_not_significant_once_the_order_rule_is_kept():
    kept = ignored = 0
    for seed in range(30):
        plans = [plan_run("occlusion-block", sub=str(seed), run=run) for run in (1, 2, 3, 4)]
        events, schedule = [plan.events() for plan in plans], plans[0].schedule
        names, sequence = (
            np.concatenate([table[key] for table in events]) for key in ("trial_type", "sequence")
        )
        rng = np.random.default_rng(seed)
        full = (names[:, None] == np.array(schedule.class_sets["full"])) @ rng.normal(size=(3, 30))
        betas = full + np.roll(full, 1, axis=0) + np.roll(full, -1, axis=0) + rng.normal(size=full.shape)
        data = Betas(betas, names, np.repeat(range(4), 40), sequence=sequence)
        rule = replace(data, never_adjacent=list(schedule.never_adjacent))
        kept += decode_patterns(rule, schedule.class_sets["occluded"], permutations=99).p <= 0.05
        ignored += decode_patterns(data, schedule.class_sets["occluded"], permutations=99).p <= 0.05
    assert kept <= 4
    assert ignored >= 10


def test_place_in_the_run_is_not_significant_when_runs_repeat_one_order():
    n_significant = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels, by_place = np.tile(rng.permutation(18) % 3, 5), np.tile(rng.normal(size=(18, 30)), (5, 1))
        data = Betas(
            by_place + rng.normal(size=(90, 30)), NAMES[labels], np.arange(90) // 18, np.arange(90.0)
        )
        result = decode_patterns(data, permutations=99)
        assert result.accuracy > 0.5
        n_significant += result.p <= 0.05
    assert n_significant <= 5


def test_designs_that_confound_class_with_run_or_place_say_so():
    by_run = decode_patterns(patterns([(9, 0, 0), (0, 9, 0)] * 2, 1), permutations=20)
    assert by_run.p is None
    assert "class and run are confounded" in by_run.warnings[0]
    sorted_rows = replace(patterns([(1, 1, 1)] * 8, 0), trial_type=np.tile(NAMES, 8))
    assert decode_patterns(sorted_rows, permutations=20).warnings == []
    assert "same short order" in decode_patterns(replace(sorted_rows, onset=np.arange(24.0))).warnings[0]


@pytest.mark.parametrize("name", ["noise_sd", "betas"])
def test_an_edited_betas_file_is_refused(dataset, tmp_path, name):
    (fitted,) = fit_glm(dataset.root, "see", tmp_path)
    with h5py.File(fitted.betas, "a") as file:
        values = file.pop(name)[:]
        if name == "betas":
            file[name] = values[:, :10]
    with pytest.raises(StriateError, match="Fit it again"):
        decode(fitted.betas, tmp_path)


def write_own(path, data, **changes):
    with h5py.File(path, "w") as file:
        values = {"betas": data.betas, "trial_type": data.trial_type.astype("S"), "run": data.run} | changes
        for name, value in values.items():
            if value is not None:
                file[name] = value
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda data: {"betas": data.betas.astype(float) * 1000},
        lambda data: {"betas": np.pad(data.betas, ((0, 0), (1, 0)), constant_values=np.nan)},
        lambda data: {"betas": np.pad(data.betas, ((0, 0), (0, 2)))},
        lambda data: {"trial_type": data.trial_type.tolist()},
        lambda data: {"sequence": "EPI", "onset": data.run * np.nan, "provenance": "another program"},
        lambda data: {"trial_type": np.searchsorted(NAMES, data.trial_type)[:, None] * 1.0},
        lambda data: {"run": [f"run-{run}" for run in data.run]},
    ],
)
def test_a_labs_own_file_is_read_however_it_was_saved(tmp_path, change):
    data = patterns([(6, 6, 6)] * 4, 0.3)
    decode(write_own(tmp_path / "own.h5", data, **change(data)), tmp_path, permutations=50)
    saved, expected = (
        json.loads((tmp_path / "decoding.json").read_text()),
        decode_patterns(data, permutations=50),
    )
    for key in ("accuracy", "chance", "p", "n_trials", "confusion"):
        assert saved[key] == getattr(expected, key)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: {"betas": np.tile(data.betas[:36], (2, 1))}, {}, "Runs 0 and 2 hold the same"),
        (lambda data: {"run": None}, {}, "no dataset 'run'"),
        (lambda data: {"betas": data.betas.T}, {}, "must be trials x units"),
        (lambda data: {"betas": data.betas[:, 0]}, {}, "must be trials x units"),
        (lambda data: {"betas": data.betas * np.nan}, {}, "constant or has a NaN"),
        (lambda data: {"run": data.run * 0}, {}, "occurs in 1 run"),
        (lambda data: {"run": data.run * np.nan}, {}, "finite numbers"),
        (lambda data: {}, {"classes": ["a", "bb"]}, "Did you mean 'b'"),
        (lambda data: {}, {"classes": ["a"]}, "2 to 200 classes"),
        (lambda data: {}, {"permutations": -1}, "permutations is -1"),
        (lambda data: {}, {"classifier": "forest"}, "'lda' or 'svm'"),
        (lambda data: {}, {"mask": "mask.nii"}, "where its units lie"),
    ],
)
def test_bad_betas_are_refused(tmp_path, change, options, message):
    data = patterns([(6, 6, 6)] * 4, 0.3)
    with pytest.raises(StriateError, match=message):
        decode(write_own(tmp_path / "own.h5", data, **change(data)), tmp_path, **options)
    assert not (tmp_path / "decoding.json").exists()


def test_a_cut_file_and_a_later_format_are_refused(tmp_path):
    path = write_own(tmp_path / "own.h5", patterns([(6, 6, 6)] * 4, 0.3))
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(StriateError, match="Upgrade striate"):
        decode(path, tmp_path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(StriateError, match="cut short"):
        decode(path, tmp_path)


def test_a_mask_and_classes_narrow_what_is_decoded(dataset, tmp_path):
    (fitted,) = fit_glm(dataset.root, "see", tmp_path)
    mask = save_image(tmp_path / "front.nii", (np.indices(SHAPE)[0] == 0).astype(np.uint8))
    report = decode(fitted.betas, tmp_path, classes=["owl,cat"], mask=mask, permutations=19)
    assert (report.classes, report.n_units, report.n_trials, report.accuracy) == (["owl", "cat"], 20, 24, 1)
    with pytest.raises(StriateError, match="one grid"):
        decode(fitted.betas, tmp_path, mask=save_image(tmp_path / "other.nii", np.ones((2, 2, 2))))
