from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.localizers.planning import plan_run
from striate.localizers.retinotopy import apertures, in_bar
from striate.protocols.pictures import Bar
from support.studies import make_study


@settings(max_examples=25)
@given(st.integers(0, 2**63 - 1))
def test_a_run_has_eight_sweeps_and_four_blanks_that_never_meet(seed):
    plan = plan_run("retinotopy", seed=seed)
    events = plan.events()
    parts = [(key, len(list(own))) for key, own in groupby(events.direction_deg.fillna(-1))]
    assert (plan.duration_s, parts[0]) == (240, (-1, 1))
    assert sorted(parts) == [(-1, 1)] * 4 + [(direction, 24) for direction in range(0, 360, 45)]
    assert events.groupby("trial_type").duration.unique().map(list).to_dict() == {"bar": [1], "blank": [12]}
    assert (events.onset + events.duration)[:-1].tolist() == events.onset[1:].tolist()


def test_the_bar_fills_the_largest_circle_that_the_rig_shows(tmp_path):
    study = make_study(tmp_path, {"screen": {"visible_cm": [36, 20]}})
    radius_deg = plan_run("retinotopy", study.root).events().radius_deg.max()
    assert 0 <= np.degrees(np.arctan(10 / 80)) - radius_deg < 0.01


def test_apertures_move_the_way_their_events_say_with_row_0_at_the_top():
    plan = plan_run("retinotopy")
    events, found = plan.events(), apertures(plan.events(), plan.rig.screen, 240, 1.0)
    radius_deg = events.radius_deg.max()
    centres_deg = np.linspace(-1, 1, 203)[1::2] * radius_deg
    points = centres_deg[None] - 1j * centres_deg[:, None]
    assert set(np.unique(found)) == {0, 1}
    for bar in events[events.trial_type == "bar"].itertuples():
        along = (points[found[int(bar.onset)] > 0] / np.exp(1j * np.radians(bar.direction_deg))).real
        assert (along.min(), along.max()) == pytest.approx(
            (bar.offset_deg - 1.5, bar.offset_deg + 1.5), abs=0.25
        )
    assert found.any(axis=0)[abs(points) < radius_deg - 0.05].all()
    assert not found[:, abs(points) > radius_deg + 0.05].any()
    np.testing.assert_array_equal(
        apertures(events, plan.rig.screen, 120, 2.0), (found[::2] + found[1::2]) / 2
    )


@given(st.floats(0, 179.9), st.floats(-8.5, 8.5))
def test_a_bars_box_holds_all_of_it(direction_deg, offset_deg):
    bar, (x_deg, y_deg) = Bar(direction_deg, offset_deg, 3, 10), np.mgrid[-11.03:11:0.1, -11.03:11:0.1]
    assert bar.box.contains(x_deg, y_deg)[in_bar(bar, x_deg, y_deg)].all()
