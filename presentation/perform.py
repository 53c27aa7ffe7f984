"""Running the frame loop undisturbed, and seeing its journal onto a disk."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from striate.presentation.devices import Devices
from striate.presentation.journal_writer import JournalWriter
from striate.presentation.loop import FrameLoop
from striate.presentation.operator import Operator
from striate.protocols.plan import Plan


def perform(plan: Plan, devices: Devices, journal: JournalWriter, operator: Operator) -> Exception | None:
    """An error in the loop is returned, to raise once the files are written."""
    failure = None
    with closing(journal), _undisturbed(devices):
        try:
            FrameLoop(plan, devices, journal, [operator.watch]).run()
        except Exception as error:
            failure = error
            journal.write([{"kind": "failed", "t": devices.clock.now(), "error": repr(error)}])
        warn_at_s = time.monotonic() + 1.0
        while not journal.safe:
            time.sleep(0.01)
            operator.watch(journal.new_alarms())
            if time.monotonic() > warn_at_s:
                operator.tell(
                    "ALARM: The end of the journal is only in memory. Free some disk space; striate waits."
                )
                warn_at_s += 10.0
    operator.watch(journal.new_alarms())
    return failure


@contextmanager
def _undisturbed(devices: Devices) -> Iterator[None]:
    """Keep the collector, threads and programs from delaying a frame, and signals from killing the run."""
    with ExitStack() as stack:
        stack.enter_context(devices.display.priority())
        gc.collect()
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(2e-4)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, lambda *_: devices.controls.request("abort"))
                stack.callback(signal.signal, number, previous)
            if sys.platform != "win32":  # a run outlives its terminal
                stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN))
        yield
