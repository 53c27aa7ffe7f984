"""The step function: timed and self-paced trials, requeueing, and a task beside the stimulus."""

from itertools import accumulate, count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.protocols.schedule import Phase, Retries, Scene, Schedule, Trial
from striate.protocols.stepping import Inputs, Press, start, step

REST = Scene(fixation=("dot",))


def shows(name):
    return (Scene((name,)),)


def schedule(stimulus, task=(), duration_s=None, **options):
    return Schedule({"stimulus": tuple(stimulus), "task": tuple(task)}, {}, REST, duration_s, **options)


def play(schedule, inputs=lambda time_s, scene: Inputs(), times_s=None):
    """Step until it is done. `inputs` sees what is on the screen. Returns the scenes by time, and records."""
    state, scene, scenes, records = start(schedule), REST, {}, []
    for time_s in times_s or (i / 100 for i in range(20_000)):
        state, scene, new = step(state, time_s, inputs(time_s, scene))
        scenes[time_s] = scene
        records += [record | {"t": time_s} for record in new]
        if state.done:
            return scenes, records
    raise AssertionError("The schedule never ended.")


def of(records, kind, field):
    return [record[field] for record in records if record["kind"] == kind]


def presses(buttons_by_time):
    def inputs(time_s, scene):
        button = buttons_by_time.get(time_s)
        return Inputs((Press(time_s, button, time_s),) if button else ())

    return inputs


@given(st.lists(st.floats(0.05, 2), min_size=1, max_size=12), st.lists(st.floats(0.004, 0.3), min_size=1))
def test_late_frames_never_add_up(durations_s, frames_s):
    trials = [Trial(str(i), (Phase(duration_s, shows(str(i))),)) for i, duration_s in enumerate(durations_s)]
    times_s = accumulate((frames_s[i % len(frames_s)] for i in count()), initial=0.0)
    scenes, records = play(schedule(trials), times_s=times_s)
    edges_s = list(accumulate(durations_s, initial=0.0))
    assert of(records, "trial", "planned_s") == edges_s[:-1]
    for time_s, scene in scenes.items():
        assert scene.stimulus == tuple(
            str(i) for i in range(len(trials)) if edges_s[i] <= time_s < edges_s[i + 1]
        )
    seen = {name for scene in scenes.values() for name in scene.stimulus}
    assert of(records, "trial", "shown") == [trial.trial_type in seen for trial in trials]


phases = st.builds(
    Phase,
    st.sampled_from([0.1, 0.25, 0.7]),
    st.just((Scene(("on",)), Scene(("off",)))),
    st.sampled_from([(), (0.1, 0.05)]),
    st.sampled_from(["ignore", "accept", "end"]),
    st.sampled_from(["free", "mark", "acquire", "hold"]),
    st.sampled_from([None, Scene(("right",))]),
)
tracks = st.lists(
    st.builds(
        Trial, st.just("a"), st.lists(phases, min_size=1, max_size=3), st.sampled_from([None, 1.0, 2.0])
    ),
    max_size=3,
)


@given(tracks, tracks, st.sampled_from([None, 2.5]), st.integers(0, 1000))
def test_passing_over_quiet_frames_changes_nothing(stimulus, task, duration_s, seed):
    quick = slow = start(schedule(stimulus, task, duration_s))
    for frame, chance in enumerate(np.random.default_rng(seed).random(300)):
        time_s = frame / 100
        inputs = Inputs((Press(time_s, 1, 0),) * bool(chance < 0.03), 0.5 < chance < 0.6, chance > 0.98)
        quick, *quick_output = step(quick, time_s, inputs)
        slow, *slow_output = step(slow._replace(quiet_until_s=-1), time_s, inputs)
        assert (quick.cursors, quick.done, quick_output) == (slow.cursors, slow.done, slow_output)


