"""Regions of a study whose labels lie on an anatomy, or that lacks part of one."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from striate.analysis.anatomy import overlay
from striate.analysis.layouts import open_image
from striate.analysis.regions import section
from striate.analysis.regions.study import define_study
from striate.analysis.regions.table import protected_regions
from striate.cli.new_study import init_study
from striate.cli.region_commands import app
from striate.protocols.plotting import new_figure
from support.anatomies import dice, make_person, save


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(section, "region_figure", lambda *_: None)
    return init_study(tmp_path / "study")


def run_of(study, sub):
    return study.root / f"sub-{sub}/func/sub-{sub}_task-a_bold.nii"


def add_run(study, sub, values, affine):
    save(run_of(study, sub), np.stack([values] * 2, axis=-1).astype("f4"), affine)


def test_a_label_on_a_misaligned_anatomy_lands_though_surfaces_are_missing(tmp_path, study, monkeypatch):
    person = make_person(study.root, voxel_mm=4, n_vertices=500)
    scan = person.scan(tmp_path / "boldref.nii", shape=(36, 42, 30), voxel_mm=4.5)
    for sub in ("01", "02"):
        add_run(study, sub, nib.load(scan.path).get_fdata(), scan.affine)
    person.t1w.rename(t1w := tmp_path / "T1w.nii")
    person.t1w = t1w
    shutil.rmtree(person.freesurfer / "surf")

    def ball(places_mm):
        return np.linalg.norm(places_mm - [-20, -40, -10], axis=-1) < 20

    label = person.draw(study.root / "01_space-T1w.nii", ball)
    study.settings_file.write_text('[regions.define.ball]\nfiles = "{sub}_space-T1w.nii"')
    first, second = define_study(study.root)
    assert first.section.warnings[-1].startswith("There is no overlay. derivatives/freesurfer/sub-01")
    assert pd.read_csv(second.table, sep="\t").status.tolist() == ["undefined"]
    made = "sub-01_label-ball_desc-made_mask.nii.gz"
    assert dice(nib.load(first.table.with_name(made)).get_fdata() > 0, ball(scan.places_mm)) > 0.85

    with new_figure(1) as blank:
        monkeypatch.setattr(overlay, "_figure", lambda *_: blank)
    words = ["--like", run_of(study, "01"), "--label", f"ball={label}", "--t1w", t1w, "--out", tmp_path]
    words += ["--transform", first.table.with_name("sub-01_registration.lta")]
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.stdout.splitlines()[1].split()[:2] == ["ball", "ok"]
    assert dice(nib.load(tmp_path / made).get_fdata() > 0, ball(scan.places_mm)) > 0.85


def test_masks_and_anatomies_that_cannot_be_used_are_reported_without_their_folders(tmp_path, study):
    ones = np.ones((4, 4, 4), "f4")
    add_run(study, "01", ones, np.eye(4))
    for name in ("hemi-L_label-V1", "hemi-R_label-V1", "ses-1_label-V2"):
        save(study.derivatives / f"regions/sub-01/sub-01_{name}_mask.nii.gz", ones, np.eye(4))
    study.settings_file.write_text(f"[anatomy]\nt1w = '{tmp_path}/jane doe/scans/{{sub}}.nii'")
    (result,) = define_study(study.root)
    said = " ".join(result.section.warnings)
    assert "Keep one, or join them" in said
    assert "sub-01_ses-1_label-V2_mask.nii.gz is not used" in said
    assert "anatomy.t1w names 01.nii" in said
    assert "jane" not in said
    assert protected_regions(study, "01", "a", open_image([run_of(study, "01")]).grid)[1].all()
