"""The geometry of participants, networks and groups, from files to tables."""

import json
import shutil
from types import SimpleNamespace

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from striate.analysis.betas import Provenance, drafting
from striate.analysis.geometry import reporting
from striate.analysis.geometry.group import combine_geometry, group_geometry
from striate.analysis.geometry.lineups import make_lineups, match_images, read_images
from striate.analysis.geometry.participant import analyse_geometry, measure_geometry
from striate.analysis.geometry.results import read_geometry, read_patterns
from striate.analysis.latency import Latency
from striate.analysis.volumes import Grid, all_voxels
from striate.cli.main import app
from striate.cli.new_study import init_study
from striate.protocols.designs.common import Occasion
from striate.protocols.designs.natural_vs_synth import natural_vs_synth_schedule
from striate.protocols.errors import StriateError
from striate.protocols.study import Study

GRID = Grid((3, 120, 1), np.eye(4), 1)
ROW, PLACE = np.indices(GRID.shape)[:2]
REGIONS = {"LO": ROW == 0, "VVC": ROW == 1, "small": (ROW == 2) & (PLACE < 20), "empty": ROW > 2}
LATENCY = Latency(used_s=0, status="given")
QUICK = {"n_splits": 1, "svm_permutations": 0}


@pytest.fixture(scope="module")
def texture(tmp_path_factory):
    """A study, what the real protocol shows in it, and as much of a log as the analysis reads."""
    init_study(root := tmp_path_factory.mktemp("geometry") / "study")
    (root / "code" / "study.toml").write_text("[geometry]\nn_splits = 1\nsvm_permutations = 0\n")
    protocol = (study := Study(root)).protocol("natural-vs-synth")
    schedule = natural_vs_synth_schedule(
        protocol, Occasion(0, "01", None, 1, study.stimuli, study.rig.screen)
    )
    trials = [trial for track in schedule.tracks.values() for trial in track if "stim_file" in trial.columns]
    shown = {trial.trial_type: trial.columns["stim_file"] for trial in trials}
    log = SimpleNamespace(protocol=protocol.model_dump(), stimulus_hashes=dict.fromkeys(shown.values()))
    return SimpleNamespace(study=study, shown=shown, log=log, images=study.stimuli / "synths" / "images.tsv")


