"""Attempts at a run: starting one, choosing the one that counts, and giving it the run's BIDS names."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json, write_bytes, write_json
from striate.protocols.journal import read_header
from striate.protocols.runlog import SIDECAR_KEY, read_runlog
from striate.protocols.settings import validate
from striate.protocols.study import Attempt, Run, Study

_GAZE_FILES = [f"recording-eye{eye}_physio.{suffix}" for eye in (1, 2) for suffix in ("tsv.gz", "json")]
_BIDS_FILES = ["events.tsv", *_GAZE_FILES, "events.json"]


class Decisions(BaseModel):
    """What the user has stated about a run."""

    format_version: int = FORMAT_VERSION
    keep: int | None = None
    """The attempt that counts, until a later one than `among` is complete."""
    among: int = 0
    offset_volumes: dict[int, int] = {}
    """By attempt."""


def decisions_file(study: Study, run: Run) -> Path:
    return study.sourcedata / run.folder / f"{run.stem}_decisions.json"


def read_decisions(study: Study, run: Run) -> Decisions:
    if not (path := decisions_file(study, run)).exists():
        return Decisions()
    values = read_json(path)
    check_format(values.get("format_version"), path)
    return validate(Decisions, values, path)


def check_participant(study: Study, sub: str, emulated: bool) -> None:
    """Refuse to mix real and emulated runs under one label, or labels that differ only in case."""
    folders = [path for parent in (study.root, study.sourcedata) for path in parent.glob("sub-*")]
    for folder in folders:
        if folder.name != f"sub-{sub}" and folder.name.lower() == f"sub-{sub}".lower():
            raise StriateError(f"The study already has {folder.name}. Use that spelling, or another label.")
    headers = [read_header(attempt.journal) for attempt in study.attempts() if attempt.run.sub == sub]
    folder = study.root / f"sub-{sub}"
    kinds = {header["emulated"] for header in headers if header}
    kinds |= {log.emulated for path in folder.rglob("*_events.json") if (log := read_runlog(path))}
    if not kinds and any(path.is_file() for path in folder.rglob("sub-*")):
        kinds = {False}
    if (not emulated) in kinds:
        raise StriateError(
            f"sub-{sub} has {'real' if emulated else 'emulated'} data, and real and emulated runs never "
            "share a participant. Use another --sub."
        )


@contextmanager
def holding(attempt: Attempt) -> Iterator[None]:
    """Mark an attempt as in use. Raises `filelock.Timeout` if it is; the mark dies with its process."""
    with FileLock(attempt.folder / ".lock", timeout=0):
        yield


@contextmanager
def new_attempt(study: Study, run: Run) -> Iterator[Attempt]:
    """A folder that no other attempt has, or will have."""
    number = max((attempt.number for attempt in study.attempts(run)), default=0)
    while True:
        attempt = study.attempt(run, number := number + 1)
        with suppress(FileExistsError):
            attempt.folder.parent.mkdir(parents=True, exist_ok=True)
            attempt.folder.mkdir()
            break
    with holding(attempt):
        yield attempt


def publish(study: Study, run: Run) -> dict[int, Path]:
    """Copy one attempt's files to the run's BIDS names; return each attempt's events file by number.

    That attempt is the latest complete one, unless the user has since chosen another. Where none counts,
    it is the latest, marked as not counting.
    """
    attempts, decisions = study.attempts(run), read_decisions(study, run)
    logs = {attempt: log for attempt in attempts if (log := read_runlog(attempt.sidecar))}
    if not logs:
        return {}
    counting = [attempt for attempt, log in logs.items() if log.counts]
    counting += [attempt for attempt, log in logs.items() if log.complete]
    counting += [attempt for attempt in logs if attempt.number == decisions.keep]
    counting += [
        attempt for attempt, log in logs.items() if log.complete and attempt.number > decisions.among
    ]
    chosen = (counting or list(logs))[-1]
    log = logs[chosen].model_copy(update={"counts": bool(counting)})

    present = read_runlog(study.bids_file(run, "events.json", log.scanned))
    for name in _BIDS_FILES:
        source, target = chosen.folder / name, study.bids_file(run, name, log.scanned)
        if target.exists() and log == present:
            continue  # leaves the lab's own edits in place
        if target.exists():
            _set_aside(target, name, attempts)
        if name == "events.json":
            write_json(target, read_json(source) | {SIDECAR_KEY: log.model_dump()})
        elif source.exists():
            write_bytes(target, source.read_bytes())
        else:
            target.unlink(missing_ok=True)
    return {attempt.number: attempt.folder / "events.tsv" for attempt in logs} | {
        chosen.number: study.bids_file(run, "events.tsv", log.scanned)
    }


def _set_aside(path: Path, name: str, attempts: list[Attempt]) -> None:
    """Keep a copy of a BIDS file that is about to be replaced, unless an attempt holds the same bytes."""
    content = path.read_bytes()
    if any((own := attempt.folder / name).exists() and own.read_bytes() == content for attempt in attempts):
        return
    folder = attempts[-1].folder / "replaced"
    write_bytes(folder / f"{len(list(folder.glob('*'))) + 1:02d}-{name}", content)
