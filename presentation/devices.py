"""Opening a run's devices, real or emulated."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from striate.presentation import eyelink
from striate.presentation.clock import Clock, RealClock, VirtualClock
from striate.presentation.controls import Controls, Source, rig_meanings
from striate.presentation.display import Display, HeadlessDisplay
from striate.presentation.emulated_eyelink import EmulatedLink, restless_eye
from striate.presentation.emulated_keys import PULSE_CODE, START_CODE, EmulatedKeys, EmulatedScanner
from striate.presentation.emulated_participant import EmulatedParticipant
from striate.presentation.gamma import correction
from striate.presentation.keyboard import Keyboard, check_keys, open_keyboard
from striate.presentation.parallel_port import ParallelPort, open_port
from striate.presentation.serial_port import SerialPort
from striate.presentation.sprites import Sprite
from striate.presentation.window import Window
from striate.protocols.errors import StriateError
from striate.protocols.plan import Plan
from striate.protocols.stepping import Record

Watcher = Callable[[list[Record]], None]


@dataclass
class Devices:
    clock: Clock
    display: Display
    controls: Controls
    tracker: eyelink.EyeLink | None = None
    calibrate: Callable[[bool], Record] | None = None
    """Calibrates in full or checks drift, and returns the tracker's record on starting again."""
    start_scanner: Callable[[], None] = lambda: None
    watchers: list[Watcher] = field(default_factory=list)
    """Called after each flip with that frame's records."""
    opening: list[Record] = field(default_factory=list)
    """What was found on opening the devices, for the journal."""
    software: dict[str, str] = field(default_factory=dict)
    """Versions of the libraries that drive them."""


def _open_window(
    stack: ExitStack, plan: Plan, sprites: dict[str, Sprite], clock: Clock
) -> tuple[Window, float]:
    screen = plan.rig.screen
    window = stack.enter_context(
        closing(Window(screen, int(correction(screen)[plan.protocol.background]), clock))
    )
    window.load(sprites)
    window.show(plan.schedule.rest)
    return window, window.lock_to_refresh(plan.schedule.rest) if screen.vsync else screen.refresh_hz


def _devices(clock: Clock, display: Display, controls: Controls) -> Devices:
    record = {"kind": "display", "refresh_hz": 1 / display.frame_s, "vsync": not display.paced}
    return Devices(clock, display, controls, opening=[record], software=display.software())


def _start_tracker(devices: Devices, tracker: eyelink.EyeLink, calibrate: Callable[[bool], Record]) -> None:
    devices.tracker, devices.calibrate = tracker, calibrate
    devices.opening.append(tracker.start())
    devices.watchers.append(tracker.watch)


def _open_ports(stack: ExitStack, plan: Plan, clock: Clock) -> dict[str, Source]:
    """Without a scanner, only the buttons': its cables may be in another room."""
    rig, sources = plan.rig, dict[str, Source]()
    for part in (rig.scanner, rig.buttons) if plan.scanned else (rig.buttons,):
        if not part.port or part.port in sources:
            continue
        if part.source == "serial":
            sources[part.port] = stack.enter_context(closing(SerialPort(part.port, part.baud, clock)))
        elif part.source == "parallel":
            pins = [pin for device, pin in rig_meanings(rig, plan.scanned) if device == part.port]
            sources[part.port] = stack.enter_context(closing(ParallelPort(open_port(part.port), pins, clock)))
    return sources


def _starter(stack: ExitStack, plan: Plan, sources: dict[str, Source], clock: Clock) -> Callable[[], None]:
    if not (plan.scanned and (name := (scanner := plan.rig.scanner).start_port)):
        return lambda: None
    if not isinstance(port := sources.get(name), SerialPort):
        port = stack.enter_context(closing(SerialPort(name, scanner.baud, clock)))
    return partial(port.write, scanner.start_text)


