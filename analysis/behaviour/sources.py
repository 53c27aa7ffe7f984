"""What a command is given: a study, a table of trials, or a folder of images."""

from collections.abc import Sequence
from pathlib import Path

from striate.analysis.behaviour.blocks import behaviour_groups, counting, find_blocks, read_choices
from striate.analysis.behaviour.possible import possible_trials
from striate.analysis.behaviour.trials import CATEGORY, ODDITY, Choices, read_trial_table
from striate.analysis.bids import narrow_runs
from striate.protocols.designs.psychophysics import CategoryOddity, Oddity
from striate.protocols.errors import StriateError
from striate.protocols.protocol import task_label
from striate.protocols.stimuli import CATALOGUE, listed_images
from striate.protocols.study import Study

type Named = dict[str, Choices]
"""By the stem of their results."""


def is_images(source: Path) -> bool:
    return (source / CATALOGUE).is_file()


def chosen_trials(
    source: Path, designs: Sequence[str], task: str | None, subs: Sequence[str], stimuli: Path | None = None
) -> Named:
    """A table's trials, or those of each task of a study with one of `designs`; nothing if it has none."""
    if not source.is_dir():
        if task:
            raise StriateError(f"{source} is not a study, and a table holds one task. Leave out --task.")
        choices = read_trial_table(source, stimuli).of(list(subs))
        return {f"task-{task_label(choices.design)}": choices}
    study = Study.open(source)
    if stimuli:
        raise StriateError(
            f"{source} is a study, whose images are in its stimuli folder. Leave out --stimuli."
        )
    blocks = find_blocks(study)
    tasks = {key: logs for key, logs in counting(blocks).items() if logs[0].design in designs}
    if not tasks and not subs:
        return {}
    if not tasks:
        raise StriateError(f"{source} has no {' or '.join(designs)} blocks of sub-{subs[0]}, or of anyone.")
    if (
        task
        and not subs
        and task_label(task.removeprefix("task-")) not in {key[1] for key in counting(blocks)}
    ):
        return {}
    kept = narrow_runs({key: [] for key in tasks}, source, task, subs)
    named = {}
    for (own, emulated), members in sorted(behaviour_groups({key: tasks[key] for key in kept}).items()):
        who = f"sub-{members[0]}" if len(members) == 1 else "group" + "-emulated" * emulated
        named[f"{who}_task-{own}"] = read_choices(study, own, members, blocks)
    return {stem: choices for stem, choices in named.items() if len(choices.trials)}


def unshown_trials(source: Path, protocols: Sequence[str]) -> Named:
    """All possible trials of each protocol, in a study or a folder of images.

    One for which the images do not suffice is passed over.
    """
    named = {}
    for name in protocols:
        if is_images(source):
            if (design := {task_label(own): own for own in (ODDITY, CATEGORY)}.get(task_label(name))) is None:
                raise StriateError(
                    f"--task is {name!r}. With a folder of images, use {ODDITY} or {CATEGORY}."
                )
            choices = possible_trials(listed_images(source, "."), design, source)
        else:
            study = Study.open(source)
            protocol = study.protocol(CATEGORY if name == task_label(CATEGORY) else name)
            if not isinstance(protocol, Oddity | CategoryOddity):
                raise StriateError(
                    f"--task is {name!r}, which is no oddity task. Use {ODDITY} or {CATEGORY}."
                )
            if not protocol.images.source(study.stimuli).is_file():
                continue
            rows = protocol.images.rows(study.stimuli)
            if isinstance(protocol, Oddity):
                shown = {file for own in protocol.images.families(study.stimuli, 2) for file in own.synths}
                rows = [row for row in rows if row["file"] in shown or row["set"] == "natural"]
            choices = possible_trials(
                rows, ODDITY if isinstance(protocol, Oddity) else CATEGORY, study.stimuli
            )
        if len(choices.trials):
            named[f"stimuli_task-{task_label(name)}"] = choices
    return named
