import json

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from striate.analysis.betas import Betas
from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import label_sets
from striate.analysis.classifying.searchlight import searchlight
from striate.analysis.classifying.spheres import decode_spheres
from striate.analysis.glm import fit_glm
from striate.cli.decode_commands import app
from striate.protocols.analyses.decoding import Variant
from striate.protocols.errors import StriateError

PLACES_MM = np.argwhere(np.ones((8, 3, 2))) * [2, 2, 3]
METHOD = Method("lda", Variant(shrinkage=0.3))


def spheres(signal, permutations, seed=0):
    """The signal lies in the first two planes."""
    rng, labels = np.random.default_rng(seed), np.arange(48) % 3
    betas = signal * (rng.normal(size=(3, 48)) * (PLACES_MM[:, 0] < 4))[labels] + rng.normal(size=(48, 48))
    (data,) = label_sets(Betas(betas, labels.astype(str), np.arange(48) // 12), [()], permutations)
    return data, decode_spheres(data, data, PLACES_MM, 3, METHOD)


@pytest.mark.parametrize("permutations", [0, 9])
def test_each_sphere_scores_as_scikit_learn_does(permutations):
    data, found = spheres(0.5, permutations)
    model = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", 0.3))
    for centre in (0, 8, 21, 47):
        inside = np.linalg.norm(PLACES_MM - PLACES_MM[centre], axis=1) <= 3
        scores = cross_val_score(
            model, data.patterns[:, inside], data.labellings[0], groups=data.runs, cv=LeaveOneGroupOut()
        )
        assert (found.n_units[centre], found.accuracy[centre]) == (inside.sum(), pytest.approx(scores.mean()))


def test_a_planted_patch_is_found_and_nothing_beyond_its_reach():
    _, found = spheres(1.2, 199)
    assert (found.p_corrected[PLACES_MM[:, 0] < 4] <= 0.05).all()
    assert (found.p_corrected[PLACES_MM[:, 0] > 4] > 0.05).all()


def test_the_corrected_p_holds_for_the_whole_map():
    maps = [spheres(0, 19, seed)[1] for seed in range(30)]
    assert sum((own.p <= 0.05).any() for own in maps) > 15
    assert sum((own.p_corrected <= 0.05).any() for own in maps) <= 4


def test_the_command_writes_maps_that_match_its_table(dataset, tmp_path):
    (fitted,) = fit_glm(dataset.root, "see", tmp_path, method="ols")
    words = ["searchlight", str(fitted.betas), "--permutations=19", "--out", str(out := tmp_path / "out")]
    assert (done := CliRunner().invoke(app, words)).exit_code == 0, done.exception
    table, image = pd.read_table(out / "searchlight.tsv"), nib.load(out / "searchlight_accuracy.nii.gz")
    np.testing.assert_allclose(image.get_fdata()[table.i, table.j, table.k], table.accuracy, atol=1e-5)
    assert table.p_corrected.min() == 0.05
    assert json.loads((out / "searchlight.json").read_text())["options"]["radius_mm"] == 6
    with pytest.raises(StriateError, match="Change --radius-mm"):
        searchlight(fitted.betas, out, radius_mm=0.1)
    with h5py.File(fitted.betas, "a") as file:
        del file["voxels"]
    with pytest.raises(StriateError, match="where its units lie"):
        searchlight(fitted.betas, out)