def test_stepping_the_same_state_twice_gives_the_same():
    state = start(schedule([Trial("a", (Phase(1, response="end"), Phase(1)))]))
    state, _, _ = step(state, 0.0, Inputs())
    inputs = Inputs((Press(0.3, 1, 0.3),))
    assert step(state, 0.3, inputs) == step(state, 0.3, inputs)
    assert step(state, 0.3, inputs)[0] != state


def test_a_self_paced_trial_ends_on_its_answer_and_gives_feedback():
    phases = (
        Phase(0.2, shows("choices"), response="end"),
        Phase(5, response="end"),
        Phase(0.5, shows("wrong"), if_correct=Scene(("right",))),
    )
    scenes, records = play(schedule([Trial("a", phases, correct=(2,))] * 3), presses({0.1: 2, 2.0: 1}))
    assert of(records, "trial", "planned_s") == pytest.approx([0, 0.6, 2.5])
    assert of(records, "response", "correct") == [True, False]
    assert [scenes[time_s].stimulus for time_s in (0.3, 2.2, 8.0)] == [("right",), ("wrong",), ("wrong",)]
    assert max(scenes) == pytest.approx(8.2, abs=0.011)


def test_a_press_from_before_the_window_answers_nothing():
    state = start(schedule([Trial("a", (Phase(1), Phase(1, response="accept")))]))
    state, _, _ = step(state, 1.005, Inputs())
    _, _, records = step(state, 1.02, Inputs((Press(0.999, 1, 7.0),)))
    assert records == [{"kind": "false_alarm", "button": 1, "pressed": 7.0}]


def gated(names, **retries):
    trials = [Trial(n, (Phase(1, gaze="acquire"), Phase(0.2, shows(n), gaze="hold"))) for n in names]
    return schedule(trials, retries=Retries(**retries))


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_a_broken_trial_returns_at_the_end_until_it_succeeds_or_is_given_up(n_breaks):
    left = {str(i): n for i, n in enumerate(n_breaks)}

    def eye(time_s, scene):
        broken = any(left[name] for name in scene.stimulus)
        if broken:
            left[scene.stimulus[0]] -= 1
        return Inputs(steady=not broken, broken=broken)

    _, records = play(gated(list(left), max_attempts=4), eye)
    expected = [(i, attempt) for attempt in range(4) for i, n in enumerate(n_breaks) if attempt <= n]
    assert of(records, "trial", "trial") == [i for i, _ in expected]
    assert of(records, "trial_end", "outcome") == [
        "done" if attempt == n_breaks[i] else "given_up" if attempt == 3 else "requeued"
        for i, attempt in expected
    ]


def test_without_fixation_nothing_is_shown_and_recalibration_is_called_for():
    scenes, records = play(gated("ab", max_attempts=3, recalibrate_after=3))
    assert set(scenes.values()) == {REST}
    assert of(records, "recalibrate", "t") == [4.0, 8.5]


@given(st.sets(st.integers(1, 590), max_size=20))
def test_a_parallel_task_takes_the_presses_and_leaves_the_stimulus_alone(frames):
    stimulus = [Trial("a", (Phase(1.5, (Scene(("a",)), Scene()), (0.2, 0.3)),))] * 4
    probe = (Phase(0.305, (Scene(fixation=("green",)),)), Phase(0.7, response="accept"))
    task = [Trial("colour", probe, onset_s) for onset_s in (1.0, 3.0)]
    alone, _ = play(schedule(stimulus, (), 6))
    scenes, records = play(schedule(stimulus, task, 6), presses({frame / 100: 1 for frame in frames}))

    assert [scene.stimulus for scene in scenes.values()] == [scene.stimulus for scene in alone.values()]
    assert (scenes[1.1], scenes[3.1]) == (Scene(("a",), ("green",)),) * 2
    windows = [sorted(frames & set(range(first, first + 70))) for first in (132, 332)]
    assert of(records, "response", "pressed") == [window[0] / 100 for window in windows if window]
    assert len(of(records, "response", "t")) + len(of(records, "false_alarm", "t")) == len(frames)
