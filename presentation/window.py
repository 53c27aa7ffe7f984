"""The real PsychoPy window."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import numpy as np
from PIL import Image

from striate.presentation.clock import Clock
from striate.presentation.display import Display
from striate.presentation.sprites import Sprite
from striate.presentation.textures import Textures
from striate.protocols.errors import StriateError, needs_extra
from striate.protocols.rig import Screen
from striate.protocols.schedule import Scene

_MIRRORS = {"none": (1, 1), "left-right": (-1, 1), "up-down": (1, -1), "both": (-1, -1)}


def has_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


class Window(Display):
    """Holds every picture as a texture, so a frame is a few draw calls."""

    def __init__(self, screen: Screen, background: int, clock: Clock) -> None:
        if not has_screen():
            raise StriateError(
                "There is no screen (DISPLAY is not set). To rehearse, add --emulate --headless."
            )
        try:
            with needs_extra("console"):
                import pyglet
                from psychopy import logging

                logging.console.setLevel(logging.ERROR)
                from psychopy import visual

            _check_screen_exists(screen.number)
            self.psychopy = visual.Window(
                screen.size_px,
                screen=screen.number,
                fullscr=screen.fullscreen,
                color=(background,) * 3,
                colorSpace="rgb255",
                units="pix",
                viewScale=_MIRRORS[screen.mirror],
                allowGUI=False,
                checkTiming=False,
                autoLog=False,
            )
        except StriateError:
            raise
        except Exception as error:  # pyglet has an exception class for each way in which GL can be missing
            raise StriateError(
                f"No window could be opened: {error}. Check the screen and its driver."
            ) from error
        super().__init__(clock, 1 / screen.refresh_hz)
        self._screen, self._finish_drawing = screen, pyglet.gl.glFinish
        self._textures = Textures(screen.size_px)
        self.psychopy.flip()  # which applies the mirror
        if (size_px := tuple(int(n) for n in self.psychopy.size)) != screen.size_px:
            self.close()
            raise StriateError(
                f"The window has {size_px[0]} x {size_px[1]} pixels, but the rig's screen.size_px is "
                f"{list(screen.size_px)}. Correct the rig file or the screen's resolution."
            )

    def load(self, sprites: dict[str, Sprite]) -> None:
        """Move the pictures to graphics memory, and draw each once, unseen, since a first draw is slow."""
        while sprites:
            self._textures.load(name := next(iter(sprites)), sprites.pop(name))
            self._textures.draw((name,), 0.0)
            self._finish_drawing()
        self.psychopy.clearBuffer()

    def software(self) -> dict[str, str]:
        import psychopy

        return {"psychopy": psychopy.__version__} | {
            name: version(name) for name in ("psychtoolbox", "pyglet")
        }

    @contextmanager
    def priority(self) -> Iterator[None]:
        from psychopy import core

        core.rush(True)
        try:
            yield
        finally:
            core.rush(False)

    def show(self, scene: Scene) -> float:
        due_s = self.next_refresh()
        self._textures.draw(scene.stimulus + scene.fixation, due_s)
        if self.paced:
            self._finish_drawing()
            self._clock.sleep_until(due_s)
        stamps: list[float] = []
        self.psychopy.callOnFlip(lambda: stamps.append(self._clock.now()))
        self.psychopy.flip()
        self._refreshed_s = due_s if self.paced else stamps[0]
        return stamps[0]

    def screenshot(self, scene: Scene) -> Image.Image:
        """`scene` as the graphics driver draws it and the mirrors pass it on, without showing it."""
        self._textures.draw(scene.stimulus + scene.fixation, 0.0)
        self.psychopy.getMovieFrame(buffer="back")
        self.psychopy.clearBuffer()
        across, down = _MIRRORS[self._screen.mirror]
        return Image.fromarray(np.asarray(self.psychopy.movieFrames.pop())[::down, ::across])

    def close(self) -> None:
        self.psychopy.close()


def _check_screen_exists(number: int) -> None:
    """PsychoPy would only warn, and show the stimulus on the operator's screen."""
    from pyglet import canvas

    n_screens = len(canvas.get_display().get_screens())
    if number < n_screens:
        return
    if sys.platform == "linux":
        try:
            canvas.Display(x_screen=number)
        except canvas.xlib.NoSuchDisplayException:
            pass
        else:
            return
    raise StriateError(
        f"The rig's screen.number is {number}, but this computer has {n_screens} screen(s), numbered from 0. "
        "Switch the projector on, or correct the rig file."
    )
