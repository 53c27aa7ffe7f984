"""The occlusion study: one participant from simulated BOLD, and groups from made-up betas in real orders."""

import itertools
import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp
from typer.testing import CliRunner

from striate.analysis.betas import Betas
from striate.analysis.context.group import group_context, group_from_files
from striate.analysis.context.inference import group_null, t_test
from striate.analysis.context.measure import measure_context
from striate.analysis.context.participant import analyse_context, report_context
from striate.analysis.context.results import context_file, read_context
from striate.analysis.contrasts import TARGET_MINUS_SURROUND
from striate.analysis.glm import fit_glm
from striate.analysis.patch import select_patch
from striate.analysis.volumes import Grid, read_volume, write_image
from striate.cli.decode_commands import app
from striate.localizers.planning import plan_run
from striate.protocols.analyses.decoding import PAPER
from striate.protocols.errors import StriateError
from striate.protocols.files import write_json
from striate.protocols.study import StudySettings

N = 40


@cache
def order(design):
    """Event orders are slow to plan, so those runs share one."""
    n_plans = 4 if design == "block" else 1
    plans = [plan_run(f"occlusion-{design}", sub="01", run=run + 1) for run in range(n_plans)] * (
        4 // n_plans
    )
    events = pd.concat(plan.events().assign(run=run) for run, plan in enumerate(plans))
    return events, plans[0].schedule


def person(sub, context=0.0, leak=0.0, spill=0.0, n_units=N, design="block", permutations=39, **decoding):
    """Context copies the full scenes, a leak comes from neighbours, and spill follows the surround."""
    (events, schedule), rng = order(design), np.random.default_rng(sub)
    names, sets = events.trial_type.to_numpy(str), schedule.class_sets
    occluded, full = (names[:, None] == np.array(sets[kind]) for kind in ("occluded", "full"))
    scenes, near = rng.normal(size=(3, N)), rng.exponential(size=N)
    betas = (full + context * occluded) @ scenes + spill * near * (occluded @ rng.normal(size=(3, N)))
    betas += leak * (np.roll(betas, 1, axis=0) + np.roll(betas, -1, axis=0)) + rng.normal(size=betas.shape)
    data = Betas(
        betas,
        names,
        events.run.to_numpy(),
        sequence=events.sequence.to_numpy() if design == "block" else None,
        voxels=np.argwhere(np.ones((N, 1, 1))),
        layout=Grid((N, 1, 1), np.eye(4)),
        class_sets=dict(sets),
        never_adjacent=list(schedule.never_adjacent),
        provenance=SimpleNamespace(sub=f"{sub:02d}", task=design, method="ols", simulated=True),
    )
    number = np.arange(N).reshape(N, 1, 1)
    patches = {"V1+V2": number < n_units, "V1": number < min(n_units, 12)}
    maps = {
        "target": rng.normal(5, 1, (N, 1, 1)),
        "surround": (near + rng.normal(0, 0.5, N)).reshape(N, 1, 1),
    }
    settings = StudySettings(
        analysis={"permutations": permutations, "classifiers": decoding.pop("classifiers", ["lda"])},
        decoding={"sizes": [10, 20], "table_size": 30, "n_subsets": 4, "curve_permutations": 5} | decoding,
    )
    return measure_context(data, Path("betas.h5"), patches, maps, settings)


def store(folder, people):
    for number, own in enumerate(people):
        write_json(context_file(folder, f"p{number}"), own.model_dump())
    return sorted(folder.glob("p*_context.json"))


def main_results(people):
    table = pd.concat(own.table() for own in people).query("main and scoring == 'trials'")
    return table.groupby(["train", "test"])


def test_planted_context_is_found_from_bold_to_the_commands_files(simulated, tmp_path):
    simulated.settings_file.write_text(
        "[analysis]\npermutations = 39\n[decoding]\nsizes = [5]\nn_subsets = 3\n"
    )
    (fit,) = fit_glm(simulated.root, "short", tmp_path, method="ols")
    v1 = read_volume(simulated.region_mask("01", "V1")) > 0
    t = [read_volume(fit.maps[name]) for name in ("target", "surround", TARGET_MINUS_SURROUND)]
    patch = select_patch(v1, *t, fit.dof[TARGET_MINUS_SURROUND]).selected
    write_image(tmp_path / "patch.nii.gz", fit.layout, patch)
    words = (
        f"--patch V1={tmp_path / 'patch.nii.gz'} --surround-t {fit.maps['surround']} --study {simulated.root}"
    )
    done = CliRunner().invoke(
        app, ["context", str(fit.betas), *words.split(), "--out", str(tmp_path / "out")]
    )
    assert "Occluded scenes (simulated) were decoded" in done.output, done.exception
    (stored,) = (tmp_path / "out").glob("*_context.json")
    assert str(tmp_path) not in stored.read_text()
    assert (read_context(stored).table().query("main and scoring == 'trials'").accuracy > 0.45).all()
    assert len(list(tmp_path.glob("out/figures/*.svg"))) == 3

    section = analyse_context(simulated, fit.betas, {"V1": patch & False}, *t[:2], tmp_path, "empty")
    assert (section.headline, section.files) == (
        "The patch has too few units to decode.",
        ["empty_context.json"],
    )
    with pytest.raises(StriateError, match="Give maps on the grid"):
        analyse_context(simulated, fit.betas, {"V1": patch[1:]}, *t[:2], tmp_path, "wrong")


