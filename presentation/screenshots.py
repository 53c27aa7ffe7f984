"""What the participant saw, drawn again after the run by the window that showed it."""

import re
from pathlib import Path

from striate.presentation.sprites import INSTRUCTIONS, screen_pictures
from striate.presentation.window import Window
from striate.protocols.files import replacing
from striate.protocols.plan import Plan
from striate.protocols.schedule import BLANK, Scene, Trial

MAX_TYPES = 16


def _scene(trial: Trial) -> Scene:
    phase = trial.phases[trial.onset_phase]
    return phase.frames[len(phase.frames) // 2 if phase.by_level else 0]


def save_screenshots(plan: Plan, window: Window, folder: Path) -> None:
    """The instructions, and the onset of a trial from the middle of the run for each of the first types."""
    scenes, rest = {}, plan.schedule.rest
    for trials in plan.schedule.tracks.values():
        for name in list(dict.fromkeys(trial.trial_type for trial in trials))[:MAX_TYPES]:
            own = [trial for trial in trials if trial.trial_type == name]
            if name != BLANK and (scene := _scene(own[len(own) * 5 // 12])) != Scene():
                scenes[re.sub(r"[^\w -]", "_", name)] = scene
    if INSTRUCTIONS in screen_pictures(plan):
        scenes[INSTRUCTIONS] = Scene((INSTRUCTIONS,))
    for name, scene in scenes.items():
        with replacing(folder / f"{name[-100:]}.png") as draft:
            window.screenshot(Scene(scene.stimulus, scene.fixation or rest.fixation)).save(
                draft, compress_level=1
            )
