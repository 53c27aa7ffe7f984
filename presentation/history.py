"""What a participant's earlier runs mean for the next: its number, its staircase and its left-over trials."""

from datetime import datetime

from striate.protocols.errors import StriateError
from striate.protocols.journal import read_header
from striate.protocols.protocol import Protocol
from striate.protocols.runlog import RunLog, read_runlog
from striate.protocols.study import Run, Study


def _counting(study: Study, sub: str, task: str) -> dict[Run, RunLog | None]:
    """The runs that count, in any visit. One whose events the lab put there itself has no log."""
    runs: dict[Run, RunLog | None] = {}
    for attempt in study.attempts():
        run = attempt.run
        if (run.sub, run.task) == (sub, task) and (log := read_runlog(attempt.sidecar)) and log.counts:
            runs[run] = log
    for start in (f"*/sub-{sub}", f"ses-*/*/sub-{sub}_ses-*"):
        for path in study.root.glob(f"sub-{sub}/{start}_task-{task}_run-[0-9]*_events.tsv"):
            if (log := read_runlog(path.with_suffix(".json"))) is None or log.counts:
                runs[Run.parse(path.name)] = log
    return runs


def next_run(study: Study, protocol: Protocol, sub: str, ses: str | None) -> int:
    """The number after the last run that counts, so that an aborted run is tried again."""
    runs = _counting(study, sub, protocol.task_label)
    return 1 + max((run.number for run in runs if protocol.serial or run.ses == ses), default=0)


def check_series(study: Study, run: Run, series: str | None) -> None:
    """Refuse to go on with a series whose earlier runs were cut from another."""
    for other, log in _counting(study, run.sub, run.task).items():
        if other != run and log and log.series not in (None, series):
            raise StriateError(
                f"The images, the number of trials or the seed have changed since {other.stem}, so trials "
                "would be repeated or left out. Put them back, or start afresh under another protocol name."
            )


def left_over(study: Study, run: Run) -> tuple[int, ...]:
    """The trials that the block before gave up, or did not reach before it was cut short and kept."""
    logs = [
        log for other, log in _counting(study, run.sub, run.task).items() if other.number == run.number - 1
    ]
    return tuple(logs[-1].unfinished) if logs and logs[-1] else ()


def last_staircase(study: Study, sub: str) -> tuple[float, int] | None:
    """Where the participant's latest attempt with a staircase left it, however that attempt ended."""
    dated = [
        (datetime.fromisoformat(header["date"]), attempt.sidecar)
        for attempt in study.attempts()
        if attempt.run.sub == sub and (header := read_header(attempt.journal))
    ]
    logs = (read_runlog(sidecar) for _, sidecar in sorted(dated, reverse=True))
    return next((log.behaviour.staircase for log in logs if log and log.behaviour.staircase), None)