@pytest.mark.parametrize("design", ["block", "event"])
def test_without_context_all_but_full_scenes_stay_at_chance(design):
    accuracy = main_results(person(sub, design=design, permutations=0) for sub in range(12)).accuracy.mean()
    assert accuracy.pop(("full", "full")) > 0.95
    assert accuracy.to_numpy() == pytest.approx(1 / 3, abs=0.05)


def test_a_leak_from_neighbours_lifts_accuracy_but_is_part_of_the_null():
    results = main_results(person(sub, leak=-0.25) for sub in range(12))
    assert results.accuracy.mean()["occluded", "full"] > 0.55
    assert (results.p.agg(lambda p: (p <= 0.05).sum()).drop(("full", "full")) <= 3).all()


@pytest.mark.parametrize("spill", [0, 0.5])
def test_the_group_finds_context_and_spill_over_whatever_sizes_each_allows(tmp_path, undrawn, spill):
    people = [person(sub, 0.3, spill=spill, n_units=n) for sub, n in enumerate([40, 40, 40, 40, 25, 15, 3])]
    store(tmp_path, people)
    study = SimpleNamespace(settings=StudySettings())
    section = group_context(study, [(tmp_path, f"p{number}") for number in range(7)], tmp_path, "group")
    assert section.warnings[-1] == "sub-06: The patch is too small, so they are left out."
    assert section.tables[0].rows[0][:3] == ["LDA", "Occluded", "10 to 30"]
    main, curves, weights, each = (
        pd.read_table(tmp_path / f"group_context_{name}.tsv")
        for name in ("main", "curves", "weights", "participants")
    )
    assert (main.query("scoring == 'trials'")[["p", "p_t"]] < 0.05).all(axis=None)
    own = each.query("train == 'occluded' and test == 'occluded' and scoring == 'trials'").accuracy
    assert main.p_t[0] == pytest.approx(ttest_1samp(own, 1 / 3, alternative="greater").pvalue, rel=1e-3)
    counts = curves.groupby(["area", "n_units"]).n_participants.max().to_dict()
    assert counts == {("V1", 10): 6, ("V1+V2", 10): 6, ("V1+V2", 20): 5, ("V1+V2", 30): 4}
    overall = weights.query("pair == 'all'").set_index("map")
    assert (overall.p["surround"] < 0.05 and overall.r["surround"] > 0.1) == bool(spill)
    assert abs(overall.r["target"]) < 0.15


def test_the_papers_variants_are_used_and_recorded(tmp_path, undrawn):
    found = person(0, 0.5, classifiers=["lda", "svm"], **PAPER, table_size=70, svm_permutations=7)
    main = {curve.classifier: curve.main for curve in found.curves if curve.main}
    assert {name: (own.n_units, len(own.trials.null)) for name, own in main.items()} == {
        "lda": (25, 39),
        "svm": (20, 7),
    }
    methods = report_context(found, tmp_path, "one").methods
    assert all(words in methods for words in ("plain linear", "-1..1", "using all runs for both"))
    assert json.loads(context_file(tmp_path, "one").read_text())["settings"].items() >= PAPER.items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: {"sub": "00"}, "both of sub-00"),
        (lambda own: {"simulated": False}, "one is simulated and one is real"),
        (lambda own: {"settings": own.settings.model_copy(update=PAPER)}, "shrinkage = 0.0"),
        (lambda own: {"scenes": ["a", "b", "c"]}, "has scenes"),
        (lambda own: {"format_version": 2}, "Upgrade striate"),
    ],
)
def test_results_that_do_not_belong_together_are_refused(tmp_path, change, message):
    first, second = (person(sub, permutations=0) for sub in (0, 1))
    with pytest.raises(StriateError, match=message):
        group_from_files(store(tmp_path, [first, second.model_copy(update=change(second))]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_groups_command_needs_two_participants_but_no_permutations(tmp_path, undrawn):
    files = map(str, store(tmp_path, [person(sub, permutations=0) for sub in (0, 1)]))
    words = ["context-group", "--out", str(tmp_path), *files]
    assert "Across 2 simulated participants" in CliRunner().invoke(app, words).output
    assert "takes two participants" in str(CliRunner().invoke(app, words[:-1]).exception)


def test_the_group_tests_equal_enumeration_and_scipy():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 5))
    every = np.mean(list(itertools.product(*values)), axis=1)
    drawn = group_null(values[:, 0], values[:, 1:].tolist(), 100_000, rng)
    for limit in (-0.5, 0, 0.3):
        assert np.mean(drawn >= limit) == pytest.approx(np.mean(every >= limit), abs=0.006)
    assert t_test(values[0], 0.5, 2)["p"] == pytest.approx(ttest_1samp(values[0], 0.5).pvalue)
    assert np.isnan(t_test(np.ones(4), 0, 1)["p"])
