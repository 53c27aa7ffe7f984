"""The made-up brain's responses, against slow and obvious versions."""

import numpy as np
import pytest
from scipy.ndimage import label

from striate.analysis.simulation.bars import covered
from striate.analysis.simulation.cortex import GRID
from striate.analysis.simulation.energy import photo_responses, side_px
from striate.analysis.simulation.higher import ATLAS_NAMES, atlas
from striate.analysis.simulation.participant import make_participant
from striate.analysis.simulation.planted import Planted

SIZE_DEG = 20.0
CENTRES_DEG = ((np.arange(side_px(SIZE_DEG)) + 0.5) / side_px(SIZE_DEG) - 0.5) * SIZE_DEG
X_DEG, Y_DEG = np.meshgrid(CENTRES_DEG, -CENTRES_DEG)


@pytest.fixture(scope="module")
def who():
    return make_participant("01", Planted())


def grating(orientation_deg, frequency_cpd, contrast=0.1):
    angle = np.radians(orientation_deg)
    return contrast * np.cos(2 * np.pi * frequency_cpd * (Y_DEG * np.cos(angle) - X_DEG * np.sin(angle)))


def respond(who, pictures):
    return photo_responses(who.cortex, who.preferences, pictures, SIZE_DEG) / who.cortex.gain


@pytest.mark.parametrize(("direction_deg", "offset_deg"), [(0, 1.0), (90, -8.5), (225, 4.0), (300, 9.5)])
def test_a_bar_covers_what_a_sum_over_points_gives(who, direction_deg, offset_deg):
    cortex, angle = who.cortex, np.radians(direction_deg)
    points = (np.arange(1000) + 0.5) / 50 - 10
    x, y = np.meshgrid(points, points)
    bar = (np.abs(x * np.cos(angle) + y * np.sin(angle) - offset_deg) < 1.5) & (np.hypot(x, y) < 10)
    across, up = (
        np.exp(-0.5 * np.minimum(((points - centre[::7, None]) / cortex.sigma_deg[::7, None]) ** 2, 200))
        for centre in (cortex.x_deg, cortex.y_deg)
    )
    expected = ((up @ bar) * across).sum(axis=1) / 50**2 / (2 * np.pi * cortex.sigma_deg[::7] ** 2)
    assert expected.max() > 0.3
    # The points are 0.02 deg apart, a fifteenth of the smallest fields' sigma.
    np.testing.assert_allclose(covered(cortex, direction_deg, offset_deg, 3, 10)[::7], expected, atol=0.01)


def test_voxels_prefer_the_gratings_that_the_truth_names(who):
    orientations_deg, frequencies_cpd = np.arange(0, 180, 20), 0.2 * 2 ** np.arange(0, 3.1, 1 / 3)
    pictures = [grating(angle, cpd) for angle in orientations_deg for cpd in frequencies_cpd]
    central = np.hypot(who.cortex.x_deg, who.cortex.y_deg) < 5
    responses = respond(who, pictures)[:, central]
    angle, band = np.divmod(responses.argmax(axis=0), len(frequencies_cpd))
    turn_deg = (orientations_deg[angle] - who.preferences.orientation_deg[central] + 90) % 180 - 90
    octaves = np.log2(frequencies_cpd[band] / who.preferences.frequency_cpd[central])
    # Half a step of the gratings, and a little for the edge of the circle.
    assert np.abs(turn_deg).max() < 12
    assert np.abs(octaves).max() < 0.25
    np.testing.assert_allclose(responses.max(axis=0), 1, atol=0.05)


def test_photographs_drive_the_fields_that_see_them_with_compression(who):
    patch = np.random.default_rng(0).normal(0, 0.1, X_DEG.shape) * (np.hypot(X_DEG - 4, Y_DEG + 3) < 1.5)
    corners = grating(0, 0.8) * (np.hypot(X_DEG, Y_DEG) > SIZE_DEG / 2)
    faint, strong, hidden = respond(who, [patch, 4 * patch, corners])
    distance_deg = np.hypot(who.cortex.x_deg - 4, who.cortex.y_deg + 3)
    assert faint[distance_deg < 1].min() > 4 * faint[distance_deg > 7].max()
    np.testing.assert_allclose(strong[distance_deg < 1] / faint[distance_deg < 1], 4**0.7, rtol=1e-3)
    assert not hidden.any()


def test_each_region_is_a_cluster_of_its_own_in_its_parcels(who):
    codes = atlas(who.cortex, who.higher)
    assert set(codes.ravel()) == set(range(len(ATLAS_NAMES) + 1))
    names = np.array(["", *ATLAS_NAMES])[codes]
    x_mm = np.indices(GRID.shape)[0] * GRID.affine[0, 0] + GRID.affine[0, 3]
    np.testing.assert_array_equal(np.char.startswith(names, "L_"), (x_mm < 0) & (codes > 0))
    voxels = np.argwhere(who.higher.parcel)
    region = GRID.fill(voxels, who.higher.region)
    assert label(region != "", np.ones((3, 3, 3)))[1] == 10

    def parcels(name):
        return {parcel.split("_")[1] for parcel in names[region == name]}

    assert parcels("IOG") == {"PIT"}
    assert parcels("pFus") == parcels("mFus") == {"FFC"}
    assert parcels("TOS") == {"V3CD", "V3B", "IP0", "PGp"}
    assert parcels("CoS") == {f"{name}{number}" for name in ("PHA", "VMV") for number in (1, 2, 3)}
    row = np.indices(GRID.shape)[1]
    assert row[region == "pFus"].max() < row[names == "L_FFC_ROI"].mean() < row[region == "mFus"].min()
