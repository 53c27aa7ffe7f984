import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

from striate.analysis.prf import forward
from striate.analysis.prf.overlaps import tabulate
from striate.analysis.prf.prf import fit_fields
from striate.analysis.prf.stimulus import from_apertures, from_bars
from striate.protocols.errors import StriateError
from striate.protocols.regressors import drift_basis, remove
from support import receptive_fields as rf

SQUARE = (rf.EXTENT_DEG, rf.EXTENT_DEG)
BARS = rf.bars(np.random.default_rng(0), n_pixels=60)


def predictor(stimulus, n_volumes, tr_s=1.0, start_s=0.0):
    table = tabulate(stimulus)
    timing = forward.Timing(tr_s, start_s, np.zeros((n_volumes, 1)))
    runs = forward.join_runs([timing], stimulus.shares, stimulus.n_steps)

    def predict(field):
        room = forward.scratch(table, runs)
        forward.predict(table, runs, np.array(field, float), np.ones(6, bool), room)
        return room.columns

    return predict


@pytest.fixture(scope="module")
def on_a_wide_screen():
    apertures = rf.bars(np.random.default_rng(1), n_pixels=120)[:, 20:100]
    return apertures, predictor(from_apertures([apertures], (24, 16)), len(apertures), 1.3, 0.6)


@settings(max_examples=25)
@given(*(st.floats(*ends) for ends in [(-9, 9), (-7, 7), (0.7, 8), (0.2, 1.4), (-5, 5), (0.65, 1.45)]))
def test_predictions_equal_sums_over_pixels(on_a_wide_screen, x, y, sigma, exponent, delay, width):
    apertures, predict = on_a_wide_screen
    columns = ["x_deg", "y_deg", "sigma_deg", "exponent", "delay_s", "hrf_width"]
    slow = rf.signal(
        pd.DataFrame([[x, y, sigma, exponent, delay, width]], columns=columns), apertures, 1.3, 0.6, (24, 16)
    )
    fast = predict([x, y, np.log(sigma), np.log(exponent), delay, np.log(width)])[0]
    # The table is interpolated, and the slow sum takes pixels as points.
    assert np.abs(fast - slow[:, 0]).max() < 0.02 * slow.max()


def test_slopes_equal_finite_differences(on_a_wide_screen):
    predict, field = on_a_wide_screen[1], np.array([2.1, -1.3, 0.2, -0.5, 0.7, 0.1])
    for slope, step in zip(predict(field)[1:], 0.01 * np.eye(6), strict=True):
        difference = (predict(field + step)[0] - predict(field - step)[0]) / 0.02
        assert np.abs(slope - difference).max() < 0.02 * np.abs(difference).max()


def test_bars_between_volumes_keep_their_times():
    rng = np.random.default_rng(2)
    bars = pd.DataFrame(
        {"onset": 3.0 + np.arange(60), "duration": 1.0, "direction_deg": rng.choice([0, 90, 225], 60)}
    )
    bars = bars.assign(offset_deg=rng.uniform(-6, 6, 60), width_deg=3.0, radius_deg=10.0)
    fine, coarse = (
        predictor(from_bars([bars], [n], [90 / n]), n, 90 / n)([2, 1, 0, 0, 0, 0])[0] for n in (90, 30)
    )
    assert coarse == pytest.approx(fine[::3], abs=1e-4)


@pytest.mark.parametrize(("model", "exponent"), [("gaussian", 1.0), ("compressive", 0.4)])
def test_noiseless_fields_come_back_from_runs_with_different_apertures(model, exponent):
    rng = np.random.default_rng(3)
    planted, apertures = rf.plant(rng, 80, 1.0, exponent=exponent), [BARS, rf.bars(rng, 60)[:200]]
    found = fit_fields(
        [2 * rf.signal(planted, own) for own in apertures], apertures, SQUARE, 1.0, model=model
    )
    for column in ("x_deg", "y_deg", "sigma_deg", "delay_s", "exponent"):
        assert np.median(np.abs(found[column] - planted[column])) < 0.03, column
    assert found.gain.median() == pytest.approx(2, rel=0.01)
    assert found.r2_held_out.min() > 0.99
    assert np.allclose(found.size_deg, found.sigma_deg / np.sqrt(found.exponent))


