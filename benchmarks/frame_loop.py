"""The frame loop beside a plain PsychoPy loop, showing the same stimuli in a real window under Xvfb.

    python benchmarks/frame_loop.py [--short] [--rounds N] [--exptools2 FOLDER]

Another process sends pulses as key events and button presses as serial bytes. striate also has a 1000 Hz
tracker (a scripted link, whose cost counts as striate's), the gaze gate and both copies of the journal.
"untracked" is the same without the tracker.
The other loops only poll the keyboard. Xvfb has no vsync, so every loop waits for the same 60 Hz grid.

Own work is the time from one flip until drawing starts for the next.
"""

import argparse
import json
import math
import sys
import time
from bisect import bisect_right
from collections.abc import Callable
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from scanner_room import scanner_room

from striate.localizers.planning import plan_run
from striate.presentation import eyelink, window
from striate.presentation.clock import RealClock
from striate.presentation.emulated_eyelink import EmulatedLink, EyeSample
from striate.presentation.materials import gather
from striate.presentation.run import run_protocol
from striate.protocols.stepping import Inputs, start, step
from striate.protocols.study import Study

FRAME_S = 1 / 60
PROTOCOL = "blocks = {{n_sequences = 1, block_s = {}, rest_s = 1}}\nmapping.n_sequences = 1\n"
TRACKER = 'tracker.address = "127.0.0.1"'  # never connected to: the scripted link takes its place
HEADING = f"{'':28} {'own work, ms':>26}\n{'':20}  frames   median     99th    worst  worst flip, ms dropped"
Frames = list[tuple[float, float]]
"""For each frame: when drawing began, and when it appeared."""


def striate_loop(
    study: Path, protocol: str = "bench", track: bool = True, status: str = "complete"
) -> Frames:
    frames, show = [], window.Window.show

    def timed_show(self, scene):
        began_s, flip_s = time.perf_counter(), show(self, scene)
        frames.append((began_s, flip_s))
        return flip_s

    x, y = (side / 2 for side in Study.open(study).rig.screen.size_px)
    gaze = (EyeSample(ms, x + ms % 7 / 10, y + ms % 5 / 10, 900.0) for ms in count())
    window.Window.show = timed_show
    eyelink.connect = lambda address: EmulatedLink(gaze, 1000, RealClock())
    result = run_protocol(protocol, study, "01", calibrate=False, track=track)
    log, journal = result.log, result.attempt.journal.read_text().splitlines()
    assert (log.status, log.timing.n_missed) == (status, 0)
    assert not track or log.behaviour.gaze_valid > 0.99
    assert any('"kind":"button"' in line for line in journal)
    flips_s = {t for line in journal if '"flips"' in line for t in json.loads(line)["flips"]}
    return [frame for frame in frames if frame[1] in flips_s]


def screens(study: Path) -> tuple[list[float], list[tuple[str, ...]]]:
    """When the screen changes, and the pictures that it shows from then. The last change is the end."""
    state, changes = start(plan_run("bench", study).schedule), {}
    tick = -1
    while not state.done:
        tick += 1
        before = next(reversed(changes.values()), None)
        state, scene, _ = step(state, tick / 200 + 1e-6, Inputs())
        if (names := scene.stimulus + scene.fixation) != before or state.done:
            changes[tick / 200] = names
    return list(changes), list(changes.values())


def paced_drawing(win, study: Path, frames: Frames) -> Callable[[tuple[str, ...]], None]:
    """Load the pictures into `win`, and return what draws and flips them on the grid, noting each frame."""
    from psychopy import core, visual
    from pyglet.gl import glFinish

    stims = {}
    for name, (pixels, left, top, _) in gather(
        plan_run("bench", study), study / "stimuli", True
    ).sprites.items():
        image = Image.fromarray(pixels.squeeze())
        image = image.convert("RGBA") if image.mode == "LA" else image
        centre = (left + (image.width - win.size[0]) / 2, (win.size[1] - image.height) / 2 - top)
        stims[name] = visual.ImageStim(win, image, units="pix", pos=centre, size=image.size, autoLog=False)
        stims[name].draw()
    win.flip()
    core.rush(True)

    def show(names: tuple[str, ...]) -> None:
        began_s, stamps = time.perf_counter(), []
        for name in names:
            stims[name].draw()
        glFinish()
        RealClock().sleep_until((math.floor(began_s / FRAME_S) + 1) * FRAME_S)
        win.callOnFlip(lambda: stamps.append(time.perf_counter()))
        # Callbacks that a framework runs on the flip are its own work, so the stamp goes before them.
        win._toCall.insert(0, win._toCall.pop())
        win.flip()
        frames.append((began_s, stamps[0]))

    return show


