"""Planted V1 voxels are recovered, noise finds nothing, and no choice sees the data that score it."""

import numpy as np
import pytest

from striate.analysis.encoding.model import fit_encoding
from striate.analysis.encoding.tables import unit_table
from striate.protocols.analyses.encoding import EncodingSettings
from support.v1_voxels import Voxels, orientation_error, patches

N_V1, N_NOISE = 30, 300
VALIDATION = np.arange(300) >= 240
QUICK = EncodingSettings(models=("gabor",), folds=3, permutations=1000)


@pytest.fixture(scope="module")
def experiment():
    """Training images are shown twice and validation images six times, with noise as strong as the signal."""
    rng = np.random.default_rng(0)
    images, voxels = patches(300, 64, rng), Voxels.draw(N_V1, 64, rng)
    responses = rng.normal(5, size=(300, 6, N_V1 + N_NOISE))
    responses[..., :N_V1] += voxels.respond(images)[:, None]
    responses[~VALIDATION, 2:] = np.nan
    return images, responses, voxels


@pytest.fixture(scope="module")
def result(experiment):
    return fit_encoding(*experiment[:2], EncodingSettings(), validation=VALIDATION)


@pytest.fixture(scope="module")
def small(experiment):
    return experiment[0][:90, ::2, ::2]


def test_the_gabor_model_beats_its_four_rivals(result):
    gabor, *rivals = (r[:N_V1] for r in result.r_by_model.values())
    assert len(rivals) == 4
    assert np.median(gabor) > 0.8
    for rival in rivals:
        assert np.mean(gabor > rival) > 0.8


def test_position_orientation_and_frequency_come_back(experiment, result):
    truth, found = experiment[2], unit_table(result, 20)[:N_V1]
    assert np.median(np.hypot(found.x_deg - 20 * truth.x, found.y_deg - 20 * truth.y)) < 0.5
    x, y, _ = result.tuning.place()
    assert np.median(np.hypot(x[:N_V1] - truth.x, y[:N_V1] - truth.y)) < 0.05
    assert np.median(orientation_error(found.orientation_deg, truth.orientation_deg)) < 8
    assert np.median(abs(np.log2(found.cycles_per_deg * 20 / truth.cycles))) < 0.25
    assert np.corrcoef(found.eccentricity_deg, found.cycles_per_deg)[0, 1] < -0.6
    assert found.snr.median() == pytest.approx(1, abs=0.3)
    assert 70 < found.explainable_percent.median() < 100
    assert (found.p < 0.01).all()


def test_validation_images_are_identified(result):
    curve = result.identification["gabor"]
    assert len(curve) == 60
    assert curve[-1] > 0.6


def test_noise_voxels_find_nothing(result):
    assert abs(result.r[N_V1:].mean()) < 0.025
    assert 0.015 < np.mean(result.p[N_V1:] < 0.05) < 0.09
    assert result.located[N_V1:].mean() < 0.06


def test_cross_validated_noise_finds_nothing_though_images_repeat(small):
    """Each unit answers each image alike both times, so a repeat across folds would be predicted."""
    rng = np.random.default_rng(1)
    responses = np.tile(rng.normal(size=(90, 1000)), (2, 1)) + 0.1 * rng.normal(size=(180, 1000))
    found = fit_encoding(np.tile(small, (2, 1, 1)), responses, QUICK)
    assert len(found.showings.first) == 90
    assert np.median(found.ceiling) > 0.95
    assert abs(found.r.mean()) < 0.015
    assert 0.02 < np.mean(found.p < 0.05) < 0.08  # three SDs, from 1,000 units and 1,000 shuffles
    assert found.identification["gabor"][-1] < 0.12


def test_groups_keep_near_copies_from_being_predicted(small):
    rng, settings = np.random.default_rng(2), QUICK.model_copy(update={"locate": False, "permutations": 0})
    images, responses = np.concatenate([small, small ^ 1]), np.tile(rng.normal(size=(90, 40)), (2, 1))
    assert fit_encoding(images, responses, settings).r.mean() > 0.3
    assert abs(fit_encoding(images, responses, settings, groups=np.arange(180) % 90).r.mean()) < 0.06


@pytest.mark.parametrize("fit", ["ridge", "descent"])
def test_a_fold_is_predicted_alike_whatever_its_own_responses(small, fit):
    settings = QUICK.model_copy(update={"fit": fit, "permutations": 0, "folds": 2})
    responses = small[:, 4:12, 18:28].std(axis=(1, 2))[:, None] + np.random.default_rng(3).normal(
        size=(90, 3)
    )
    before = fit_encoding(small, responses, settings)
    own, other = (split.scored for split in before.splits[:2])
    responses[own] = 3 * small[own, 20:28, 4:12].std(axis=(1, 2))[:, None]
    after = fit_encoding(small, responses, settings)
    assert before.r.min() > 0.7
    assert before.in_field.all()
    assert after.predicted[:, own] == pytest.approx(before.predicted[:, own], abs=0.01)
    assert after.predicted[:, other] != pytest.approx(before.predicted[:, other], abs=1)


def test_a_unit_that_sums_light_is_not_given_to_the_gabor_model(small):
    responses = small[:, 4:12, 18:28].mean(axis=(1, 2)) - small[:, 12:18, 18:28].mean(axis=(1, 2))
    settings = EncodingSettings(models=("gaussian", "gabor"), permutations=0)
    found = fit_encoding(small, responses, settings, validation=np.arange(90) >= 70)
    assert found.r[0] > 0.85
    assert found.r_by_model["gabor"][0] < 0.6
