"""Trying the room before a participant comes: screen, buttons, pulses and tracker."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Literal, NamedTuple

import numpy as np

from striate.presentation import eyelink
from striate.presentation.cards import LEVELS, grey_card, ruler_card
from striate.presentation.clock import Clock, RealClock, VirtualClock
from striate.presentation.devices import Devices, emulated_devices, real_devices
from striate.presentation.emulated_eyelink import EmulatedLink, restless_eye
from striate.presentation.sprites import Sprite
from striate.presentation.summary import count_dropped
from striate.protocols.designs.common import marks
from striate.protocols.errors import StriateError
from striate.protocols.plan import Plan
from striate.protocols.protocol import Scanned
from striate.protocols.rig import Rig
from striate.protocols.schedule import STIMULUS_TRACK, Scene, Schedule
from striate.protocols.stepping import Record

_CARD = Scene(("card",))


class Checked(NamedTuple):
    topic: str
    outcome: Literal["ok", "look", "failed"]
    """"look" is neither: it was not tried, or needs a person's judgement."""
    text: str


def _opened(
    rig: Rig, tr_s: float, duration_s: float, sprites: dict[str, Sprite], emulate: bool, headless: bool
) -> AbstractContextManager[Devices]:
    protocol = Scanned(name="check", design="check", tr_s=tr_s)
    whole_s = duration_s + (rig.scanner.discarded_volumes + 1) * tr_s
    plan = Plan(protocol, rig, Schedule({STIMULUS_TRACK: ()}, marks(protocol.fixation), _CARD, whole_s), 0)
    if emulate:
        return emulated_devices(plan, sprites, np.random.default_rng(0), track=False, headless=headless)
    return real_devices(plan, sprites, track=False, calibrate=False)


def check_room(
    rig: Rig, tr_s: float, duration_s: float, emulate: bool, headless: bool, tell: Callable[[str], None]
) -> Iterator[Checked]:
    """Show the ruler card for `duration_s`, or until Escape twice, and tell of each signal as it comes."""
    try:
        with _opened(rig, tr_s, duration_s, {"card": ruler_card(rig.screen)}, emulate, headless) as devices:
            tell(f"For {duration_s:g} s: press each button, and run the scanner. Escape twice ends it.")
            flips_s, records = _listen(devices, duration_s, tell)
    except StriateError as error:
        yield Checked("screen and ports", "failed", str(error))
        return
    display, (width, height) = devices.display, rig.screen.size_px
    n_dropped = count_dropped(np.diff(flips_s), 1 / display.frame_s)
    how = "paced by the clock, not measured" if display.paced else "measured"
    text = f"{width} x {height} px at {1 / display.frame_s:.2f} Hz ({how}); {n_dropped} frames dropped"
    yield Checked("screen", "look" if display.paced or n_dropped > 0.01 * len(flips_s) else "ok", text)
    heard = Counter(record["button"] for record in records if record["kind"] == "button")
    silent = [str(number) for number in range(1, len(rig.buttons.keys) + 1) if number not in heard]
    yield Checked(
        "buttons", *(("look", f"not pressed: {', '.join(silent)}") if silent else ("ok", "all heard"))
    )
    yield _pulses(rig, tr_s, [record["t"] for record in records if record["kind"] in ("pulse", "slice")])
    for record in records:
        if record["kind"] == "alarm":
            yield Checked("signals", "failed", f"{record['message']} {record.get('detail', '')}".rstrip())


def _listen(
    devices: Devices, duration_s: float, tell: Callable[[str], None]
) -> tuple[list[float], list[Record]]:
    flips_s, heard = [devices.display.show(_CARD)], list[Record]()
    records: list[Record] = [{"kind": "ready", "t": flips_s[0]}]
    while flips_s[-1] < flips_s[0] + duration_s and not any(record["kind"] == "abort" for record in records):
        for watch in devices.watchers:
            watch(records)
        flips_s.append(devices.display.show(_CARD))
        heard += (records := devices.controls.poll())
        for record in list(records):
            if record["kind"] == "start":
                devices.start_scanner()
                records.append({"kind": "start_signal", "t": record["t"]})
            if record["kind"] in ("button", "pulse", "start"):
                what = f"{record['kind']} {record.get('button', '')}".rstrip()
                tell(f"  {record['t'] - flips_s[0]:6.2f} s  {what}")
    return flips_s, heard


def _pulses(rig: Rig, tr_s: float, times_s: list[float]) -> Checked:
    n, scanner = rig.scanner.pulses_per_volume, rig.scanner
    if len(times_s) < 2 * n + 1:
        return Checked("pulses", "look", f"{len(times_s)} came, too few to time")
    found_s = float(np.median(np.subtract(times_s[n:], times_s[:-n]))) / scanner.volumes_per_pulse
    text = f"{len(times_s)} came, for a TR of {found_s:.3f} s; the first protocol's is {tr_s:g} s"
    return Checked("pulses", "ok" if abs(found_s / tr_s - 1) < 0.01 else "failed", text)


def check_tracker(rig: Rig, emulate: bool) -> Checked:
    """Record for a second."""
    clock: Clock = VirtualClock() if emulate else RealClock()
    if not (rig.emulation.gaze_hz if emulate else rig.tracker.address):
        return Checked("tracker", "look", "the rig has none")
    try:
        link = (
            EmulatedLink(restless_eye(rig, np.random.default_rng(0)), rig.emulation.gaze_hz, clock)
            if emulate
            else eyelink.connect(rig.tracker.address or "")
        )
        with closing(eyelink.EyeLink(link, rig, clock)) as tracker:
            tracker.prepare()
            record, samples, end_s = tracker.start(), [], clock.now() + 1
            while clock.now() < end_s:
                clock.sleep_until(clock.now() + 0.01)
                samples += tracker.poll()[0]
    except StriateError as error:
        return Checked("tracker", "failed", str(error))
    n_seen = sum(any(sample[1:]) for sample in samples)
    eyes = " and ".join(record["eyes"])
    text = f"{eyes} at {record['sampling_hz']:g} Hz; an eye in {n_seen} of {len(samples)} samples"
    return Checked("tracker", "ok" if samples else "failed", text + " (emulated)" * emulate)


def show_levels(rig: Rig, tell: Callable[[str], None]) -> None:
    """Show each grey level in turn, for a photometer. A button goes on; Escape twice ends it."""
    sprites = {str(level): grey_card(rig.screen, level) for level in LEVELS}
    with _opened(rig, 1.0, 1.0, sprites | {"card": sprites["0"]}, False, False) as devices:
        for level in LEVELS:
            tell(f"Level {level}. Note its cd/m2, then press a button.")
            kinds: set[str] = set()
            while not kinds & {"button", "abort"}:
                devices.display.show(Scene((str(level),)))
                kinds = {record["kind"] for record in devices.controls.poll()}
            if "abort" in kinds:
                return