def plain_loop(study: Path) -> Frames:
    from psychopy import core, event, visual

    frames, (times_s, names) = [], screens(study)
    win = visual.Window((1024, 768), units="pix", allowGUI=False, checkTiming=False, autoLog=False)
    show = paced_drawing(win, study, frames)
    print("Ready")
    for _ in range(30):
        show(names[0])
    frames.clear()
    clock, keys = core.Clock(), []
    while (time_s := clock.getTime()) < times_s[-1]:
        show(names[bisect_right(times_s, time_s) - 1])
        keys += event.getKeys(timeStamped=clock)
    return frames


def exptools2_loop(study: Path) -> Frames:
    from exptools2.core import Session, Trial

    frames, (times_s, names) = [], screens(study)
    settings = study.parent / "exptools2.yml"
    changes = {
        "window": {"size": [1024, 768], "fullscr": False},
        "mri": {"sync": "5"},
        "monitor": {"gamma": None},
    }
    settings.write_text(json.dumps(changes))
    session = Session("bench", str(study.parent / "exptools2"), str(settings))
    show = paced_drawing(session.win, study, frames)

    class Pictures(Trial):
        def draw(self):
            show(names[self.phase])

    session.actual_framerate = 60.0
    print("Ready")
    for _ in range(30):
        show(names[0])
    frames.clear()
    session.start_experiment()
    Pictures(session, 0, [b - a for a, b in pairwise(times_s)], verbose=False, draw_each_frame=False).run()
    return frames


LOOPS = {
    "striate": striate_loop,
    "untracked": lambda study: striate_loop(study, track=False),
    "plain": plain_loop,
    "exptools2": exptools2_loop,
}


def row(label: str, runs: list[np.ndarray]) -> str:
    work_ms = np.concatenate([frames[1:, 0] - frames[:-1, 1] for frames in runs]) * 1000
    intervals_s = np.concatenate([np.diff(frames[:, 1]) for frames in runs])
    dropped = np.maximum(np.round(intervals_s / FRAME_S) - 1, 0).sum()
    median, p99, worst = np.percentile(work_ms, [50, 99, 100])
    return (
        f"{label:20} {len(work_ms):7d} {median:8.3f} {p99:8.3f} {worst:8.3f} "
        f"{intervals_s.max() * 1000:14.1f} {dropped:8.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--short", action="store_true", help="one round of 21 s instead of three of 53 s")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--only", choices=LOOPS)
    parser.add_argument("--exptools2", type=Path, help="a checkout of exptools2, to time as well")
    parser.add_argument("--present", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.exptools2:
        sys.path.append(str(options.exptools2))
    if options.present:
        print(json.dumps(LOOPS[options.present[0]](Path(options.present[1]))))
        return

    runs = {name: [] for name in LOOPS if name != "exptools2" or options.exptools2}
    if options.only:
        runs = {options.only: []}
    print(HEADING)
    with scanner_room(PROTOCOL.format(2 if options.short else 6), "buttons", TRACKER) as room:
        n_volumes = plan_run("bench", room.study.root).n_volumes
        signals = [(0.5 + i, "key", "5") for i in range(n_volumes)]
        signals += [(0.8 + i, "byte", "1") for i in range(n_volumes)]
        for number in range(1, 1 + (options.rounds or (1 if options.short else 3))):
            for name, own in runs.items():
                output, _ = room.drive([__file__, *sys.argv[1:], "--present", name, room.study.root], signals)
                own.append(np.array(json.loads(next(x for x in output.splitlines() if x.startswith("[[")))))
                print(row(f"{name}, round {number}", own[-1:]), flush=True)
    for name, own in runs.items():
        print(row(f"{name}, all", own))


if __name__ == "__main__":
    main()
