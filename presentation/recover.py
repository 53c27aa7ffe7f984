"""After the run: rebuilding files from journals, and recording the user's decisions about a run."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from filelock import Timeout

from striate.presentation.attempts import decisions_file, holding, publish, read_decisions
from striate.presentation.export import export
from striate.presentation.journal_writer import collect_spare
from striate.protocols.errors import StriateError
from striate.protocols.files import write_json
from striate.protocols.runlog import RunLog, read_runlog
from striate.protocols.study import Attempt, Run, Study


@dataclass(frozen=True)
class Recovered:
    attempt: Attempt
    log: RunLog
    events: Path


def recover(study: Path | str) -> list[Recovered]:
    """Rebuild the files of every attempt whose journal holds more than they do, or whose BIDS files are gone.

    Runs still going are left alone, and so are attempts that ended before their first pulse.
    """
    opened = Study.open(study)
    return _recover_runs(opened, opened.attempts())


def recover_unwritten(study: Study, sub: str) -> list[Recovered]:
    """Recover a participant's attempts that left only a journal."""
    return _recover_runs(study, [a for a in study.attempts() if a.run.sub == sub and not a.sidecar.exists()])


def _recover_runs(study: Study, attempts: list[Attempt]) -> list[Recovered]:
    recovered = []
    for run, own in groupby(attempts, lambda attempt: attempt.run):
        offsets = read_decisions(study, run).offset_volumes
        rebuilt = [attempt for attempt in own if _refresh(attempt, offsets.get(attempt.number))]
        missing = [path for path in _bids_events(study, run) if not path.exists()]
        for number, events in publish(study, run).items():
            attempt = study.attempt(run, number)
            is_new = attempt in rebuilt or events in missing
            if is_new and (log := read_runlog(attempt.sidecar)):
                recovered.append(Recovered(attempt, log, events))
    return recovered


def _bids_events(study: Study, run: Run) -> list[Path]:
    return [study.bids_file(run, "events.tsv", scanned) for scanned in (True, False)]


def _refresh(attempt: Attempt, offset_volumes: int | None) -> bool:
    """Export an attempt if its files are missing or out of date, and say whether that happened."""
    try:
        with holding(attempt):
            collect_spare(attempt)
            if not attempt.best_journal.exists():
                return False
            log = read_runlog(attempt.sidecar) if (attempt.folder / "events.tsv").exists() else None
            if log and (log.journal_bytes, log.timing.offset_volumes) == (
                attempt.best_journal.stat().st_size,
                offset_volumes,
            ):
                return False
            return export(attempt, offset_volumes) is not None
    except Timeout:
        return False


def amend(study: Path | str, run: str, *, keep: int | None = None, offset_volumes: int | None = None) -> Path:
    """Choose which attempt at `run` counts, or state its offset; return the rewritten events file.

    `run` is any name that starts like `sub-01_task-occlusionblock_run-01`. `offset_volumes` is how many
    volumes of the image precede the one that the pulses take as first: 1 if the first pulse was missed,
    0 if image and pulses differ only at the end. The journal is not changed.
    """
    opened, name = Study.open(study), Run.parse(Path(run).name)
    if keep is None and offset_volumes is None:
        raise StriateError("Nothing to amend. Give --keep, --offset or both.")
    decisions, attempts = read_decisions(opened, name), opened.attempts(name)
    for attempt in attempts:
        _refresh(attempt, decisions.offset_volumes.get(attempt.number))
    if not (files := publish(opened, name)):
        raise StriateError(
            f"{opened.sourcedata} holds no attempt at {name.stem} that reached its first pulse."
        )
    bids = next(path for path in files.values() if path in _bids_events(opened, name))
    if keep is not None:
        if keep not in files:
            raise StriateError(
                f"--keep is {keep}, but {name.stem} has the attempts {', '.join(map(str, files))}."
            )
        decisions.keep, decisions.among = keep, attempts[-1].number
    number = keep or next(number for number, events in files.items() if events == bids)
    if offset_volumes is not None:
        decisions.offset_volumes[number] = offset_volumes
    write_json(decisions_file(opened, name), decisions.model_dump(mode="json"))
    _refresh(opened.attempt(name, number), decisions.offset_volumes.get(number))
    publish(opened, name)
    return bids
