"""A visit's runs and how far each has come, kept in a log so that any console can go on with it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import orjson

from striate.presentation.console.processes import Process
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_bytes
from striate.protocols.journal import read_journal
from striate.protocols.runlog import RunLog, read_runlog
from striate.protocols.stepping import Record
from striate.protocols.study import Attempt, Run, Study

Standing = Literal["to do", "running", "kept", "repeat?", "skipped"]
MAX_RUNS = 200


@dataclass
class Item:
    """One line of the list."""

    protocol: str
    practice: bool
    attempt: Attempt | None = None
    """The latest that was started for it. Its folder is absent if it ended while loading."""
    process: Process | None = None
    output: Path | None = None
    running: bool = False
    log: RunLog | None = None
    earlier: RunLog | None = None
    """That of an earlier attempt, if it is the one that counts."""
    decision: Literal["kept", "skipped"] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def standing(self) -> Standing:
        if self.running or self.decision or not self.attempt:
            return "running" if self.running else self.decision or "to do"
        return "kept" if (log := self.earlier or self.log) and not log.repeat_because else "repeat?"

    @property
    def settled(self) -> bool:
        return self.standing in ("kept", "skipped")

    def read_logs(self, study: Study) -> None:
        """Attempts made outside the console are taken in too."""
        if self.attempt is None:
            return
        run = self.attempt.run
        written = [own for own in study.attempts(run) if own.sidecar.exists()]
        self.attempt = max([self.attempt, *written], key=lambda attempt: attempt.number)
        self.log, number = read_runlog(self.attempt.sidecar), self.attempt.number
        published = (read_runlog(study.bids_file(run, "events.json", scanned)) for scanned in (True, False))
        self.earlier = next((log for log in published if log and log.counts and log.attempt < number), None)


def expand(study: Study, entries: Sequence[str]) -> list[tuple[str, bool]]:
    """Each run's protocol, and whether it is practice, from entries like floc, floc:2, floc:practice."""
    runs = []
    for entry in entries:
        name, count = (
            m.groups() if (m := re.fullmatch(r"(.+):\s*([0-9]{1,4}|practice)", entry)) else (entry, "")
        )
        n_runs = study.protocol(name).n_runs
        name = str(Path(name).resolve()) if Path(name).is_file() else name
        runs += [(name, True)] if count == "practice" else [(name, False)] * int(count or n_runs)
    if not 1 <= len(runs) <= MAX_RUNS:
        raise StriateError(
            f"The visit has {len(runs)} runs. List 1 to {MAX_RUNS}, here or as visit in study.toml."
        )
    return runs


class Visit:
    """Every change is on the disk before it takes effect."""

    def __init__(self, study: Study, path: Path) -> None:
        if (journal := read_journal(path)) is None:
            raise StriateError(f"{path} is damaged. Move it away, and the console starts a new visit.")
        self.study, self.path, self.header = study, path, journal.header
        self.items = [Item(protocol, practice) for protocol, practice in self.header["runs"]]
        self.latest: Item | None = None
        self.launched: datetime | None = None
        self.closed = False
        for record in journal.records:
            self._apply(record)
        for item in self.items:
            item.read_logs(study)
            # Whether it still is, the console finds out; it then also recovers a run that has died.
            item.running = item is self.latest

    @classmethod
    def open(cls, study: Study, sub: str, ses: str | None, entries: Sequence[str], emulated: bool) -> "Visit":
        """The participant's unfinished visit, unless `entries` name other runs; otherwise a new one."""
        folder = Run(sub, ses, "", 0).folder
        stem = study.sourcedata / folder / f"{'_'.join(folder.parts)}_visit"
        earlier = sorted(stem.parent.glob(f"{stem.name}-[0-9][0-9][0-9].jsonl"))
        if earlier and not (last := cls(study, earlier[-1])).closed:
            busy = last.latest and last.latest.process and last.latest.process.alive
            wanted = entries or (() if last.latest else study.settings.visit)
            same = not wanted or expand(study, wanted) == [(i.protocol, i.practice) for i in last.items]
            if busy or (same and last.header["emulated"] == emulated):
                return last
        header = {"kind": "header", "format_version": FORMAT_VERSION, "emulated": emulated}
        runs = expand(study, entries or study.settings.visit)
        path = stem.with_name(f"{stem.name}-{int(earlier[-1].stem[-3:]) + 1 if earlier else 1:03d}.jsonl")
        write_bytes(path, _line(_dated(header | {"runs": runs})))
        return cls(study, path)

    def add(self, kind: str, item: Item | None = None, **fields: Any) -> None:
        place = {"item": [own is item for own in self.items].index(True)} if item else {}
        record = _dated({"kind": kind, **place, **fields})
        with self.path.open("rb+") as file:
            file.seek(-1, os.SEEK_END)
            file.write(b"\n" * (file.read() != b"\n") + _line(record))  # a crash may have cut the last line
            file.flush()
            os.fsync(file.fileno())
        self._apply(record)

    def _apply(self, record: Record) -> None:
        kind, self.closed = record["kind"], record["kind"] == "closed"
        if "item" not in record:
            return
        item = self.items[record["item"]]
        if kind == "launch":
            item.attempt = self.study.attempt(Run.parse(record["run"]), record["attempt"])
            item.process, item.output = Process(*record["process"]), self.path.parent / record["output"]
            item.decision = item.log = item.earlier = None
            item.running, self.latest, self.launched = True, item, datetime.fromisoformat(record["date"])
            for other in self.items:
                # Another line that left this run unfinished has now handed its number on.
                if other is not item and other.attempt and other.attempt.run == item.attempt.run:
                    other.attempt = other.log = other.earlier = None
        elif kind in ("kept", "skipped"):
            item.decision = kind
        elif kind == "note":
            item.notes.append(record["text"])


def _dated(record: Record) -> Record:
    return record | {"date": datetime.now().astimezone().isoformat(timespec="seconds")}


def _line(record: Record) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
