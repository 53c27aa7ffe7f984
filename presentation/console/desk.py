"""What the operator can do, and what follows. It knows nothing of terminals."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from striate.presentation import channel
from striate.presentation.console.live import Live
from striate.presentation.console.processes import Process, last_words
from striate.presentation.console.visit import Item, Visit
from striate.presentation.recover import amend, recover_unwritten
from striate.presentation.run import plan_next
from striate.presentation.stranded import stranded
from striate.protocols.errors import StriateError
from striate.protocols.plan import Plan
from striate.protocols.study import Run

_CONFIRM_S = 2.0
_HUNG_S = 5.0
_CALIBRATED_S = 1800.0
"""A visit that has rested for longer starts with a calibration."""


class Desk:
    """`options` are passed on to each `striate run`."""

    def __init__(self, visit: Visit, sub: str, ses: str | None, options: list[str]) -> None:
        self.visit, self.sub, self.ses, self._options = visit, sub, ses, options
        self.study, self.items = visit.study, visit.items
        self.selected = next((i for i, item in enumerate(self.items) if item.running), 0)
        launched = visit.launched
        self.calibrate_next = launched is None or time.time() - launched.timestamp() > _CALIBRATED_S
        self.live: Live | None = None
        self.message = f"Going on with the unfinished visit of {launched:%Y-%m-%d %H:%M}." if launched else ""
        self.n_stranded = 0
        self.next_plan: tuple[Run, Plan] | str = ""
        """Of the selected line, or why there is none."""
        self._fetching: tuple[Process, Path] | None = None
        self._abort_key_s = float("-inf")
        self._unheard: tuple[float, int] | None = None
        """When an abort was sent, and how many the run had logged by then."""
        self.refresh()
        if not self.running:
            self._look_ahead()

    @property
    def item(self) -> Item:
        return self.items[self.selected]

    @property
    def running(self) -> Item | None:
        return next((item for item in self.items if item.running), None)

    def attempt(self, action: Callable[[], object]) -> None:
        """Nothing that goes wrong may close the console."""
        try:
            action()
        except (StriateError, OSError) as error:
            self.message = str(error)

    def refresh(self) -> None:
        if self._fetching and not self._fetching[0].alive:
            self.message, self._fetching = last_words(self._fetching[1]), None
            self._look_ahead()
        if not ((item := self.running) and item.process and item.attempt):
            return
        if item.process.alive:
            self.live = self.live or Live(item.attempt.journal)
            self.live.read()
            return
        item.running, self.live, self._unheard, self.message = False, None, None, ""
        try:
            recover_unwritten(self.study, self.sub)
        finally:
            item.read_logs(self.study)
            self._move_on()

    def _move_on(self) -> None:
        places = [*range(self.selected, len(self.items)), *range(self.selected)]
        self.selected = next((i for i in places if not self.items[i].settled), self.selected)
        self._look_ahead()

    def _look_ahead(self) -> None:
        self.n_stranded = len(list(stranded(self.study, self.sub)))
        try:
            self.next_plan = self._plan(self.item)
        except StriateError as error:
            self.next_plan = str(error)

    def _plan(self, item: Item) -> tuple[Run, Plan]:
        number = item.attempt.run.number if item.attempt else None
        return plan_next(self.study, item.protocol, self.sub, self.ses, run=number, practice=item.practice)

    def _idle(self) -> None:
        if self.running or self._fetching:
            raise StriateError(f"Wait for the {'run' if self.running else 'tracker file'} first.")
        self.message = ""

    def _request(self, request: channel.Request) -> None:
        if not ((item := self.running) and item.attempt and self.live and self.live.header):
            raise StriateError("The run is still loading.")
        channel.send(item.attempt.requests, request)

    def _output_file(self) -> Path:
        folder = self.visit.path.with_suffix("")
        folder.mkdir(exist_ok=True)
        return next(path for n in count(1) if not (path := folder / f"output-{n:03d}.txt").exists())

    def select(self, step: int) -> None:
        if not self.running:
            self.selected = min(max(self.selected + step, 0), len(self.items) - 1)
            self._look_ahead()

    def start(self) -> None:
        """The selected run or, if the computer starts the scanner and the run is ready, the scanner."""
        if self.live and self.live.stage == "ready" and self.live.header["rig"]["scanner"]["start_port"]:
            self._request("start")
        elif self.item.standing == "kept":
            raise StriateError("This run is done. F6 repeats it; Up and Down choose another.")
        else:
            self._launch(self.item)

    def repeat(self) -> None:
        """The selected run if it has been tried, or else the last one."""
        if not (item := self.item if self.item.attempt else self.visit.latest):
            raise StriateError("There is no run to repeat yet.")
        self._launch(item)

    def _launch(self, item: Item) -> None:
        self._idle()
        run, _ = self._plan(item)
        number, output = 1 + max((a.number for a in self.study.attempts(run)), default=0), self._output_file()
        arguments = [f"--study={self.study.root}", f"--sub={run.sub}", f"--run={run.number}", *self._options]
        arguments += [f"--ses={run.ses}"] * bool(run.ses) + ["--practice"] * item.practice
        arguments += ["--calibrate" if self.calibrate_next else "--no-calibrate"]
        process = Process.start(["run", *arguments, "--", item.protocol], output)
        where = output.relative_to(self.visit.path.parent).as_posix()
        try:
            self.visit.add("launch", item, run=run.stem, attempt=number, process=list(process), output=where)
        except OSError:
            process.kill()
            raise
        self.selected, self.calibrate_next = [own is item for own in self.items].index(True), False
        self.refresh()

    def abort(self) -> None:
        """On the second of two presses. A run that is still loading, or has hung, is killed."""
        if not ((item := self.running) and item.process and self.live):
            raise StriateError("Nothing is running.")
        now_s, n_logged = time.monotonic(), self.live.counts["abort"]
        if now_s - self._abort_key_s > _CONFIRM_S:
            self._abort_key_s, self.message = now_s, "Press F8 again to abort."
            return
        self._abort_key_s = float("-inf")
        ignored = self._unheard and self._unheard[1] == n_logged and now_s - self._unheard[0] > _HUNG_S
        if ignored or not self.live.header:
            item.process.kill()
            self.message = "The run was stopped by force."
            return
        self._request("abort")
        if not self._unheard or self._unheard[1] != n_logged:
            self._unheard = now_s, n_logged
        self.message = "Aborting. Stop the scanner too. If nothing happens in 5 s, press F8 twice more."

    def calibrate(self) -> None:
        if self.running:
            self._request("calibrate")
            self.message = "Calibration was asked for."
        else:
            self.calibrate_next = not self.calibrate_next

    def keep(self) -> None:
        """Make the selected run's latest attempt count, whatever its verdict, unless an earlier one does."""
        self._idle()
        if not ((item := self.item).attempt and (item.log or item.earlier)):
            raise StriateError("This run has recorded nothing to keep.")
        if not item.earlier:
            amend(self.study.root, item.attempt.run.stem, keep=item.attempt.number)
        self.visit.add("kept", item)
        self._move_on()

    def skip(self) -> None:
        self._idle()
        if (item := self.item).standing == "kept":
            raise StriateError("This run is done.")
        self.visit.add("skipped", item)
        if item.attempt and (item.earlier or (item.log and item.log.counts)):
            self.message = f"It counts unless study.toml skips {item.attempt.run.stem}."
        self._move_on()

    def fetch(self) -> None:
        """In a process of its own, since a fault in the tracker's library would end the console."""
        self._idle()
        output, arguments = self._output_file(), ["fetch", f"--sub={self.sub}", "--", str(self.study.root)]
        self._fetching, self.message = (
            (Process.start(arguments, output), output),
            "Fetching from the tracker.",
        )

    def note(self, item: Item, text: str) -> None:
        if text := text.strip():
            self.visit.add("note", item, text=text)

    def leave(self) -> None:
        if all(item.settled for item in self.items):
            self.visit.add("closed")
