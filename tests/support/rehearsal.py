"""A headless run with a camera on its screen and a tap on its scanner: the truth to hold its log to."""

from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np

from striate.presentation import devices, run
from striate.presentation.display import HeadlessDisplay
from support.studies import read_events


@dataclass
class Rehearsal:
    told: list = field(default_factory=list)
    changes: list = field(default_factory=list)
    """The time of each change on the screen, and the stimulus shown from then."""
    fixations: list = field(default_factory=list)
    """Likewise for the fixation layer."""
    clock: object = None
    scanner: object = None
    keys: object = None
    controls: object = None
    journal: object = None
    result: object = None

    @property
    def log(self):
        return self.result.log

    @property
    def events(self):
        return read_events(self.result.events)

    @property
    def alarms(self):
        return [message for message in self.told if message.startswith("ALARM")]

    def scanner_time(self, time_s, tr_s):
        return (np.asarray(time_s) - self.scanner.first_volume_s) / self.scanner.period_s * tr_s

    def true_onsets(self, names, near_s, tr_s):
        """When each picture first appeared from half a second before `near_s`, since the first volume."""
        times_s = self.scanner_time([time_s for time_s, _ in self.changes], tr_s)
        shown = np.array([" ".join(stimulus) for _, stimulus in self.changes])
        return np.array(
            [
                times_s[(shown == name) & (times_s > at_s - 0.5)][0]
                for name, at_s in zip(names, near_s, strict=True)
            ]
        )


def rehearse(study, protocol="short", sub="01", *, at=None, seen=None, **options):
    """Run headless. `at` maps seconds since the first volume, if any, to what is then done to the run."""
    seen, pending = seen or Rehearsal(), sorted((at or {}).items())

    class Filmed(HeadlessDisplay):
        def show(self, scene):
            seen.clock = self._clock
            while (
                pending
                and self._clock.now() >= (seen.scanner.first_volume_s if seen.scanner else 0) + pending[0][0]
            ):
                pending.pop(0)[1](seen)
            flip_s = super().show(scene)
            if not seen.changes or seen.changes[-1][1] != scene.stimulus:
                seen.changes.append((flip_s, scene.stimulus))
            if not seen.fixations or seen.fixations[-1][1] != scene.fixation:
                seen.fixations.append((flip_s, scene.fixation))
            return flip_s

    def tapped(module, name, attribute):
        original = getattr(module, name)

        def make(*arguments):
            setattr(seen, attribute, original(*arguments))
            return getattr(seen, attribute)

        return patch.object(module, name, make)

    with (
        patch.object(devices, "HeadlessDisplay", Filmed),
        tapped(devices, "EmulatedScanner", "scanner"),
        tapped(devices, "EmulatedKeys", "keys"),
        tapped(devices, "Controls", "controls"),
        tapped(run, "JournalWriter", "journal"),
    ):
        options = {"tell": seen.told.append} | options
        seen.result = run.run_protocol(protocol, study.root, sub, emulate=True, headless=True, **options)
    return seen


def abort(seen):
    seen.controls.request("abort")
