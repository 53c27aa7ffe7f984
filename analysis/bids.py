"""Finding a task's files in a BIDS dataset, with the inheritance of sidecars and events."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_json
from striate.protocols.protocol import task_label
from striate.protocols.study import label

# Images that differ in any other entity (echo, space, ...) are versions of one acquisition.
RUN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "dir", "run")
_IMAGES = ("_bold.nii", "_bold.nii.gz")
ANY_IMAGE = (*_IMAGES, "_bold.func.gii", "_bold.dtseries.nii")


@dataclass(frozen=True)
class RunFiles:
    """One acquisition's files. Either kind may be missing."""

    name: str
    entities: dict[str, str]
    images: list[Path]
    events: Path | None
    derivatives: Path | None = None
    """The folder of prepared images that `images` come from."""
    raw: Path | None = None
    """The image that they were made from, if it is at hand."""

    @property
    def number(self) -> int:
        return int(text) if (text := self.entities.get("run", "")).isdecimal() else 1


type Runs = dict[tuple[str, str], list[RunFiles]]
"""By participant and task."""


def entities(name: str) -> dict[str, str]:
    """The key-value pairs of a file name. Run numbers lose their leading zeros."""
    pairs = dict(part.split("-", 1) for part in name.split(".")[0].split("_") if "-" in part)
    if pairs.get("run", "").isdecimal():
        pairs["run"] = str(int(pairs["run"]))
    return pairs


def in_order(pairs: dict[str, str]) -> tuple[str, ...]:
    """A key that is equal for the files of one run. Padding puts run 10 after run 9."""
    values = [pairs.get(key, "") for key in RUN_ENTITIES]
    return tuple(value.zfill(40) if value.isdecimal() else value for value in values)


def companions(image: Path, endings: Sequence[str]) -> list[Path]:
    """The files beside `image` that are of its run and apply to it, in the order of `endings`."""
    own = entities(image.name)
    return [
        path
        for ending in endings
        for path in sorted(image.parent.glob(f"sub-*{ending}"))
        if in_order(pairs := entities(path.name.removesuffix(ending))) == in_order(own)
        and pairs.items() <= own.items()
    ]


def inherited(root: Path, path: Path, suffix: str) -> list[Path]:
    """The files ending in `suffix` that apply to `path`, the most specific last."""
    own = entities(path.name).items()
    folders = [root / parent for parent in reversed(path.relative_to(root).parents)]
    return [
        found
        for folder in folders
        for found in sorted(folder.glob(f"*{suffix}"), key=lambda found: len(entities(found.name)))
        if not found.name.startswith(".") and entities(found.name).items() <= own
    ]


def sidecar_values(root: Path, image: Path) -> dict[str, Any]:
    return {
        key: value for path in inherited(root, image, "bold.json") for key, value in read_json(path).items()
    }


def _functional_files(root: Path, endings: tuple[str, ...]) -> list[Path]:
    paths = [*root.glob("sub-*/func/sub-*"), *root.glob("sub-*/ses-*/func/sub-*")]
    return sorted(
        path
        for path in paths
        if path.name.endswith((*endings, "_events.tsv"))
        and "task" in (pairs := entities(path.name))
        and pairs.get("part", "mag") == "mag"
    )


def find_runs(root: Path, endings: tuple[str, ...] = _IMAGES) -> Runs:
    """Every run that has an image or events, by participant and task, in order of visit and number."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for path in _functional_files(root, endings):
        groups.setdefault(in_order(entities(path.name)), []).append(path)
    runs = []
    for _, paths in sorted(groups.items()):
        images = [path for path in paths if path.name.endswith(endings)]
        first = (images or paths)[0]
        name = "_".join(part for part in first.name.split("_") if part.split("-")[0] in RUN_ENTITIES)
        events = inherited(root, first, "events.tsv")
        runs.append(RunFiles(name, entities(name), images, events[-1] if events else None))
    used = {run.events for run in runs if run.images}
    found: Runs = {}
    for run in runs:
        if run.images or run.events not in used:
            found.setdefault((run.entities["sub"], run.entities["task"]), []).append(run)
    return found


def select_runs(root: Path, task: str | None, subs: Sequence[str]) -> Runs:
    """`find_runs`, narrowed to a task and to participants where given, which must exist."""
    return narrow_runs(find_runs(root), root, task, subs)


def narrow_runs(found: Runs, root: Path, task: str | None, subs: Sequence[str]) -> Runs:
    if not root.is_dir():
        raise StriateError(f"{root} does not exist or is not a folder.")
    if not found:
        raise StriateError(
            f"{root} holds no runs: nothing is named like sub-01/func/sub-01_task-x_bold.nii.gz."
        )
    if task is not None:
        tasks, wanted = {key[1] for key in found}, task_label(task.removeprefix("task-"))
        if wanted not in tasks:
            raise StriateError(f"{root} has no task {task!r}. {suggestion(wanted, tasks)}")
        found = {key: runs for key, runs in found.items() if key[1] == wanted}
    known = {key[0] for key in found}
    labels = [label("sub", sub) for sub in ([subs] if isinstance(subs, str) else subs)]
    for sub in labels:
        if sub not in known:
            raise StriateError(f"{root} has no such runs of sub-{sub}. {suggestion(sub, known)}")
    return {key: runs for key, runs in found.items() if not labels or key[0] in labels}
