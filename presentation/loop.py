"""The one frame loop. Each frame: read the inputs, step the schedule, show the scene, log what happened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from striate.presentation.clock import Clock
from striate.presentation.controls import Controls
from striate.presentation.display import Display
from striate.presentation.eyelink import EyeLink
from striate.presentation.gate import Gate
from striate.presentation.journal_writer import JournalWriter
from striate.presentation.scanner import Scanner
from striate.protocols.plan import Plan
from striate.protocols.runlog import Status
from striate.protocols.stepping import Inputs, Press, Record, start, step

Watcher = Callable[[list[Record]], None]
_FLIPS_PER_RECORD = 4


@dataclass
class Devices:
    clock: Clock
    display: Display
    controls: Controls
    tracker: EyeLink | None = None
    watchers: list[Watcher] = field(default_factory=list)
    """Called after each flip with that frame's records."""
    opening: list[Record] = field(default_factory=list)
    """What was found on opening the devices, for the journal."""
    software: dict[str, str] = field(default_factory=dict)
    """Versions of the libraries that drive them."""


class FrameLoop:
    """Holds for fixation, waits for the first pulse, runs the schedule, and listens until the pulses stop."""

    def __init__(
        self, plan: Plan, devices: Devices, journal: JournalWriter, watchers: Sequence[Watcher] = ()
    ) -> None:
        self._plan, self._devices, self._journal = plan, devices, journal
        self._watchers = [*devices.watchers, *watchers]
        self._records = list(devices.opening)
        self._scanner = Scanner(plan, lambda message: self._note("alarm", message=message))
        self._gate = Gate(plan.protocol.fixation, plan.rig.screen)
        self._state = start(plan.schedule)
        self._scene = plan.schedule.rest
        self._time_s = float("-inf")
        self._flips_s: list[float] = []
        self._n_aborts = 0
        self._tracker_lost = False

    def run(self) -> Status:
        clock, plan = self._devices.clock, self._plan
        if self._devices.tracker:
            self._hold_for_fixation()
        if self._waiting:
            message = f"Ready. Start the scanner: {plan.n_volumes} volumes, TR {plan.protocol.tr_s:g} s."
            self._note("ready", message=message)
        while self._waiting:
            self._flip()
            self._read()

        if not self._n_aborts:
            self._note("started", message=f"Started; {plan.duration_s:g} s to go. Escape twice aborts.")
        while not (self._state.done or self._n_aborts):
            self._frame()
        status: Status = "complete" if self._state.done else "aborted"

        self._scene, n_aborts = plan.schedule.rest, self._n_aborts
        message = f"Stimulus {status}. Logging pulses until the scanner stops, or Escape twice."
        self._note("finished", status=status, message=message)
        self._flip()
        while self._n_aborts == n_aborts and not self._scanner.stopped(clock.now()):
            self._read()
            self._flip()
        self._note("end", pulses_stopped=self._n_aborts == n_aborts)
        self._flip()
        return status

    @property
    def _waiting(self) -> bool:
        return not (self._scanner.started or self._n_aborts)

    def _hold_for_fixation(self) -> None:
        """A pulse ends the hold too: once the scanner has started, nothing can wait."""
        clock, hold_s = self._devices.clock, self._plan.protocol.fixation.hold_start_s
        deadline_s = clock.now() + hold_s
        while hold_s and not self._read().steady and self._waiting:
            if clock.now() >= deadline_s:
                self._note("notice", message=f"No steady fixation in {hold_s:g} s. Check the calibration.")
                return
            self._flip()

    def _frame(self) -> None:
        inputs, display = self._read(), self._devices.display
        self._scanner.check_alive(self._devices.clock.now())
        # Asking for the middle of the coming frame rounds every deadline to the nearest refresh.
        self._time_s = max(self._time_s, self._scanner.run_time(display.next_refresh() + display.frame_s / 2))
        if self._time_s >= 0:
            self._state, scene, records = step(self._state, self._time_s, inputs)
            self._records += records
            for record in records:
                if record["kind"] == "fixation_break":
                    record["message"] = f"Fixation was broken at {self._time_s:.0f} s."
            if scene != self._scene:
                self._scene = scene
                self._note("scene", pictures=scene.stimulus + scene.fixation)
        flip_s = self._flip()
        self._flips_s.append(flip_s)

    def _read(self) -> Inputs:
        presses = []
        for record in self._devices.controls.poll():
            self._records.append(record)
            if record["kind"] == "pulse":
                self._scanner.pulse(record["t"])
            elif record["kind"] == "button":
                presses.append(Press(self._scanner.run_time(record["t"]), record["button"], record["t"]))
            elif record["kind"] == "abort":
                self._n_aborts += 1
        self._records += self._journal.new_alarms()
        if (tracker := self._devices.tracker) is None:
            return Inputs(tuple(presses))
        samples, zero_s = tracker.poll()
        if samples:
            self._note("gaze", zero=zero_s, samples=samples)
        if tracker.lost != self._tracker_lost:
            self._tracker_lost = tracker.lost
            if tracker.lost:
                self._note("alarm", message="The eye tracker was lost. The run went on.")
            else:
                self._note("notice", message="The eye tracker is back.")
        return Inputs(tuple(presses), *self._gate.update(samples, zero_s, self._devices.clock.now()))

    def _note(self, kind: str, **fields: object) -> None:
        self._records.append({"kind": kind, **fields})

    def _flip(self) -> float:
        """Show the scene, and log this frame's records; those with no time of their own get the flip's."""
        if len(self._flips_s) >= _FLIPS_PER_RECORD or (
            self._flips_s and (self._state.done or self._n_aborts)
        ):
            self._note("frames", flips=self._flips_s)
            self._flips_s = []
        records, self._records = self._records, []
        try:
            flip_s = self._devices.display.show(self._scene)
        except BaseException:
            self._journal.write([record for record in records if "t" in record])
            raise
        if records:
            for record in records:
                record.setdefault("t", flip_s)
            self._journal.write(records)
            for watch in self._watchers:
                watch(records)
        return flip_s