def test_it_reaches_scipys_optimum():
    rng = np.random.default_rng(4)
    planted, drift = rf.plant(rng, 4), drift_basis(240, 1.0)
    bold = 4 * rf.signal(planted, BARS) + rf.noise(rng, (240, 4), 0.3)
    found = fit_fields([bold], [BARS], SQUARE, 1.0, hrf="canonical")
    for unit, series in enumerate(remove(drift, bold).T):

        def residual(values, unit=unit, series=series):
            field = planted.iloc[[unit]].assign(x_deg=values[0], y_deg=values[1], sigma_deg=values[2])
            return series - values[3] * remove(drift, rf.signal(field, BARS))[:, 0]

        best = least_squares(residual, [*planted.iloc[unit, :3], 4])
        # The weak prior and the stopping rule leave a fraction of a standard error.
        assert found.iloc[unit, :3].tolist() == pytest.approx(best.x[:3], abs=0.05)
        assert found.r2[unit] == pytest.approx(1 - 2 * best.cost / (series @ series), abs=0.002)


def test_fitting_the_hrf_keeps_it_out_of_the_sizes():
    rng = np.random.default_rng(5)
    planted = rf.plant(rng, 400, 1.0, widening=0.15)
    planted["delay_s"] += 1.5
    bold = 4 * rf.signal(planted, BARS) + rf.noise(rng, (240, 400), 0.3)
    fitted, delay, canonical = (
        rf.errors(fit_fields([bold], [BARS], SQUARE, 1.0, hrf=hrf), planted)[1]
        for hrf in ("fitted", "delay", "canonical")
    )
    assert fitted < 0.17
    assert 1.5 * fitted < delay < canonical


@pytest.mark.parametrize("delay_s", [-7, 7])
def test_a_stimulus_that_is_several_volumes_off_is_still_found(delay_s):
    rng = np.random.default_rng(8)
    planted = rf.plant(rng, 20)
    bold = np.roll(4 * rf.signal(planted, BARS), delay_s, axis=0) + rf.noise(rng, (240, 20), 0.3)
    found = fit_fields([bold], [BARS], SQUARE, 1.0)
    assert rf.errors(found, planted)[0] < 0.3
    assert (found.delay_s - planted.delay_s).median() == pytest.approx(delay_s, abs=0.3)


def test_apertures_of_flags_and_of_eight_bits_are_one_stimulus():
    flags = BARS > 0
    first, second = from_apertures([flags, 255 * flags.astype(np.uint8)], SQUARE).shares
    assert (first != second).nnz == 0


def test_noise_is_not_predicted_in_held_out_runs():
    rng = np.random.default_rng(6)
    found = fit_fields([rf.noise(rng, (240, 500)) for _ in range(2)], [BARS], SQUARE, 1.0)
    assert found.r2_held_out.mean() < 0 < found.r2.median()
    assert (found.r2_held_out > 0.05).mean() < 0.01


def test_constant_and_missing_units_keep_their_rows():
    planted = rf.plant(np.random.default_rng(7), 5)
    bold = 1000 + 10 * rf.signal(planted, BARS)
    bold[:, 1], bold[7, 3] = 5, np.nan
    found = fit_fields([bold], [255 * BARS.astype(np.uint8)], SQUARE, 1.0)
    assert found.x_deg.isna().tolist() == [False, True, False, True, False]
    assert found.x_deg[::2].tolist() == pytest.approx(planted.x_deg[::2].tolist(), abs=0.02)
    assert found.gain[::2].tolist() == pytest.approx([10] * 3, rel=0.02)


@pytest.mark.parametrize(
    ("apertures", "extent_deg", "message"),
    [
        (np.moveaxis(BARS, 0, -1), SQUARE, "time axis"),
        (BARS[:200], SQUARE, "200 frames.*240 volumes"),
        (BARS[0], SQUARE, "time x row x column"),
        (BARS[:, 10:50], (13, 20), "width first"),
        (BARS, (1920, 1080), "in degrees"),
        (BARS - 0.5, SQUARE, "from -0.5 to 0.5"),
        (BARS * np.nan, SQUARE, "nan"),
        (0 * BARS, SQUARE, "never changes"),
        (1 - BARS, SQUARE, "background"),
    ],
)
def test_apertures_that_would_mislead_are_refused(apertures, extent_deg, message):
    with pytest.raises(StriateError, match=message):
        fit_fields([rf.noise(np.random.default_rng(0), (240, 3))], [apertures], extent_deg, 1.0)
