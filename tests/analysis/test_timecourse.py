import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix

from striate.analysis.models.runs import Run
from striate.analysis.models.solver import cosines
from striate.analysis.models.timecourses import event_averages, fit_fir
from striate.analysis.timecourse import fit_timecourses
from striate.protocols.errors import StriateError
from support.datasets import SHAPE, responses, save_image


def test_each_regions_response_comes_back_from_onsets_off_the_grid(dataset, tmp_path):
    half = np.indices(SHAPE)[0] < 3
    regions = [
        save_image(tmp_path / f"{name}.nii", mask.astype("u1")) for name, mask in (("a", half), ("b", ~half))
    ]
    (result,) = fit_timecourses(dataset.root, "see", tmp_path, regions)
    table = pd.read_csv(result.file, sep="\t")
    labels = pd.read_csv(dataset.file(1, "events.tsv"), sep="\t").trial_type
    for region, mask in (("a.nii", half), ("b.nii", ~half)):
        rows = table[(table.region == region) & (table.trial_type == "dog")]
        size = dataset.truth[labels.tolist().index("dog"), mask.ravel()].mean()
        expected = size * responses([0], [6], rows.time_s.to_numpy())[:, 0]
        # The high-pass leaves the level of so regular a design loose.
        np.testing.assert_allclose(rows.fir - rows.fir.mean(), expected - expected.mean(), atol=0.12)
        assert rows.time_s.to_numpy()[rows.average.argmax()] == 8
        assert set(rows.n_units) == {60}
    assert result.figure.exists()


def test_fir_equals_nilearns_on_the_grid_and_averages_keep_the_overlap():
    rng, times_s, lags_s = np.random.default_rng(0), np.arange(400.0), np.arange(-2.0, 12)
    onset_s = np.sort(rng.choice(np.arange(5.0, 380), 70, replace=False))
    events = pd.DataFrame({"onset": onset_s - 2, "duration": 1.0, "trial_type": "a"})
    design = make_first_level_design_matrix(
        times_s, events, "fir", fir_delays=range(14), add_regs=times_s[:, None]
    )
    series = design.to_numpy()[:, :14] @ np.hanning(14)[:, None] + 0.1 * rng.normal(size=(400, 1))
    run = Run(onset_s, np.ones(70), times_s, np.empty((400, 0)))
    arguments = [run], [np.ones((70, 1))], [cosines(series).astype("f4")], lags_s
    found = fit_fir(*arguments)
    # nilearn's boxcars begin a fiftieth of a volume late.
    np.testing.assert_allclose(found.response[0], np.linalg.lstsq(design, series)[0][:14], atol=0.02)
    assert np.isnan(found.standard_error).all()
    assert np.abs(event_averages(*arguments).response[0, :, 0] - np.hanning(14)).max() > 0.15


def test_lags_that_a_periodic_design_confounds_are_not_made_up():
    run = Run(np.arange(-40.0, 240, 4), np.ones(70), np.arange(200.0), np.empty((200, 0)))
    series = np.random.default_rng(0).normal(size=(200, 1)).astype("f4")
    assert np.isnan(fit_fir([run], [np.ones((70, 1))], [series], np.arange(12.0)).response).all()


@pytest.mark.parametrize(
    ("value", "options", "message"), [(0, {}, "is empty"), (1, {"step_s": 0.05}, "--window")]
)
def test_bad_requests_are_refused(dataset, tmp_path, value, options, message):
    with pytest.raises(StriateError, match=message):
        fit_timecourses(
            dataset.root,
            "see",
            tmp_path,
            save_image(tmp_path / "a.nii", np.full(SHAPE, value, "u1")),
            **options,
        )


def test_air_in_a_region_does_not_swamp_it(dataset, tmp_path):
    region = save_image(tmp_path / "a.nii", np.ones(SHAPE, "u1"))
    before = fit_timecourses(dataset.root, "see", tmp_path, region)[0].table
    for run in (1, 2, 3):
        values, rng = dataset.values(run), np.random.default_rng(run)
        values[0, :2], values[0, 2:] = (
            rng.normal(0.1, 1, values[0, :2].shape),
            rng.rayleigh(5, values[0, 2:].shape),
        )
        dataset.replace(run, values)
    after = fit_timecourses(dataset.root, "see", tmp_path, region)[0].table
    np.testing.assert_allclose(after.fir, before.fir, atol=0.1)
    assert set(after.n_units) == {112}
