"""Writing the journal so that neither a crash nor a disk can lose it, or delay a frame.

The frame thread only encodes records. Two copies, in the study and in a spare folder, each have a thread
that appends while a frame is being drawn, and another that syncs every second, so a slow sync holds up no
write and a hung disk does not hold up the other. What cannot be written stays in memory and is tried again.
"""

import os
import shutil
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import orjson

from striate.protocols.errors import StriateError
from striate.protocols.files import replacing
from striate.protocols.journal import read_header
from striate.protocols.stepping import Record
from striate.protocols.study import Attempt

_SOONEST_S, _LATEST_S = 0.012, 0.05
"""Between writes."""
_SYNC_S = 1.0
_OPTIONS = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY


def _encode(records: Iterable[Record]) -> bytes:
    return b"".join([orjson.dumps(record, option=_OPTIONS) for record in records])


class _Copy:
    def __init__(self, path: Path, header: bytes) -> None:
        self.path = path
        self.file = path.open("xb", buffering=0)
        self.pending: deque[bytes] = deque([header])
        self.fault: OSError | None = None
        self._backlog = bytearray()
        self._stop, self.wake = Event(), Event()
        self.write()
        self._threads = [Thread(target=job, daemon=True) for job in (self._keep_writing, self._keep_syncing)]
        for thread in self._threads:
            thread.start()

    @property
    def up_to_date(self) -> bool:
        return not self.pending and not self._backlog

    def write(self) -> None:
        while self.pending:
            self._backlog += self.pending[0]
            self.pending.popleft()
        try:
            while self._backlog:
                del self._backlog[: self.file.write(self._backlog)]
        except OSError as error:
            self.fault = error.with_traceback(None)

    def _keep_writing(self) -> None:
        while not self._stop.is_set():
            self.wake.wait(_LATEST_S)
            self.wake.clear()
            self.write()
        self.write()

    def _keep_syncing(self) -> None:
        while not self._stop.wait(_SYNC_S):
            self._sync()

    def _sync(self) -> None:
        try:
            os.fsync(self.file.fileno())
        except OSError as error:
            self.fault = error

    def close(self) -> None:
        self._stop.set()
        self.wake.set()
        for thread in self._threads:
            thread.join(5.0)
        if not any(thread.is_alive() for thread in self._threads):
            self._sync()
            with suppress(OSError):
                self.file.close()


class JournalWriter:
    def __init__(self, path: Path, spare: Path, header: Record) -> None:
        first = _encode([header | {"spare": str(spare)}])
        self.copies = [_Copy(path, first)]
        if fault := self.copies[0].fault:  # only the header says where the spare copy is
            self.close()
            raise StriateError(f"{path} cannot be written ({fault}). Free some space, then start again.")
        self._alarms: list[Record] = []
        self._reported: set[Path] = set()
        self._hurried_s = 0.0
        try:
            spare.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.copies.append(_Copy(spare, first))
        except OSError as error:
            self._alarms.append(
                {"kind": "alarm", "message": "The journal has no spare copy.", "detail": str(error)}
            )

    def write(self, records: list[Record]) -> None:
        lines = _encode(records)
        for copy in self.copies:
            copy.pending.append(lines)

    def hurry(self) -> None:
        """Write now. Called just before drawing, it keeps the threads out of the frame loop's own work."""
        if (now_s := time.perf_counter()) > self._hurried_s + _SOONEST_S:
            self._hurried_s = now_s
            for copy in self.copies:
                copy.wake.set()

    def new_alarms(self) -> list[Record]:
        """An alarm for each copy that has begun to fail since the last call."""
        alarms, self._alarms = self._alarms, []
        for copy in self.copies:
            if copy.fault and copy.path not in self._reported:
                self._reported.add(copy.path)
                sound = next((other.path for other in self.copies if not other.fault), None)
                outlook = (
                    f"Records are safe in {sound}."
                    if sound
                    else "Records are kept in memory: free some space now."
                )
                message = "A copy of the journal could not be written. The run went on."
                alarms.append(
                    {"kind": "alarm", "message": message, "detail": f"{copy.path}: {copy.fault}. {outlook}"}
                )
        return alarms

    @property
    def safe(self) -> bool:
        """Whether some copy holds every record."""
        return any(copy.up_to_date for copy in self.copies)

    def close(self) -> None:
        for copy in self.copies:
            copy.close()


def collect_spare(attempt: Attempt) -> None:
    """Remove the attempt's spare copy, first bringing it into the study if it holds anything more."""
    header = read_header(attempt.journal)
    if (
        header is None
        or not (spare := Path(header["spare"])).is_file()
        or spare.parent.samefile(attempt.folder)
    ):
        return
    content = spare.read_bytes()
    if not content.startswith(_encode([header])):
        return
    if not attempt.best_journal.read_bytes().startswith(content):
        with replacing(attempt.rescued_journal) as draft:
            shutil.copyfile(spare, draft)
    spare.unlink()
