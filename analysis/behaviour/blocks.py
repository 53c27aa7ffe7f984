"""A study's oddity and dissimilarity blocks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from striate.analysis.behaviour.trials import DESIGNS, Choices, checked_trials, read_columns
from striate.analysis.bids import RunFiles, entities, in_order
from striate.analysis.scans import log_of, why_left_out
from striate.protocols.errors import StriateError
from striate.protocols.runlog import RunLog
from striate.protocols.study import Study


class Block(NamedTuple):
    run: RunFiles
    events: Path
    log: RunLog
    left_out: str | None
    """The reason that it takes no part, if there is one."""


type Blocks = dict[tuple[str, str], list[Block]]
"""By participant and task."""


def find_blocks(study: Study, sub: str = "*") -> Blocks:
    """Every block but practice, in order. Those in `beh` are already the attempts that were chosen."""
    paths = [
        path
        for folder in ("beh", "ses-*/beh")
        for path in study.root.glob(f"sub-{sub}/{folder}/sub-*_task-*_events.tsv")
    ]
    found: Blocks = {}
    for path in sorted(paths, key=lambda path: in_order(entities(path.name))):
        name = path.name.removesuffix("_events.tsv")
        run = RunFiles(name, entities(name), [], path)
        if (log := log_of(run)) and log.design in DESIGNS and not log.practice:
            block = Block(run, path, log, why_left_out(run, study.settings.analysis.skip_runs))
            found.setdefault((run.entities["sub"], run.entities["task"]), []).append(block)
    return found


def counting(blocks: Blocks) -> dict[tuple[str, str], list[RunLog]]:
    logs = {key: [block.log for block in own if not block.left_out] for key, own in blocks.items()}
    return {key: own for key, own in logs.items() if own}


def behaviour_tasks(study: Study) -> dict[tuple[str, str], list[RunLog]]:
    """The logs of the blocks that count, by participant and task."""
    return counting(find_blocks(study))


def behaviour_groups(tasks: dict[tuple[str, str], list[RunLog]]) -> dict[tuple[str, bool], list[str]]:
    """The participants who may be analysed together, by task and by whether they are emulated."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for (sub, task), logs in tasks.items():
        groups.setdefault((task, logs[0].emulated), []).append(sub)
    return groups


def read_choices(study: Study, task: str, subs: Sequence[str], found: Blocks | None = None) -> Choices:
    """The trials of `subs` in a task. `found` saves looking for their blocks again."""
    blocks = []
    for sub in subs:
        own = (find_blocks(study, sub) if found is None else found).get((sub, task), [])
        if all(block.left_out for block in own):
            raise StriateError(f"{study.root} has no block of {task} by sub-{sub} that counts. Run one.")
        blocks += own
    if not blocks:
        raise StriateError(f"Name the participants of {task} to analyse.")
    notes = [f"{block.run.name} is left out: {block.left_out}." for block in blocks if block.left_out]
    blocks = [block for block in blocks if not block.left_out]
    first, tables, hashes, changed = blocks[0], {}, dict[str, str](), set[str]()
    for run, events, log, _ in blocks:
        if log.emulated != first.log.emulated:
            raise StriateError(
                f"Of {first.run.name} and {run.name}, one is emulated and one is real. "
                "They are never analysed together; name participants of one kind."
            )
        if log.design != first.log.design:
            raise StriateError(
                f"{first.run.name} is {first.log.design}, but {run.name} is {log.design}. Skip one of them."
            )
        table = tables[events] = read_columns(events)
        for column in ("response", "outcome"):
            if len(table) and column not in table:
                raise StriateError(f"{events} has lost its column {column!r}. Run striate recover.")
        table["sub"] = run.entities["sub"]
        changed |= {file for file, own in log.stimulus_hashes.items() if hashes.setdefault(file, own) != own}
    if changed:
        notes.append(
            f"{len(changed)} images, such as {min(changed)}, changed between blocks, but are pooled."
        )
    trials, n_aborted = checked_trials(tables, first.log.design)
    source = f"Task {task} of {study.root}"
    return Choices(
        first.log.design, trials, source, study.stimuli, first.log.emulated, n_aborted, notes, hashes
    )
