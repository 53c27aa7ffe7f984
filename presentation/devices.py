"""Opening a run's devices, real or emulated."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from striate.presentation import eyelink
from striate.presentation.clock import Clock, RealClock, VirtualClock
from striate.presentation.controls import Controls, Source, rig_meanings
from striate.presentation.display import Display, HeadlessDisplay
from striate.presentation.emulated_eyelink import EmulatedLink, restless_eye
from striate.presentation.emulated_keys import PULSE_CODE, EmulatedKeys, EmulatedParticipant, EmulatedScanner
from striate.presentation.keyboard import Keyboard, check_keys, open_keyboard
from striate.presentation.loop import Devices
from striate.presentation.serial_port import SerialPort
from striate.presentation.sprites import Sprite
from striate.presentation.window import Window
from striate.protocols.errors import StriateError
from striate.protocols.plan import Plan


def _open_window(
    stack: ExitStack, plan: Plan, sprites: Mapping[str, Sprite], clock: Clock
) -> tuple[Window, float]:
    window = stack.enter_context(closing(Window(plan.rig.screen, plan.protocol.background, clock)))
    window.load(sprites)
    window.show(plan.schedule.rest)
    screen = plan.rig.screen
    return window, window.lock_to_refresh(plan.schedule.rest) if screen.vsync else screen.refresh_hz


def _devices(clock: Clock, display: Display, controls: Controls) -> Devices:
    record = {"kind": "display", "refresh_hz": 1 / display.frame_s, "vsync": not display.paced}
    return Devices(clock, display, controls, opening=[record], software=display.software())


def _start_tracker(devices: Devices, tracker: eyelink.EyeLink) -> None:
    devices.tracker = tracker
    devices.opening.append(tracker.start())
    devices.watchers.append(tracker.watch)


@contextmanager
def real_devices(
    plan: Plan,
    sprites: Mapping[str, Sprite],
    *,
    track: bool,
    calibrate: bool,
    tell: Callable[[str], None] = print,
) -> Iterator[Devices]:
    """The rig's own screen, keyboard, serial ports and tracker."""
    rig, clock = plan.rig, RealClock()
    with ExitStack() as stack:
        ports = {
            part.port: part.baud
            for part in (rig.scanner, rig.buttons)
            if part.source == "serial" and part.port
        }
        sources: dict[str, Source] = {
            port: stack.enter_context(closing(SerialPort(port, baud, clock))) for port, baud in ports.items()
        }
        window, refresh_hz = _open_window(stack, plan, sprites, clock)
        if rig.screen.vsync and window.paced:
            raise StriateError(
                f"The screen does not keep to the rig's screen.refresh_hz of {rig.screen.refresh_hz:g}: it "
                f"showed {refresh_hz:.1f} frames a second. Correct that, or turn on the driver's vsync."
            )
        meanings = rig_meanings(rig)
        check_keys(name for device, name in meanings if device == "keyboard")
        tracker = None
        if track and rig.tracker.address:
            tracker = stack.enter_context(
                closing(eyelink.EyeLink(eyelink.connect(rig.tracker.address), rig, clock))
            )
            if calibrate:
                tell("Set up the tracker: Enter shows the camera, C calibrates, V validates, Escape goes on.")
            tracker.prepare(window.psychopy if calibrate else None)

        # Listen from now on only: calibration takes over the key queues, and neither its keys nor the
        # pulses of a scan that ran meanwhile may start this run.
        for source in sources.values():
            source.poll()
        sources["keyboard"] = stack.enter_context(closing(open_keyboard(clock)))
        devices = _devices(clock, window, Controls(sources, meanings, plan.protocol.tr_s))
        if window.paced:
            message = "Frames were paced by the clock (screen.vsync is false), so onsets can be a frame off."
            devices.opening.append({"kind": "alarm", "message": message})
        if tracker:
            devices.software["pylink"] = eyelink.pylink_version()
            _start_tracker(devices, tracker)
        yield devices


@contextmanager
def emulated_devices(
    plan: Plan, sprites: Mapping[str, Sprite], rng: np.random.Generator, *, track: bool, headless: bool
) -> Iterator[Devices]:
    """An emulated scanner, participant and tracker, with a window in real time or none in virtual time."""
    rig, emulation = plan.rig, plan.rig.emulation
    clock: Clock = VirtualClock() if headless else RealClock()
    display_rng, scanner_rng, participant_rng, eye_rng = rng.spawn(4)
    with ExitStack() as stack:
        sources: dict[str, Source] = {}
        display: Display
        if headless:
            display = HeadlessDisplay(clock, 1 / rig.screen.refresh_hz, emulation.dropped_frames, display_rng)
        else:
            display, _ = _open_window(stack, plan, sprites, clock)
            sources["keyboard"] = stack.enter_context(closing(open_keyboard(clock)))  # to abort
        keys = EmulatedKeys(clock)
        signals = {str(meaning.get("button", PULSE_CODE)): meaning for meaning in rig_meanings(rig).values()}
        sources["emulated"] = Keyboard([keys], {int(name): name for name in signals}, keys.wall_time, clock)
        meanings = {("emulated", name): meaning for name, meaning in signals.items()}
        devices = _devices(clock, display, Controls(sources, meanings, plan.protocol.tr_s))
        devices.watchers.append(EmulatedScanner(plan, keys, scanner_rng).watch)
        devices.watchers.append(EmulatedParticipant(plan, keys, participant_rng).watch)
        if track and emulation.gaze_hz:
            link = EmulatedLink(
                restless_eye(rig, eye_rng), emulation.gaze_hz, clock, emulation.tracker_lost_at_s
            )
            tracker = stack.enter_context(closing(eyelink.EyeLink(link, rig, clock)))
            tracker.prepare()
            _start_tracker(devices, tracker)
        yield devices
