"""Simulated images and their truth, from emulated runs."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import gamma

from striate.analysis.simulate import simulate
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from striate.protocols.study import Run, Study
from support.studies import contents, make_study, toml

RIG = {
    "screen": {"size_px": [256, 192], "refresh_hz": 30.0, "mirror": "left-right"},
    "emulation": {"gaze_hz": 0},
}
PROTOCOLS = {
    "bars": {
        "extends": "retinotopy",
        "sweeps": {"directions_deg": [0, 270], "n_steps": 8, "sweep_s": 24.0, "n_blanks": 3},
    },
    "kinds": {"extends": "floc-classic", "blocks": {"n_blocks": 14, "n_images": 6}},
    "photos": {
        "extends": "natural-images",
        "images": {"training": ["p?.png"], "validation": ["coffee.png"], "n_validation_showings": 2},
        "trials": {"n_slots": 8, "n_blanks": 4},
    },
}
QUIET = {"noise_psc": 0.01, "response_psc": 20}


def rehearse(study, *protocols):
    for name in protocols:
        run_protocol(name, study.root, "01", emulate=True, headless=True, tell=len)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("maps") / "study", RIG)
    for name, values in PROTOCOLS.items():
        (study.protocols / f"{name}.toml").write_text(toml(values))
    for quadrant in range(3):  # texture in the upper left, upper right or lower left, on the background
        pixels = np.full((2, 20, 2, 20), 128, np.uint8)
        pixels[quadrant // 2, :, quadrant % 2] = np.random.default_rng(0).integers(0, 256, (20, 20))
        Image.fromarray(pixels.reshape(40, 40)).save(study.stimuli / f"p{quadrant}.png")
    rehearse(study, *PROTOCOLS, "photos", "short")
    simulate(study.root, selectivity_psc=8, **QUIET)
    return study


@pytest.fixture
def study(made, tmp_path):
    return Study(shutil.copytree(made.root, tmp_path / "study"))


def own_file(study, suffix):
    return study.derivatives / "simulation" / "sub-01" / f"sub-01_{suffix}"


def read_truth(study, suffix="truth.tsv"):
    return pd.read_csv(own_file(study, suffix), sep="\t")


def read_run(study, task, voxels):
    """Its events, and percent signal change at `voxels`: (volumes, voxels)."""
    run = Run("01", None, task, 1)
    series = nib.load(study.bids_file(run, "bold.nii.gz")).get_fdata()[voxels.i, voxels.j, voxels.k].T
    return pd.read_csv(study.bids_file(run, "events.tsv"), sep="\t"), 100 * (series / series[0] - 1)


def keep_only(study, task):
    for path in study.root.glob("sub-01/func/*"):
        if f"task-{task}_" not in path.name:
            path.unlink()


def test_voxels_peak_when_the_bar_crosses_their_field_as_seen_through_the_mirror(made):
    truth = read_truth(made).query("x_deg ** 2 + y_deg ** 2 < 7 ** 2")
    events, series = read_run(made, "bars", truth)
    for direction_deg, place_deg in ((0, truth.x_deg), (270, -truth.y_deg)):
        sweep = events[events.direction_deg == direction_deg]
        start = round(sweep.onset.min())
        crossed_s = start + series[start : start + 32].argmax(axis=0) - truth.peak_s
        found_deg = np.interp(crossed_s, sweep.onset + sweep.duration / 2, sweep.offset_deg)
        assert np.median(np.abs(found_deg - place_deg)) < 0.8  # the bar moves 2.6 deg a step


def test_an_exponent_raises_the_response_to_a_partly_covered_field(made, study):
    keep_only(study, "bars")
    simulate(study.root, exponent=0.3, **QUIET)
    truth = read_truth(made).query("x_deg ** 2 + y_deg ** 2 < 7 ** 2")
    linear, compressed = (read_run(own, "bars", truth)[1] for own in (made, study))
    assert np.median(compressed.mean(axis=0) / linear.mean(axis=0)) > 1.3
    assert np.median(compressed.max(axis=0) / linear.max(axis=0)) < 1.5


def faces_minus_places(study, voxels):
    events, series = read_run(study, "kinds", voxels)
    since_s = np.arange(len(series))[:, None] - events.onset.to_numpy()
    blocks = gamma.cdf(since_s, 6) - gamma.cdf(since_s - events.duration.to_numpy(), 6)
    kinds = pd.get_dummies(events.trial_type, dtype=float).drop(columns="blank")
    design = np.column_stack([blocks @ kinds.to_numpy(), np.vander(np.linspace(-1, 1, len(series)), 4)])
    betas = dict(zip(kinds, np.linalg.lstsq(design, series)[0], strict=False))
    return pd.Series(betas["faces"] - betas["places"]).groupby(voxels.region.fillna("none")).mean()


def test_face_and_place_regions_are_in_the_images_unless_none_is_planted(made, study):
    keep_only(study, "kinds")
    simulate(study.root, selectivity_psc=0, **QUIET)
    planted, none = (read_truth(own, "desc-higher_truth.tsv") for own in (made, study))
    assert none.region.isna().all()
    for table in (none, planted[planted.region.isna()], read_truth(made)):
        assert (table.filter(like="kinds_").nunique(axis=1) == 1).all()
    assert (none.kinds_objects > 2).all()
    added = faces_minus_places(made, planted) - faces_minus_places(study, planted)
    assert (added[["IOG", "pFus", "mFus"]] > 5).all()
    assert (added[["TOS", "CoS"]] < -5).all()
    assert added["none"] == pytest.approx(0, abs=0.01)


def test_the_atlas_agrees_with_the_masks_and_the_truth(made):
    codes = np.asarray(nib.load(own_file(made, "atlas-Glasser_dseg.nii.gz")).dataobj)
    names = read_truth(made, "atlas-Glasser_dseg.tsv").set_index("index").name
    early, higher = read_truth(made), read_truth(made, "desc-higher_truth.tsv")
    sides = np.where(early.i < 24, "L", "R")
    assert names[codes[early.i, early.j, early.k]].tolist() == (sides + "_" + early.area + "_ROI").tolist()
    expected = higher.hemisphere + "_" + higher.parcel + "_ROI"
    assert names[codes[higher.i, higher.j, higher.k]].tolist() == expected.tolist()
    mask = nib.load(made.region_mask("01", "V1")).get_fdata() > 0
    np.testing.assert_array_equal(mask, np.isin(codes, names.index[names.str.contains("_V1_")]))


def test_each_photograph_of_every_run_drives_the_quadrant_that_it_fills(made):
    truth = read_truth(made).query("2 < abs(x_deg) < 6 and 2 < abs(y_deg) < 6")
    quadrant = 2 * (truth.y_deg < 0) + (truth.x_deg > 0)
    for number in range(3):
        means = truth[f"photos_p{number}.png"].groupby(quadrant).mean()
        assert means[number] > 5 * means.drop(number).max()
    events, series = read_run(made, "photos", truth)
    first = events[events.trial_type != "blank"].iloc[0]
    likeness = truth.filter(like="photos_").corrwith(pd.Series(series[round(first.onset) + 5], truth.index))
    assert likeness.idxmax() == f"photos_{first.trial_type}"
    assert likeness.max() > 0.5


def test_a_task_has_the_same_image_and_truth_whatever_else_was_run(made, study):
    keep_only(study, "short")
    (image,) = simulate(study.root, **QUIET)
    assert image.read_bytes() == (made.root / image.relative_to(study.root)).read_bytes()
    for suffix in ("truth.tsv", "desc-higher_truth.tsv"):
        alone = read_truth(study, suffix)
        pd.testing.assert_frame_equal(alone, read_truth(made, suffix)[alone.columns])


def test_the_brain_behind_the_documented_figures_stays_the_same(made):
    assert read_truth(made).loc[1000, ["x_deg", "sigma_deg", "peak_s"]].tolist() == [3.9125, 1.0861, 4.7162]


def refused(study, message):
    before = contents(study.root)
    with pytest.raises(StriateError, match=message):
        simulate(study.root, seed=1)
    assert contents(study.root) == before


@pytest.mark.parametrize("file", ["p1.png", "rocket.png"])
def test_a_changed_or_missing_stimulus_is_refused(study, file):
    keep_only(study, "photos" if file == "p1.png" else "short")
    shutil.copy(study.stimuli / "p0.png", study.stimuli / file)
    refused(study, f"{file} has changed or gone since sub-01_task-")
    (study.stimuli / file).unlink()
    refused(study, file)


@pytest.mark.parametrize(
    "suffix", ["truth.tsv", "desc-higher_truth.tsv", "atlas-Glasser_dseg.nii.gz", "atlas-Glasser_dseg.tsv"]
)
def test_a_file_put_in_place_of_the_truth_is_not_replaced(study, suffix):
    own_file(study, suffix).write_text("the lab's own")
    refused(study, f"{suffix} was not made by simulate")


def test_a_truth_without_a_hash_is_replaced(study):
    keep_only(study, "kinds")
    own_file(study, "truth.json").write_text(json.dumps({"format_version": 1, "seed": 0}))
    simulate(study.root, seed=1)
    assert json.loads(own_file(study, "truth.json").read_text())["seed"] == 1


@pytest.mark.parametrize(
    ("task", "column", "value", "message"),
    [
        ("bars", "offset_deg", "n/a", r"line \d+ does not describe a bar"),
        ("bars", "radius_deg", "0", r"line \d+ does not describe a bar"),
        ("kinds", "trial_type", "cats", "'cats', which its protocol lacks"),
        ("photos", "trial_type", "rocket.png", "'rocket.png', which its protocol lacks"),
    ],
)
def test_events_that_do_not_say_what_was_shown_are_refused(study, task, column, value, message):
    keep_only(study, task)
    events = pd.read_csv(path := study.bids_file(Run("01", None, task, 1), "events.tsv"), sep="\t", dtype=str)
    events.loc[(events.trial_type != "blank").idxmax(), column] = value
    events.to_csv(path, sep="\t", index=False, na_rep="n/a")
    refused(study, message)


def test_a_design_that_is_not_simulated_is_named(study):
    keep_only(study, "kinds")
    sidecar = study.bids_file(Run("01", None, "kinds", 1), "events.json")
    content, told = json.loads(sidecar.read_text()), []
    content["Striate"]["protocol"] = study.protocol("oddity").model_dump(mode="json")
    sidecar.write_text(json.dumps(content))
    with pytest.raises(StriateError, match="has no emulated occlusion, retinotopy"):
        simulate(study.root, tell=told.append)
    assert told[0].startswith("sub-01_task-kinds_run-01: not simulated")