def write_fit(path, texture, sub=1, n_runs=6, without=(), simulated=True):
    """Row 0 of the grid is texture-like, row 1 arrangement-selective and row 2 noise."""
    rng, names = np.random.default_rng(sub), np.array(sorted(texture.shown))
    signal = rng.normal(size=(10, 1, 3, 120)) + 0.5 * rng.normal(size=(10, 3, 3, 120))
    signal[:, 0, 1] += rng.normal(size=120) + rng.normal(size=(10, 120))
    betas = np.tile(((2 + signal) * [[1], [1], [0]]).reshape(30, -1), (n_runs, 1))
    kept = np.delete(np.arange(len(betas)), list(without))
    rows = {"trial_type": names[kept % 30], "run": kept // 30 + 1, "onset": 4.0 * kept}
    made = Provenance(
        **dict.fromkeys(["task", "method", "condition_column", "units"], "x"),
        **{name: [] for name in ("baseline", "runs", "never_adjacent", "warnings")},
        sub=f"0{sub}",
        simulated=simulated,
        high_pass_hz=0.0,
        duration_s=None,
        mask=None,
        n_units=360,
        n_dropped_units=0,
        class_sets={},
        software={},
        latency=LATENCY,
    )
    rows |= {"sequence": 0 * kept, "fixation_break": kept < 0}
    with drafting(path, GRID, all_voxels(GRID.shape), rows) as draft:
        draft.write("betas", slice(None), rng.normal(betas)[kept])
        draft.write("noise_sd", slice(None), np.ones((n_runs, 360)))
        draft.finish(made)
    return path


def analysed(texture, out, sub=1, regions=REGIONS, **options):
    fit = write_fit(out / f"sub-0{sub}_conditions.h5", texture, sub, **options)
    return analyse_geometry(texture.study, fit, fit, texture.log, regions, out, f"sub-0{sub}")


def table(out, name):
    return pd.read_csv(out / f"{name}.tsv", sep="\t")


def test_a_study_gives_tables_figures_and_patterns_and_names_its_small_regions(texture, tmp_path):
    section = analysed(texture, tmp_path, without=[0])
    assert section.headline.startswith("Simulated data. Classes are")
    assert (
        "apart in LO, VVC (2 of 3); natural images stand out from their synths in VVC (" in section.headline
    )
    for words in ("usable units: empty (0)", "all were used: small (20)", "lack astronaut_natural"):
        assert words in " ".join(section.warnings)
    assert len(section.figures) == 5
    assert all((tmp_path / name).is_file() for name in section.files)
    assert str(tmp_path) not in section.model_dump_json() + (tmp_path / section.files[0]).read_text()
    assert set(table(tmp_path, "sub-01_geometry-svm").category.dropna()) == {"people", "textures", "things"}
    sides = table(tmp_path, "sub-01_geometry-triangles").groupby("source")[["to_first", "apart"]].mean()
    assert (sides.to_first / sides.apart)[["LO", "VVC"]].round().tolist() == [1, 2]

    patterns = read_patterns(tmp_path, "sub-01")
    assert list(patterns) == ["LO", "VVC", "small"]
    assert set(patterns["LO"]) == set(texture.shown.values())
    first, second, other = (
        patterns["LO"][texture.shown[name]] for name in ("brick_synth1", "brick_synth2", "coins_synth1")
    )
    assert np.corrcoef(first, second)[0, 1] > 0.5 > np.corrcoef(first, other)[0, 1]

    too_few = analysed(texture, tmp_path, n_runs=2)
    assert "has 2 runs, too few" in too_few.warnings[0]
    assert not list(tmp_path.rglob("*geometry*"))


def test_too_few_permutations_for_the_false_discovery_rate_are_named(texture, tmp_path, undrawn):
    fit = write_fit(tmp_path / "a_conditions.h5", texture)
    section = measure_geometry(fit, texture.images, tmp_path, n_splits=1, svm_permutations=5)
    assert "Set svm_permutations to 20 or more" in section.warnings[-1]


def test_without_regions_the_responsive_units_are_one(texture, tmp_path, undrawn):
    analysed(texture, tmp_path, regions={})
    assert 230 < read_geometry(tmp_path / "sub-01_geometry.json").sources["responsive"].n_units < 250
    assert "Nothing could be measured" in analysed(texture, tmp_path, regions={"V1": ROW > 2}).headline
    assert read_patterns(tmp_path, "sub-01") == {}


def test_the_command_takes_masks_and_records_the_papers_variants(texture, tmp_path, undrawn):
    fit, mask = write_fit(tmp_path / "a_conditions.h5", texture), tmp_path / "sub-01_label-VVC_mask.nii.gz"
    nib.save(nib.Nifti1Image(REGIONS["VVC"].astype(np.uint8), np.eye(4)), mask)
    arguments = ["geometry", fit, "--images", texture.images, "--region", mask, "--out", tmp_path]
    arguments += ["--choose-on", "all_runs", "--hold-out", "trials", "--betas", fit, "--n-splits", 1]
    said = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    assert "new class in VVC (1 of 1)" in said
    assert said.count("as in the paper") == 2
    stored = read_geometry(tmp_path / "a_geometry.json")
    assert (stored.settings.choose_on, stored.settings.hold_out) == ("all_runs", "trials")
    assert stored.found[0].scores["specific"].p < 0.01


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"run": np.arange(180) // 90}, {}, "has 2 runs, too few for geometry"),
        ({"trial_type": ["house"] * 180}, {}, "no image for any trial type, such as 'house'"),
        ({"trial_type": ["brick_natural"] * 180}, {}, "fewer than two classes"),
        ({"betas": np.tile(np.eye(30), (6, 1))}, {}, "runs 0 and 1 hold the same betas"),
        ({"betas": np.ones((180, 2)) * [0, np.nan]}, {}, "constant or has a NaN"),
        ({}, {"regions": ["V1.nii"]}, "does not say where its units lie"),
        ({}, {"hold_out": "trials"}, "Give --betas"),
        ({}, {"betas": "trials.h5"}, "only --hold-out trials"),
        ({}, {"choose_on": "all"}, "choose_on is 'all'"),
        ({}, {"n_unit": 5}, "Did you mean 'n_units'"),
        ({}, {"synth_layer": "pool5"}, "no synths of the layer 'pool5'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(texture, tmp_path, change, options, message):
    own = {"betas": np.random.default_rng(0).normal(size=(180, 9)), "run": np.arange(180) // 30}
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file.update(own | {"trial_type": sorted(texture.shown) * 6} | change)
    with pytest.raises(StriateError, match=message):
        measure_geometry(tmp_path / "own.h5", texture.images, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_trial_types_find_the_images_that_the_protocol_showed(texture):
    matched = match_images(read_images(texture.images), texture.shown, texture.images)
    assert {name: f"synths/{row['file']}" for name, row in matched.items()} == texture.shown


def test_synths_of_several_layers_are_kept_apart(tmp_path):
    lines = ["File;Class;Set;Layer;Grid", "a.png;a;Natural", "b.png;b;natural", "c.png;c;natural"]
    lines += [f"{c}{k}{n}.png;{c};synth;pool{k};1x1" for c in "ab" for k in (2, 4) for n in (1, 2)]
    (path := tmp_path / "mine.csv").write_text("\n".join(lines))
    lineups, (warning,) = make_lineups(rows := read_images(path), path)
    assert [own.synths for own in lineups] == ["pool2 1x1", "pool4 1x1"]
    assert [rows[index]["file"] for index in lineups[1].members[1]] == ["b.png", "b41.png", "b42.png"]
    assert warning.startswith("Left out: c.png.")
    assert match_images(rows, ["a_pool4_1x1_synth2"], path)["a_pool4_1x1_synth2"]["file"] == "a42.png"
    with pytest.raises(StriateError, match=r"could be a21\.png or a41\.png"):
        match_images(rows, ["a_synth1"], path)


def test_the_group_is_tested_from_stored_files_as_scipy_would(texture, tmp_path, undrawn):
    for sub in (1, 2, 3, 4):
        analysed(texture, tmp_path, sub, dict(list(REGIONS.items())[: 2 + (sub == 1)]))
        (tmp_path / f"sub-0{sub}_conditions.h5").unlink()
    section = group_geometry(
        texture.study, [(tmp_path, f"sub-0{sub}") for sub in range(1, 6)], tmp_path, "all"
    )
    assert "stand out from their synths in VVC (1 of 2)" in section.headline
    assert section.warnings == [
        "Measured in fewer than 4 participants: small (1).",
        "There is no geometry of sub-05.",
    ]
    each = table(tmp_path, "all_geometry-participants").set_index(["source", "measure"]).sort_index()
    general, specific, texture_like = (
        each.loc[key] for key in (("VVC", "general"), ("VVC", "specific"), ("LO", "general"))
    )
    found = table(tmp_path, "all_geometry-readouts").set_index(["source", "measure"])
    pairs = table(tmp_path, "all_geometry-differences").set_index(["source", "minus", "measure"])
    for ours, theirs in (
        (found.loc["VVC", "general"], stats.ttest_1samp(general.value, 0, alternative="greater")),
        (
            found.loc["VVC", "specific"],
            stats.ttest_rel(specific.value, specific.control, alternative="greater"),
        ),
        (pairs.loc["LO", "VVC", "general"], stats.ttest_rel(texture_like.value, general.value)),
    ):
        assert (ours.t, ours.p) == pytest.approx(theirs, rel=0.002)

    stored = json.loads((tmp_path / "sub-02_geometry.json").read_text())
    stored["found"][1]["scores"]["noise_ratio"]["value"] = 3  # in VVC
    (tmp_path / "sub-02_geometry.json").write_text(json.dumps(stored))
    combine_geometry([tmp_path], tmp_path, "all")
    for name, column in (("readouts", "source"), ("differences", "minus")):
        own = table(tmp_path, f"all_geometry-{name}").query(f"{column} == 'VVC'").set_index("measure")
        assert own.filter(regex="^p").loc["general"].isna().all()
        assert own.p["cv_general"] < 0.05
    group_geometry(texture.study, [(tmp_path, "sub-01")], tmp_path, "all")
    assert not list(tmp_path.glob("all_*"))

    shutil.copy(tmp_path / "sub-01_geometry.json", tmp_path / "again_geometry.json")
    with pytest.raises(StriateError, match="both of sub-01"):
        combine_geometry([tmp_path], tmp_path)
    first, fit = tmp_path / "sub-01_geometry.json", tmp_path / "b_conditions.h5"
    for simulated, n_units, message in ((False, 100, "is simulated"), (True, 50, "has n_units 50")):
        write_fit(fit, texture, 7, simulated=simulated)
        measure_geometry(fit, texture.images, tmp_path, n_units=n_units, **QUICK)
        with pytest.raises(StriateError, match=message):
            combine_geometry([first, tmp_path / "b_geometry.json"], tmp_path)


def test_false_discovery_rates_skip_untested_regions():
    q = reporting.false_discovery_rates(pd.Series([0.04, np.nan, 0.01]))
    np.testing.assert_allclose(q, [0.04, np.nan, 0.02])


def test_a_network_is_measured_from_the_images_alone(texture, tmp_path, undrawn):
    timm = pytest.importorskip("timm")
    import torch
    from safetensors.torch import save_file

    from striate.analysis.geometry.layers import layer_geometry
    from striate.protocols.images import read_image
    from striate.synthesis.features import Extractor

    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "random.safetensors")
    options = {"size_px": 32, "weights": weights, "device": "cpu"}
    layer_geometry(texture.images, tmp_path, "test_resnet", ["layer1"], **options)
    files = (texture.study.stimuli / texture.shown[f"astronaut_{own}"] for own in ("natural", "synth1"))
    features = Extractor("test_resnet", ["layer1"], **options)(read_image(own, (32, 32)) for own in files)
    (found,) = read_geometry(tmp_path / "network-testresnet_geometry.json").found
    assert found.triangles[0].to_first == pytest.approx(1 - np.corrcoef(features["layer1"])[0, 1], rel=1e-3)
