"""One participant's analyses, in the order in which they need each other."""

from collections.abc import Callable, Mapping, Sequence

from striate.analysis.behaviour.behaviour import analyse_behaviour
from striate.analysis.behaviour.blocks import Block
from striate.analysis.bids import RunFiles
from striate.analysis.geometry.results import patterns_file, read_patterns
from striate.analysis.options import GlmOptions
from striate.analysis.regions.study import define_regions, start_regions
from striate.analysis.steps.images import Task
from striate.analysis.steps.logs import describe_gaze, describe_runs
from striate.analysis.summary import Summary
from striate.protocols.study import Study


def analyse_participant(
    study: Study,
    sub: str,
    scanned: Mapping[str, list[RunFiles]],
    blocks: Mapping[str, list[Block]],
    options: Mapping[str, GlmOptions],
    tell: Callable[[str], None],
) -> list[Summary]:
    """The stored summary of each task and, last, that of the regions, which belongs to no task."""
    tasks = {
        name: Task(study, Summary(sub=sub, task=name), runs, options[name], tell)
        for name, runs in scanned.items()
    }
    for task in tasks.values():
        with task.summary.recording_failure(study):
            describe_runs(study, task.summary, task.runs)
            task.prepare()
    regions, localizers = Summary(sub=sub, task=""), list[str]()
    if any(task.job for task in tasks.values()):
        with regions.recording_failure(study):
            localizers = start_regions(study, sub, tell)
        for task in (tasks[name] for name in localizers if name in tasks):
            _fit(task)
        if not regions.failure:
            with regions.recording_failure(study):
                if (section := define_regions(study, sub, tell)).headline:
                    regions.sections["regions"] = section
    regions.store(study)
    for task in tasks.values():
        _fit(task)
        with task.summary.recording_failure(study):
            task.finish()
        with task.summary.recording_failure(study):
            describe_gaze(study, task.summary, task.runs)
        task.summary.store(study)
    summaries = [task.summary for task in tasks.values()]
    own = [
        _behaviour(study, Summary(sub=sub, task=name), own, summaries, tell) for name, own in blocks.items()
    ]
    return [*summaries, *own, regions]


def _fit(task: Task) -> None:
    with task.summary.recording_failure(task.study):
        task.fit()
    if task.summary.failure:  # no later step may use what an earlier call stored
        task.job = None
        task.summary.store(task.study)


def _behaviour(
    study: Study,
    summary: Summary,
    blocks: list[Block],
    scanned: Sequence[Summary],
    tell: Callable[[str], None],
) -> Summary:
    """The participant's own brain regions are among the observers of their choices."""
    out, summary.logs = summary.folder(study), {block.run.name: block.log for block in blocks}
    summary.notes += [
        f"{block.run.name} is left out: {block.left_out}." for block in blocks if block.left_out
    ]
    if not all(block.left_out for block in blocks):
        with summary.recording_failure(study):
            stems = [own.stem for own in scanned if patterns_file(out, own.stem).exists()]
            features = {
                region + f" ({stem})" * (len(stems) > 1): patterns
                for stem in stems
                for region, patterns in read_patterns(out, stem).items()
            }
            summary.sections["behaviour"] = analyse_behaviour(
                study, summary.sub, summary.task, features, out, summary.stem, tell
            )
        with summary.recording_failure(study):
            describe_gaze(study, summary, [block.run for block in blocks])
    summary.store(study)
    return summary