@contextmanager
def real_devices(
    plan: Plan,
    sprites: dict[str, Sprite],
    *,
    track: bool,
    calibrate: bool,
    tell: Callable[[str], None] = print,
) -> Iterator[Devices]:
    """The rig's own screen, keyboard, ports and tracker. `sprites` is emptied as they are loaded."""
    rig, clock = plan.rig, RealClock()
    with ExitStack() as stack:
        sources = _open_ports(stack, plan, clock)
        start_scanner = _starter(stack, plan, sources, clock)
        window, refresh_hz = _open_window(stack, plan, sprites, clock)
        if rig.screen.vsync and window.paced:
            raise StriateError(
                f"The screen does not keep to the rig's screen.refresh_hz of {rig.screen.refresh_hz:g}: it "
                f"showed {refresh_hz:.1f} frames a second. Correct that, or turn on the driver's vsync."
            )
        meanings = rig_meanings(rig, plan.scanned)
        check_keys(name for device, name in meanings if device == "keyboard")
        tracker = None
        if track and rig.tracker.address:
            tracker = stack.enter_context(
                closing(eyelink.EyeLink(eyelink.connect(rig.tracker.address), rig, clock, window.psychopy))
            )
            if calibrate:
                tell("Set up the tracker: Enter shows the camera, C calibrates, V validates, Escape goes on.")
            tracker.prepare(calibrate)

        keys = stack.enter_context(ExitStack())
        controls = Controls(sources, meanings, plan.tr_s)

        def listen() -> None:
            """From now on only: calibration takes over the key queues, and neither its keys nor the pulses
            of a scan that ran meanwhile may start this run."""
            controls.start_afresh("keyboard", keys.enter_context(closing(open_keyboard(clock))))

        def recalibrate(full: bool) -> Record:
            assert tracker is not None
            keys.close()
            try:
                return tracker.recalibrate(full)
            finally:
                listen()

        listen()
        devices = _devices(clock, window, controls)
        devices.start_scanner = start_scanner
        if window.paced:
            message = "Frames were paced by the clock (screen.vsync is false), so onsets can be a frame off."
            devices.opening.append({"kind": "alarm", "message": message})
        if tracker:
            devices.software["pylink"] = eyelink.pylink_version()
            _start_tracker(devices, tracker, recalibrate)
        yield devices


@contextmanager
def emulated_devices(
    plan: Plan,
    sprites: dict[str, Sprite],
    rng: np.random.Generator,
    *,
    track: bool,
    headless: bool,
    calibrate: bool = False,
) -> Iterator[Devices]:
    """An emulated scanner, participant and tracker, with a window in real time or none in virtual time."""
    rig, emulation = plan.rig, plan.rig.emulation
    clock: Clock = VirtualClock() if headless else RealClock()
    display_rng, scanner_rng, participant_rng, eye_rng = rng.spawn(4)
    with ExitStack() as stack:
        sources: dict[str, Source] = {}
        display: Display
        if headless:
            sprites.clear()
            display = HeadlessDisplay(clock, 1 / rig.screen.refresh_hz, emulation.dropped_frames, display_rng)
        else:
            display, _ = _open_window(stack, plan, sprites, clock)
            sources["keyboard"] = stack.enter_context(closing(open_keyboard(clock)))  # to abort
        keys = EmulatedKeys(clock)
        signals = {
            str(meaning.get("button", START_CODE if meaning["kind"] == "start" else PULSE_CODE)): meaning
            for meaning in rig_meanings(rig, plan.scanned).values()
        }
        sources["emulated"] = Keyboard([keys], {int(name): name for name in signals}, keys.wall_time, clock)
        meanings = {("emulated", name): meaning for name, meaning in signals.items()}
        devices = _devices(clock, display, Controls(sources, meanings, plan.tr_s))
        if plan.scanned:
            devices.watchers.append(EmulatedScanner(plan, keys, scanner_rng).watch)
        devices.watchers.append(EmulatedParticipant(plan, keys, participant_rng).watch)
        if track and emulation.gaze_hz:
            link = EmulatedLink(
                restless_eye(rig, eye_rng), emulation.gaze_hz, clock, emulation.tracker_lost_at_s
            )
            tracker = stack.enter_context(closing(eyelink.EyeLink(link, rig, clock)))
            tracker.prepare(calibrate)
            _start_tracker(devices, tracker, tracker.recalibrate)
        yield devices
