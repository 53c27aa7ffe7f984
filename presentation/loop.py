"""The one frame loop. Each frame: read the inputs, step the schedule, show the scene, log what happened."""

import math
from collections.abc import Sequence

from striate.presentation.devices import Devices, Watcher
from striate.presentation.gate import Gate
from striate.presentation.journal_writer import JournalWriter
from striate.presentation.scanner import Scanner
from striate.presentation.sprites import INSTRUCTIONS, PHOTODIODE, screen_pictures
from striate.presentation.stopwatch import Stopwatch
from striate.protocols.errors import StriateError
from striate.protocols.plan import Plan
from striate.protocols.runlog import Status
from striate.protocols.schedule import BLANK, BREAK, STIMULUS_TRACK, Scene
from striate.protocols.stepping import Inputs, Press, Record, is_onset, start, step

_FLIPS_PER_RECORD = 4
_FLASH_S = 0.05


class FrameLoop:
    """Holds for fixation, waits for the first pulse, runs the schedule, and listens until the pulses stop.

    Without a scanner, a button starts it.
    """

    def __init__(
        self, plan: Plan, devices: Devices, journal: JournalWriter, watchers: Sequence[Watcher] = ()
    ) -> None:
        self._plan, self._devices, self._journal = plan, devices, journal
        self._watchers = [*devices.watchers, *watchers]
        self._records = list(devices.opening)
        self._pacer = Scanner(plan, self._note) if plan.scanned else Stopwatch()
        self._gate = Gate(plan.protocol.fixation, plan.rig.screen)
        self._lag_s = plan.rig.screen.lag_ms / 1000
        self._state = start(plan.schedule)
        self._scene = plan.schedule.rest
        self._time_s = self._flash_until_s = -math.inf
        self._flips_s: list[float] = []
        self._n_aborts = self._n_misses = 0
        self._ready = self._tracker_lost = self._wants_calibration = False

    def run(self) -> Status:
        clock, plan = self._devices.clock, self._plan
        self._wait_for_start()
        while not (self._state.done or self._n_aborts):
            self._frame()
        status: Status = "complete" if self._state.done else "aborted"

        self._put_up(plan.schedule.rest)
        self._flash_until_s, n_aborts = -math.inf, self._n_aborts
        more = " Logging pulses until the scanner stops, or Escape twice." * plan.scanned
        self._note("finished", status=status, message=f"Stimulus {status}.{more}")
        self._flip()
        while self._n_aborts == n_aborts and not self._pacer.stopped(clock.now()):
            self._read()
            self._flip()
        self._note("end", pulses_stopped=self._n_aborts == n_aborts)
        self._flip()
        return status

    @property
    def _waiting(self) -> bool:
        return not (self._pacer.started or self._n_aborts)

    def _wait_for_start(self) -> None:
        plan, display, pacer = self._plan, self._devices.display, self._pacer
        if INSTRUCTIONS in screen_pictures(plan):
            self._put_up(self._scene._replace(stimulus=(INSTRUCTIONS,)))
        if self._devices.tracker and plan.scanned:
            self._hold_for_fixation()
        while self._waiting:
            if not self._ready:
                self._ready = True
                self._note("ready", message=_invitation(plan))
            self._flip()
            if self._read().presses:
                self._put_up(plan.schedule.rest)
                if isinstance(pacer, Stopwatch):
                    pacer.start(display.next_refresh() + self._lag_s, display.frame_s)
            if self._wants_calibration and self._waiting:
                self._ready = False
                self._calibrate(full=True)
        self._put_up(plan.schedule.rest)
        if not self._n_aborts:
            length = f"{plan.duration_s:g} s" if plan.schedule.duration_s else f"{plan.n_trials} trials"
            zero = {"zero": pacer.zero_s} if isinstance(pacer, Stopwatch) else {}
            self._note("started", message=f"Started; {length} to go. Escape twice aborts.", **zero)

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
        self._pacer.check_alive(self._devices.clock.now())
        # Asking for the middle of the coming frame rounds every deadline to the nearest refresh.
        middle_s = display.next_refresh() + self._lag_s + display.frame_s / 2
        self._time_s = max(self._time_s, self._pacer.run_time(middle_s))
        records: list[Record] = []
        if self._time_s >= 0:
            self._state, scene, records = step(self._state, self._time_s, inputs, display.frame_s)
            self._records += records
            for record in records:
                self._remark_on(record)
            self._put_up(scene)
        flip_s = self._flip()
        self._flips_s.append(flip_s)
        if (records or self._wants_calibration) and not self._state.done:
            self._mend_gaze(records)

    def _put_up(self, scene: Scene) -> None:
        if scene != self._scene:
            self._scene = scene
            self._note("scene", pictures=scene.stimulus + scene.fixation)

    def _remark_on(self, record: Record) -> None:
        if record["kind"] == "fixation_break":
            record["message"] = f"Fixation was broken at {self._time_s:.0f} s."
        elif "answer" in record:
            self._n_misses = self._n_misses + 1 if record["answer"] == "none" else 0
            if self._n_misses == self._plan.protocol.alarm_after_misses:
                message = f"The participant stopped answering: {self._n_misses} missed in a row"
                self._note("alarm", message=f"{message} by {self._time_s:.0f} s.", repeat=self._plan.scanned)
        elif (
            is_onset(record)
            and record["track"] == STIMULUS_TRACK
            and record["trial_type"] not in (BLANK, BREAK)
        ):
            self._flash_until_s = self._time_s + _FLASH_S - self._devices.display.frame_s / 2

    def _mend_gaze(self, records: list[Record]) -> None:
        """Between self-paced trials: a drift check, then a calibration, then an end to a hopeless block."""
        times = max((record["times"] for record in records if record["kind"] == "recalibrate"), default=0)
        between = BREAK in self._scene.stimulus or any(record["kind"] == "trial_end" for record in records)
        if self._wants_calibration and self._plan.schedule.duration_s:
            self._wants_calibration = False
            self._note("notice", message="The clock is running, so calibration must wait for the next run.")
        elif times > 2:
            self._note("alarm", message="Trial after trial had no steady fixation, so the block was stopped.")
            self._n_aborts += 1
        elif times or (self._wants_calibration and between):
            self._calibrate(full=times != 1 or self._wants_calibration)

    def _calibrate(self, full: bool) -> None:
        devices, self._wants_calibration = self._devices, False
        if not (devices.calibrate and devices.tracker) or devices.tracker.lost:
            self._note("notice", message="There is no tracker to calibrate.")
            return
        how = "Calibrate, then press Escape." if full else "Drift check: press the space bar during fixation."
        self._note("calibrating", message=how + " Do not start the scanner yet." * self._plan.scanned)
        self._flip()
        began_s = devices.clock.now()
        try:
            self._records.append(devices.calibrate(full))
        except StriateError as error:
            self._note("alarm", message="The tracker did not come back from calibration.", detail=str(error))
        self._gate = Gate(self._plan.protocol.fixation, self._plan.rig.screen)
        self._note("calibrated", full=full)
        if isinstance(self._pacer, Stopwatch):
            self._pacer.skip(devices.clock.now() - began_s)

    def _read(self) -> Inputs:
        presses, pacer = [], self._pacer
        for record in self._devices.controls.poll():
            self._records.append(record)
            if (kind := record["kind"]) == "button":
                presses.append(Press(pacer.run_time(record["t"]), record["button"], record["t"]))
            elif kind == "abort":
                self._n_aborts += 1
            elif kind == "calibrate":
                self._wants_calibration = True
            elif isinstance(pacer, Scanner) and kind in ("pulse", "slice"):
                pacer.hear(record)
            elif isinstance(pacer, Scanner) and kind == "start" and self._ready and self._waiting:
                pacer.start(self._devices.start_scanner, self._devices.clock.now())
        self._records += self._journal.new_alarms()
        if (tracker := self._devices.tracker) is None:
            return Inputs(tuple(presses), steady=True)
        samples, zero_s = tracker.poll()
        if samples:
            self._note("gaze", zero=zero_s, samples=samples)
        if tracker.lost != self._tracker_lost:
            self._tracker_lost = tracker.lost
            if tracker.lost:
                outlook = "The run went on." if self._plan.schedule.duration_s else "No trial could start."
                self._note("alarm", message=f"The eye tracker was lost. {outlook}")
            else:
                self._note("notice", message="The eye tracker is back.")
        return Inputs(tuple(presses), *self._gate.update(samples, zero_s, self._devices.clock.now()))

    def _note(self, kind: str, **fields: object) -> None:
        self._records.append({"kind": kind, **fields})

    def _flip(self) -> float:
        """Show the scene, and log this frame's records; those with no time of their own get the picture's."""
        if len(self._flips_s) >= _FLIPS_PER_RECORD or (
            self._flips_s and (self._state.done or self._n_aborts)
        ):
            self._note("frames", flips=self._flips_s)
            self._flips_s = []
        records, self._records, scene = self._records, [], self._scene
        if self._plan.rig.screen.photodiode:
            scene = Scene(scene.stimulus, (*scene.fixation, PHOTODIODE[self._time_s < self._flash_until_s]))
        self._journal.hurry()
        try:
            flip_s = self._devices.display.show(scene) + self._lag_s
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


def _invitation(plan: Plan) -> str:
    if not plan.scanned:
        return "Ready. A button starts the run."
    how = "Press the space bar to start the scanner" if plan.rig.scanner.start_port else "Start the scanner"
    return f"Ready. {how}: {plan.n_volumes} volumes, TR {plan.tr_s:g} s."
