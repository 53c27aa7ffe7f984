"""A study's regions: from emulated localizer runs, through simulated BOLD, to the table."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.freesurfer.io import write_geometry
from scipy.spatial import Delaunay
from scipy.stats import f, ttest_rel

from striate.analysis.betas import read_betas
from striate.analysis.expressions import parse_contrast
from striate.analysis.glm import fit_glm
from striate.analysis.occlusion import decode_patch, find_patch, patch_section, read_areas
from striate.analysis.regions import section
from striate.analysis.regions.floc import floc_contrasts
from striate.analysis.regions.participant import Participant
from striate.analysis.regions.study import define_regions, define_study, start_regions
from striate.analysis.regions.table import protected_regions, read_regions
from striate.analysis.regions.univariate import anova_p
from striate.analysis.simulate import simulate
from striate.analysis.summary import Summary
from striate.cli.new_study import init_study
from striate.presentation.run import run_protocol
from striate.protocols.analyses.regions import AREAS
from striate.protocols.study import Study
from support.anatomies import dice, write_label
from support.datasets import save_gifti

SETTINGS = '[analysis]\npreprocess = false\npermutations = 0\nclassifiers = ["lda"]\n[regions]\n'
SELECTIVE = ["mFus", "pFus", "IOG", "TOS", "CoS"]


@pytest.fixture(autouse=True)
def _no_figure(monkeypatch, request):
    if "planted_face" not in request.node.name:
        monkeypatch.setattr(section, "region_figure", lambda *_: None)


def rehearse(folder, protocols, **texts):
    study = init_study(folder)
    study.settings_file.write_text(SETTINGS)
    for name, text in texts.items():
        (study.protocols / f"{name}.toml").write_text(text)
    for name in protocols:
        run_protocol(name, study.root, "01", emulate=True, headless=True, tell=len)
    simulate(study.root)
    return study


def fit(study, task, **options):
    contrasts = floc_contrasts(Participant(study, "01", len).logs[task][0])
    options = {"method": "ols", "latency_s": 0, "contrasts": contrasts} | options
    return fit_glm(study.root, task, study.derivatives / "striate" / "sub-01", **options)[0]


def define(study, settings=""):
    """The section, and the regions as a later analysis reads them."""
    study.settings_file.write_text(SETTINGS + settings)
    found, image = define_regions(study := Study(study.root), "01", len), Participant(study, "01", len).image
    return found, read_regions(study, "01", image.grid, image.path)


def planted(study, *names):
    truth = pd.read_csv(study.derivatives / "simulation/sub-01/sub-01_desc-higher_truth.tsv", sep="\t")
    inside = np.zeros((48, 32, 4), bool)
    inside[truth.i, truth.j, truth.k] = truth.region.isin(names)
    return inside


@pytest.fixture(scope="module")
def floc_once(tmp_path_factory):
    study = rehearse(tmp_path_factory.mktemp("floc") / "study", ["floc"] * 2)
    return study, fit(study, "floc")


@pytest.fixture
def floc(floc_once, tmp_path):
    return Study(shutil.copytree(floc_once[0].root, tmp_path / "study"))


def test_planted_face_and_place_regions_come_back(floc, floc_once):
    found, regions = define(floc)
    assert list(regions.masks) == [*AREAS, "faces", "places"]
    assert [regions.rows[name].source for name in ("V1", "V3", "IOG")] == ["drawn", "atlas", "contrast"]
    for name in SELECTIVE:
        # Half of the protocol's runs miss the weakest voxels, but should add none that was not planted.
        assert dice(regions.masks[name], planted(floc, name)) > 0.7
        assert planted(floc, name)[regions.masks[name]].mean() > 0.97
    assert not (regions.masks["mFus"] & regions.masks["pFus"]).any()
    assert Participant(floc, "01", len).contrast("faces").dof == floc_once[1].dof["facesVsRest"]
    assert (found.warnings, len(found.figures)) == ([], 1)
    assert all((floc.derivatives / "striate" / "sub-01" / name).exists() for name in found.files)


def test_nothing_planted_gives_empty_regions_and_takes_the_old_masks_away(floc):
    before = define(floc)[1].files["mFus"]
    simulate(floc.root, selectivity_psc=0)
    fit(floc, "floc")
    found, regions = define(floc)
    assert [name for name, row in regions.rows.items() if row.status == "empty"] == [
        *SELECTIVE,
        "faces",
        "places",
    ]
    assert found.warnings[0].startswith("mFus, pFus, IOG, TOS, CoS, faces, places are empty. No cluster")
    assert not before.exists()


def test_without_an_atlas_the_whole_volume_is_searched_and_the_rest_is_explained(floc):
    (floc.derivatives / "simulation/sub-01/sub-01_atlas-Glasser_dseg.nii.gz").unlink()
    found, regions = define(floc)
    assert list(regions.masks) == ["V1", "V2", "faces", "places"]
    assert dice(regions.masks["places"], planted(floc, "TOS", "CoS")) > 0.7
    assert [row[0] for row in found.tables[1].rows] == ["faces"] * 6 + ["places"] * 4
    (warning,) = found.warnings
    assert warning.startswith(f"{', '.join(AREAS[2:])} are not defined. There is no atlas.")
    assert not define(floc, "areas = []")[0].warnings


def test_own_definitions_and_their_faults(floc, tmp_path):
    atlas = "derivatives/simulation/sub-{sub}/sub-{sub}_atlas-Glasser_dseg.nii.gz"
    found, regions = define(
        floc,
        f"""areas = []
        [regions.define]
        FFA = {{regions = ["mFus", "pFus"], side = "right"}}
        rest = {{files = "{atlas}", parcels = "FFC", without = "faces"}}
        strict = {{contrast = "floc: facesVsRest", threshold = 99}}
        lost = {{files = "{(tmp_path / "a b" / "gone.nii").as_posix()}"}}
        after = {{regions = ["lost", "V1"]}}
        typo = {{contrast = "face"}}
        """,
    )
    right = np.indices((48, 32, 4))[0] >= 24
    assert dice(regions.masks["FFA"], planted(floc, "mFus", "pFus") & right) > 0.8
    assert regions.masks["rest"].sum() > 50
    assert not (regions.masks["rest"] & regions.masks["faces"]).any()
    assert [warning[:56] for warning in found.warnings] == [
        "strict is empty. No cluster of 5 voxels passes the thres",
        "lost is not defined. gone.nii does not exist or is not a",
        "after is not defined. That takes lost, which is not defi",
        "typo is not defined. The runs of floc have no category '",
    ]


def test_a_localizers_fit_protects_the_same_regions_every_time(floc):
    shutil.rmtree(floc.derivatives / "striate")
    assert "The runs of floc have not been fitted. Run striate analyze." in define(floc)[0].warnings[0]
    fits = []
    for _ in range(2):
        assert start_regions(floc, "01", len) == ["floc"]
        fits.append(read_betas(fit(floc, "floc", method="bayes", skip=["run-02"]).betas))
        regions = define(floc)[1]
    np.testing.assert_array_equal(fits[0].betas, fits[1].betas)
    assert fits[0].provenance.protected[-1] == "sub-01_regions.tsv"
    (_, own), (_, other) = (protected_regions(floc, "01", task, fits[0].layout) for task in ("floc", "other"))
    assert own[regions.masks["LO"]].all()
    assert other[regions.masks["TOS"]].all()
    assert not own[regions.masks["TOS"]].any()


@pytest.mark.parametrize("names", [["human faces", "5", "a-b", "a b", "é"], ["faces", "places"]])
def test_each_category_is_set_against_the_mean_of_the_others(floc_once, names):
    log = Participant(floc_once[0], "01", len).logs["floc"][0]
    texts = floc_contrasts(log.model_copy(update={"class_sets": {"categories": [*names, "Rest"]}}))
    labels, weights = zip(*(parse_contrast(text, names) for text in texts), strict=True)
    np.testing.assert_allclose(weights, (len(names) * np.eye(len(names)) - 1) / (len(names) - 1))
    assert len({label.lower() for label in labels}) == len(names)


def test_the_scene_test_is_an_anova_with_runs_as_blocks():
    rng = np.random.default_rng(0)
    betas = rng.normal(size=(4, 3, 5000)) + 5 * rng.normal(size=(4, 1, 5000))
    np.testing.assert_allclose(anova_p(betas[:, :2]), ttest_rel(betas[:, 0], betas[:, 1]).pvalue)
    runs, classes = np.eye(4).repeat(3, axis=0), np.tile(np.eye(3)[:, 1:], (4, 1))
    without, left = (np.linalg.lstsq(x, betas.reshape(12, -1))[1] for x in (runs, np.c_[runs, classes]))
    np.testing.assert_allclose(anova_p(betas), f.sf((without - left) / 2 / (left / 6), 2, 6))


@pytest.fixture(scope="module")
def events_once(tmp_path_factory):
    return rehearse(
        tmp_path_factory.mktemp("events") / "study",
        ["scenes"] * 2 + ["where"],
        scenes='extends = "occlusion-event"\n[trials]\nn_each = 4\n[task]\nper_block = 0.25',
        where='extends = "occlusion-mapping"\n[blocks]\nn_sequences = 2',
    )


@pytest.fixture
def events(events_once, tmp_path):
    return Study(shutil.copytree(events_once.root, tmp_path / "study"))


def analyse_patch(study, **options):
    assert start_regions(study, "01", len) == ["where"]
    fit(study, "where", **options)
    define_regions(study, "01", len)
    scenes, summary = fit(study, "scenes", **options), Summary(sub="01", task="scenes")
    image = Participant(study, "01", len).image
    areas = read_areas(study, summary, image)
    patch = find_patch(study, summary, image.grid, areas)
    decode_patch(study, summary, scenes, patch, areas, len)
    found = patch_section(study, summary, scenes, patch, areas)
    table = pd.read_csv(summary.folder(study) / found.files[0], sep="\t", index_col="area")
    return summary, patch.selected, table, read_regions(study, "01", image.grid, image.path)


def under_occluder(study):
    truth = pd.read_csv(study.derivatives / "simulation/sub-01/sub-01_truth.tsv", sep="\t")
    inside = np.zeros((48, 32, 4), bool)
    inside[truth.i, truth.j, truth.k] = (truth.x_deg > 1) & (truth.y_deg < -1)
    return inside


def test_the_patch_comes_from_a_separate_mapping_task_and_is_tabulated(events):
    summary, patch, table, regions = analyse_patch(events)
    np.testing.assert_array_equal(regions.masks["patch"], patch)
    np.testing.assert_array_equal(regions.masks["patchV2"], patch & regions.masks["V2"])
    assert patch.sum() > 40
    assert under_occluder(events)[patch].all()
    assert table.n_units.to_dict() == {row.area: row.n_selected for row in summary.patch}
    assert list(summary.decoding) == list(table.index) == ["V1+V2", "V1", "V2"]
    target_t = nib.load(next(events.derivatives.glob("striate/*/*where_contrast-target_*"))).get_fdata()
    assert table.min_target_t["V1+V2"] == pytest.approx(target_t[patch].min(), abs=0.01)
    assert (table[["max_surround_t", "min_surround_t"]].abs() <= 1.65).all(axis=None)
    data = read_betas(summary.file(events, "conditions.h5"), regions.files["patchV1"])
    for kind in ("occluded", "full"):
        betas = np.stack([data.betas[data.trial_type == name] for name in data.class_sets[kind]], axis=1)
        assert table[f"n_significant_{kind}"]["V1"] == (anova_p(betas) < 0.05).sum()
        assert table[f"p_pooled_{kind}"]["V1"] == pytest.approx(
            anova_p(betas.mean(2)[..., None])[0], rel=0.01
        )
    assert not regions.warnings


def test_a_study_without_atlas_or_localizer_is_not_asked_for_areas(events):
    shutil.rmtree(events.derivatives / "simulation")
    for path in events.root.glob("sub-01/func/*where*"):
        path.unlink()
    (result,) = define_study(events.root)
    assert [row[0] for row in result.section.tables[0].rows] == ["V1", "V2"]
    assert not result.section.warnings


def test_the_patch_is_found_on_a_surface(events):
    """One slice of the simulated brain, as a flat sheet for each hemisphere."""
    made, xy = events.derivatives / "prepared" / "sub-01" / "func", np.argwhere(np.ones((24, 32)))
    made.mkdir(parents=True)
    for side, half in {"L": slice(0, 24), "R": slice(24, 48)}.items():
        for path in events.root.glob("sub-01/func/*_bold.nii.gz"):
            stem = path.name.replace("bold.nii.gz", f"hemi-{side}_space-fsnative_bold")
            series = np.asarray(nib.load(path).dataobj)[half, :, 1].reshape(len(xy), -1)
            save_gifti(made / f"{stem}.func.gii", series.T)
            shutil.copy(path.with_name(path.name.replace(".nii.gz", ".json")), made / f"{stem}.json")
        v1 = nib.load(events.region_mask("01", "V1")).get_fdata()[half, :, 1]
        write_label(events.root / "labels" / f"{side.lower()}h.V1.label", np.flatnonzero(v1))
        write_geometry(events.root / f"{side.lower()}h.flat", np.c_[xy, 0 * xy[:, 0]], Delaunay(xy).simplices)
    events.settings_file.write_text(
        SETTINGS.replace("preprocess = false", 'derivatives = "derivatives/prepared"')
        + 'areas = []\nsurfaces = "?h.flat"\ndefine.V1.files = "labels/?h.V1.label"'
    )
    summary, patch, table, regions = analyse_patch(events, derivatives=made.parents[1])
    assert patch.sum() == table.n_units["V1"] > 10
    assert under_occluder(events)[:, :, 1].ravel()[patch].all()
    np.testing.assert_array_equal(regions.masks["patchV1"], patch)
    assert summary.decoding["V1"][0].n_units == patch.sum()
    assert "sub-01_label-V1_mask.nii.gz is not used" in regions.rows["V1"].note
    assert summary.notes[0].startswith("There is no mask of V2")
