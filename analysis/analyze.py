"""Every analysis that a study's data support, and its report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from striate.analysis.behaviour.blocks import find_blocks
from striate.analysis.bids import narrow_runs
from striate.analysis.derivatives import describe_dataset
from striate.analysis.options import GlmOptions
from striate.analysis.regions.participant import study_runs
from striate.analysis.report import write_report
from striate.analysis.scans import check_skips
from striate.analysis.steps.group import analyse_groups
from striate.analysis.steps.participant import analyse_participant
from striate.analysis.summary import Summary, read_summary, results_folder
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.journal import read_journal
from striate.protocols.protocol import task_label
from striate.protocols.settings import validate
from striate.protocols.study import Study


@dataclass(frozen=True)
class Analysed:
    report: Path
    summaries: list[Summary]
    """Of the participants and tasks that were analysed in this call."""
    shared: list[Summary]
    """Of those participants' regions, which have no task, and of groups, which have no participant."""

    @property
    def failures(self) -> list[str]:
        return [summary.failure for summary in (*self.summaries, *self.shared) if summary.failure]


def analyze(
    study: Path | str, *, subs: Sequence[str] = (), tell: Callable[[str], None] = lambda message: None
) -> Analysed:
    """Analyse `subs`, or everyone, into derivatives/striate. Groups and the report cover the whole study.

    Bad input stops only the participant and task that it belongs to; see `Analysed.failures`.
    """
    opened = Study.open(study)
    scanned, blocks = study_runs(opened), find_blocks(opened)
    everyone = {key: [block.run for block in own] for key, own in blocks.items()} | scanned
    chosen = dict.fromkeys(sub for sub, _ in sorted(narrow_runs(everyone, opened.root, None, subs)))
    check_skips([run for runs in everyone.values() for run in runs], opened.settings.analysis.skip_runs)
    options = _options(opened, {task for _, task in scanned})
    describe_dataset(results_folder(opened), "striate results")
    made = []
    for sub in chosen:
        own_runs = {task: runs for (own, task), runs in scanned.items() if own == sub}
        own_blocks = {
            task: found for (own, task), found in blocks.items() if own == sub and task not in own_runs
        }
        made += analyse_participant(opened, sub, own_runs, own_blocks, options, tell)
    keys = sorted({*everyone, *((sub, "") for sub, _ in everyone)})
    stored = [read_summary(opened, *key) for key in keys]
    groups = analyse_groups(opened, stored, tell)
    report = write_report(opened, [own for own in (*groups, *stored) if not own.empty], _unrecovered(opened))
    shared = [own for own in (*made, *groups) if not ((own.sub and own.task) or own.empty)]
    return Analysed(report, [own for own in made if own.task], shared)


def _options(study: Study, tasks: set[str]) -> dict[str, GlmOptions]:
    """Those of each task."""
    analysis = study.settings.analysis
    contrasts: dict[str, list[str]] = {task: [] for task in tasks}
    for text in analysis.contrasts:
        task, colon, formula = text.partition(":")
        if not colon or (label := task_label(task.strip())) not in tasks:
            raise StriateError(
                f"{study.settings_file}: the contrast {text!r} must begin with a task that has runs, and a "
                f"colon. {suggestion(task, tasks)}"
            )
        contrasts[label].append(formula.strip())
    shared = analysis.model_dump(include=set(GlmOptions.model_fields), exclude_none=True) | {
        "skip": analysis.skip_runs
    }
    return {
        task: validate(GlmOptions, shared | {"contrasts": own}, study.settings_file)
        for task, own in contrasts.items()
    }


def _unrecovered(study: Study) -> list[str]:
    """Attempts that got as far as a pulse, but whose files were never written."""
    return [
        f"{attempt.run.stem}, attempt {attempt.number}"
        for attempt in study.attempts()
        if not attempt.sidecar.exists()
        and attempt.best_journal.exists()
        and (journal := read_journal(attempt.best_journal))
        and journal.started
    ]
