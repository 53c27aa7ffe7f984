"""FSL's three-column files: onset, duration and weight, one file for each condition."""

import re
from collections.abc import Sequence
from pathlib import Path

from striate.analysis.importing.options import ImportOptions, one_each
from striate.analysis.importing.timing import Event, Timing, read_lines, without_switched_off
from striate.protocols.errors import StriateError, suggestion

KEY_NAME = "condition_key.txt"


def read_fsl(paths: Sequence[Path], key: Path | None, options: ImportOptions) -> Timing:
    """One run's conditions, named by `options`, by an OpenfMRI `key`, or after their files."""
    _check_one_run(paths)
    if options.conditions:
        names, notes = one_each(options.conditions, len(paths), "--condition", "file"), list[str]()
    else:
        names, notes = _names(paths, key, options.key_task)
    events = []
    for path, name in zip(paths, names, strict=True):
        condition = without_switched_off(_read_condition(path, name))
        events += condition.events
        notes += condition.notes
        if not condition.events:
            notes.append(f"{name!r} has no events in this run ({path}).")
    return Timing(events, notes)


def run_number(path: Path) -> int | None:
    """The run that a file's name, or else its folder's, mentions."""
    pattern = r"(?<![a-z])run[-_ ]?(\d+)"
    found = re.search(pattern, f"{path.name}/{path.absolute().parent.name}", re.IGNORECASE)
    return int(found[1]) if found else None


def _check_one_run(paths: Sequence[Path]) -> None:
    runs = {number: path for path in paths if (number := run_number(path)) is not None}
    if len(runs) > 1:
        first, second, *_ = runs.values()
        raise StriateError(f"{first} and {second} are named for different runs. Import one run at a time.")


def _read_condition(path: Path, name: str) -> list[Event]:
    events = []
    for line in read_lines(path):
        if len(line.words) != 3:
            raise line.error(
                "An FSL file has onset, duration and weight on each line, with spaces or tabs between. "
                "Mend the line, or name another --format."
            )
        onset_s, duration_s, weight = map(line.number, range(3), ("onset", "duration", "weight"))
        # FEAT needs a row in every file, so 0 0 0 stands for a condition that did not occur.
        if onset_s or duration_s or weight:
            events.append(Event(onset_s, duration_s, name, line.where, (weight,)))
    return events


def _names(paths: Sequence[Path], key: Path | None, task: str | None) -> tuple[list[str], list[str]]:
    stems = [path.stem for path in paths]
    for path in paths:
        if (first := paths[stems.index(path.stem)]) is not path:
            raise StriateError(
                f"{first} and {path} would both be the condition {path.stem!r}. "
                "Give the files of one run, or name each with --condition."
            )
    beside = paths[0].with_name(KEY_NAME)
    if key is None and beside.is_file() and any(re.fullmatch(r"cond\d+", stem.lower()) for stem in stems):
        key = beside
    if key is None:
        if task:
            raise StriateError(f"--key-task is {task!r}, but there is no {KEY_NAME}. List it with the files.")
        if varying := [stem for stem in stems if run_number(Path("/", stem)) is not None]:
            return stems, [
                f"{varying[0]!r} will not match other runs' conditions. Name each with --condition."
            ]
        return stems, []
    names = _read_key(key, task, paths[0])
    for path in paths:
        if path.stem.lower() not in names:
            raise StriateError(f"{key} has no line for {path.stem!r}. Add one, or leave {path} out.")
    notes = [f"The names are from {key}."]
    if absent := sorted(names.keys() - {stem.lower() for stem in stems}):
        notes.append(f"No file was given for {', '.join(f'{code} ({names[code]})' for code in absent)}.")
    return [names[stem.lower()] for stem in stems], notes


def _read_key(key: Path, task: str | None, condition_file: Path) -> dict[str, str]:
    """The names of one task's conditions, by file stem."""
    tasks: dict[str, dict[str, str]] = {}
    for line in read_lines(key):
        if len(words := line.words) < 3:
            raise line.error("Write a task, a condition and its name, such as: task001 cond001 house")
        name = " ".join(words[2:]).strip('"')
        if tasks.setdefault(words[0].lower(), {}).setdefault(words[1].lower(), name) != name:
            raise line.error(f"An earlier line gives {words[1]} another name. Delete one of them.")
    if not tasks:
        raise StriateError(f"{key} is empty. Give it lines such as: task001 cond001 house")
    # OpenfMRI keeps a run's files in a folder such as task001_run001.
    if task is None and (folder := re.match(r"task\d+", condition_file.absolute().parent.name)):
        task = folder[0]
    if task is None and len(tasks) == 1:
        (task,) = tasks
    if task is None or task.lower() not in tasks:
        problem = f"has no task {task!r}" if task else f"lists {len(tasks)} tasks"
        raise StriateError(f"{key} {problem}. Name this run's with --key-task. {suggestion('', tasks)}")
    return tasks[task.lower()]
