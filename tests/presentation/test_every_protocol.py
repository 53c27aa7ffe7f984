"""Every built-in protocol from a fresh study, headless and in a real window."""

import numpy as np
import pytest
from PIL import Image

from striate.cli.new_study import init_study
from striate.localizers.planning import plan_run
from striate.localizers.retinotopy import aperture_points
from striate.presentation.gamma import correction
from striate.protocols.protocol import BUILTIN
from striate.protocols.rig import Screen
from support.processes import HERE, python
from support.rehearsal import rehearse
from support.studies import bids_errors, make_study, read_events, toml

NAMES = sorted(path.stem for path in BUILTIN.glob("*.toml"))
# A slow, small screen keeps the tests short.
QUICK = {"screen": {"size_px": [320, 240], "refresh_hz": 24, "vsync": False}}


def test_each_runs_headless_as_planned_and_the_study_is_valid_bids(tmp_path):
    study = init_study(tmp_path)
    study.rig_file.write_text(toml(QUICK | {"emulation": {"glances_per_min": 0}}))
    assert len(NAMES) == 13
    for name in NAMES:
        plan = plan_run(name, study.root)
        seen, planned = rehearse(study, name, track=plan.duration_s < 295), plan.events()
        assert (seen.log.complete, seen.log.repeat_because) == (True, []), name
        assert seen.result.events.parent.name == ("func" if plan.scanned else "beh")
        assert seen.events.trial_type.tolist() == planned.trial_type.tolist()
        if plan.scanned:
            shown = planned.trial_type != "blank"
            assert abs(seen.events.onset - planned.onset)[shown].max() < 1 / 24
            assert abs(seen.events.duration - planned.duration)[shown].max() < 1.5 / 24
            assert seen.log.behaviour.n_probes == len(plan.schedule.tracks["task"])
    assert bids_errors(study.root) == []


def test_each_runs_in_a_window_and_shows_something(tmp_path, screen):
    study = init_study(tmp_path)
    study.rig_file.write_text(toml(QUICK | {"emulation": {"gaze_hz": 0}}))
    for name in NAMES:
        path = study.protocols / f"{name}.toml"
        path.write_text("practice_s = 30\n" * plan_run(name).scanned + path.read_text())
    with python(
        HERE / "filmed_window.py", study.root, *(f"{n}:practice" for n in NAMES), display=screen
    ) as run:
        assert run.finish() == 0, run.output
    assert len(study.attempts()) == 13
    for attempt in study.attempts():
        shots = {path.stem: np.asarray(Image.open(path)) for path in attempt.folder.glob("screenshots/*.png")}
        assert (shots.pop("instructions")[:100] > 200).sum() > 500
        assert max((shot != 128).mean() for shot in shots.values()) > 0.02
    assert bids_errors(study.root) == []


@pytest.mark.parametrize(("refresh_hz", "mirror"), [(60, "none"), (75, "left-right"), (120, "both")])
def test_the_bar_on_the_screen_is_the_aperture_pixel_for_pixel(tmp_path, screen, refresh_hz, mirror):
    settings = QUICK["screen"] | {"size_px": [401, 300], "refresh_hz": refresh_hz, "mirror": mirror}
    study = make_study(tmp_path, {"screen": settings, "emulation": {"gaze_hz": 0}})
    changes = {
        "tr_s": 0.2,
        "sweeps": {"sweep_s": 0.8, "n_steps": 4, "blank_s": 0.2},
        "task": {"kind": "none"},
    }
    (study.protocols / "bars.toml").write_text(toml({"extends": "retinotopy"} | changes))
    with python(HERE / "filmed_window.py", study.root, "bars", display=screen) as run:
        assert run.finish() == 0, run.output

    (attempt,) = study.attempts()
    apertures, film = np.load(attempt.folder / "apertures.npy"), np.load(attempt.folder / "film.npy")
    film = film[:36, :: -1 if mirror == "both" else 1, :: 1 if mirror == "none" else -1]
    radius_deg = read_events(attempt.folder / "events.tsv").radius_deg.max()
    columns, rows = (points.astype(int) for points in aperture_points(Screen(**settings), radius_deg))
    on_screen = film[:, rows[:, None], columns]
    clear = np.hypot(*np.ogrid[-50:51, -50:51]) * radius_deg / 50.5 > 0.5  # of the fixation mark
    assert apertures.shape == (36, 101, 101)
    assert (apertures > 0.5).any(axis=(1, 2)).sum() == 32
    np.testing.assert_array_equal(on_screen[:, clear] != 128, apertures[:, clear] > 0.5)
    assert set(np.unique(on_screen[:, clear])) == {0, 128, 255}
    # The same place, passed on the way back, shows the checks slid along.
    places = [np.flatnonzero((apertures.round() == own.round()).all(axis=(1, 2))) for own in apertures[1:5]]
    assert any((on_screen[a] != on_screen[b]).any() for a, b in places)


def test_gamma_correction_makes_luminance_linear_in_the_window(tmp_path, screen):
    def cd_m2(level):
        return 0.5 + 100 * (np.asarray(level) / 255) ** 2.2

    settings = QUICK["screen"] | {"luminance": [[level, float(cd_m2(level))] for level in (0, 100, 200, 255)]}
    shares = (cd_m2(correction(Screen(**settings))) - 0.5) / 100
    assert abs(shares - np.linspace(0, 1, 256)).max() < 0.0045  # half a level at the steep end
    study = make_study(tmp_path, {"screen": settings | {"mirror": "left-right"}, "emulation": {"gaze_hz": 0}})
    with python(HERE / "filmed_window.py", study.root, "short", display=screen) as run:
        assert run.finish() == 0, run.output
    shot = np.asarray(Image.open(study.attempts()[0].folder / "screenshots" / "astronaut_full.png"))[..., 0]
    levels = [shot[0, 0], shot[60, 100], shot[60, 220], shot[180, 100], shot[180, 220]]
    assert (cd_m2(levels) - 0.5) * 2.55 == pytest.approx([128, 20, 70, 170, 220], abs=1.2)
