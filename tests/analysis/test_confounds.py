"""Confounds are read as programs write them, and take out what they describe."""

import numpy as np
import pandas as pd
import pytest

from striate.analysis.confounds import framewise_displacement, read_confounds
from striate.protocols.errors import StriateError
from support.datasets import MOTION, SHAPE, make_dataset, save_confounds

TABLE = "desc-confounds_timeseries.tsv"


def motion(run):
    return dict(zip(MOTION, np.random.default_rng(run).normal(0, 0.01, (6, 130)), strict=True))


@pytest.mark.parametrize("suffix", [TABLE, "desc-confounds_regressors.tsv", "motion.par"])
def test_planted_motion_is_taken_out_of_the_betas_and_the_lag(tmp_path, fit, suffix):
    data = make_dataset(tmp_path / "bids", lag_s=2.0)
    for run in (1, 2, 3):
        columns = motion(run)
        data.replace(run, data.values(run) + np.float32(1e4 * (columns["rot_y"] - columns["rot_y"].mean())))
        if suffix.endswith(".par"):
            np.savetxt(data.file(run, suffix), pd.DataFrame(columns)[MOTION[3:] + MOTION[:3]], delimiter="  ")
        else:
            save_confounds(data.file(run, suffix), **columns)
    found = fit(data, latency_s=None)
    assert found.provenance.latency.used_s == 2
    assert np.abs(found.betas - data.truth).mean() < 0.25
    assert sorted(found.provenance.runs[0].confounds) == sorted(MOTION)
    without = fit(data, latency_s=2, confounds="none", method="ols")
    assert np.abs(without.betas - data.truth).mean() > 2
    steps = pd.DataFrame(motion(1)).diff().abs() @ np.array([1, 1, 1, 50, 50, 50])
    assert without.provenance.runs[0].mean_motion_mm == pytest.approx(steps.mean(), abs=1e-4)


def test_constant_duplicate_and_unused_columns_change_nothing(dataset, fit):
    for run in (1, 2, 3):
        save_confounds(dataset.file(run, TABLE), **motion(run))
    before, own = fit(dataset), motion(2)
    extra = {"trans_same": 1e6 * own["trans_x"], "trans_flat": 0.1, "note": "text", "dvars": np.nan}
    save_confounds(dataset.file(2, TABLE), **own, **extra)
    np.testing.assert_allclose(
        fit(dataset, confounds=["Trans_*", "rot_[xyz]"]).betas, before.betas, atol=1e-4
    )
    dataset.file(3, TABLE).unlink()
    assert "run-03 has no confounds file" in fit(dataset).provenance.warnings[0]


@pytest.mark.parametrize("marked", [True, False])
def test_bright_first_volumes_spoil_neither_scale_nor_mask(dataset, fit, marked):
    before = fit(dataset)
    for run in (1, 2, 3):
        values = dataset.values(run)
        values[0] = np.random.default_rng(run).rayleigh(20, values[0].shape)
        values[..., :3] += np.float32([4000, 2000, 500])
        dataset.replace(run, values)
        if marked:
            spikes = {f"non_steady_state_outlier0{i}": np.arange(130) == i for i in range(3)}
            save_confounds(dataset.file(run, TABLE), **{name: own * 1.0 for name, own in spikes.items()})
    after = fit(dataset)
    np.testing.assert_array_equal(after.voxels, np.argwhere(np.indices(SHAPE)[0] > 0))
    assert np.abs(after.betas - before.betas[:, 20:]).mean() < 0.03  # three volumes fewer of noise
    assert after.provenance.runs[0].n_unsteady == 3
    assert ("were replaced" in " ".join(after.provenance.warnings)) != marked


@pytest.mark.parametrize(
    ("change", "confounds", "message"),
    [
        (lambda table: pd.DataFrame(), None, "run-02_desc.* is empty. Copy"),
        (lambda table: table[1:], None, "run-02_desc.* 129 rows of values, but its image has 130"),
        (lambda table: table.mask(table == table.rot_z[5]), None, "line 7: rot_z is n/a"),
        (lambda table: table.assign(rot_x="0,5"), None, "line 2: rot_x is '0,5'"),
        (lambda table: table.rename(columns={"rot_y": "rot_x"}), None, "two different columns named 'rot_x'"),
        (lambda table: table, ["trans_q"], "has a column 'trans_q'. Did you mean"),
        (lambda table: table, ["none", "rot_x"], "contradict"),
        (lambda table: pd.DataFrame(np.eye(130)), ["*"], "fewer than these 130 confounds"),
    ],
)
def test_bad_confounds_are_refused_with_their_values(dataset, fit, change, confounds, message):
    change(pd.DataFrame(motion(2))).to_csv(dataset.file(2, TABLE), sep="\t", index=False, na_rep="n/a")
    with pytest.raises(StriateError, match=message):
        fit(dataset, confounds=confounds)
    assert len(fit(dataset, confounds=["none"]).betas) == 36


def test_a_named_confound_needs_a_file(dataset, fit):
    with pytest.raises(StriateError, match="no confounds file to take 'csf' from"):
        fit(dataset, confounds=["csf"])


@pytest.mark.parametrize(
    ("name", "n_columns", "n_unsteady"),
    [("test_desc-confounds_regressors.tsv", 189, 1), ("test-v21_desc-confounds_timeseries.tsv", 84, 3)],
)
def test_real_fmriprep_tables_agree_with_pandas(shared_data, name, n_columns, n_unsteady):
    table = pd.read_csv(path := shared_data / "lab-formats" / "fmriprep" / name, sep="\t")
    found = read_confounds(path, 30)
    assert (len(found.available), found.unsteady.sum()) == (n_columns, n_unsteady)
    assert len(found.names) == 6 + n_unsteady
    chosen = table[found.names]
    np.testing.assert_allclose(found.values, (chosen - chosen.mean()) / chosen.std(ddof=0), atol=1e-9)
    ours = framewise_displacement(table[MOTION[3:] + MOTION[:3]].to_numpy())
    np.testing.assert_array_equal(found.motion_mm, table.framewise_displacement.fillna(0))
    assert (np.abs(ours - found.motion_mm) < 1e-5).sum() >= 28  # in one file, two rows contradict its motion
    assert np.isfinite(read_confounds(path, 30, ["*"]).values).all()
    assert len(read_confounds(path, 30, ["a_comp_cor_0[0-4]"]).names) == 5


def test_a_real_fsl_file_has_its_rotations_first(shared_data):
    found = read_confounds(shared_data / "lab-formats" / "fsl" / "bold_mc.par", 19)
    assert found.values.shape == (19, 6)
    assert found.motion_mm[1] == pytest.approx(
        50 * (0.00049152 + 0.00031207) + 0.0016561 + 0.0128932 + 0.00441
    )
