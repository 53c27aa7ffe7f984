"""Images that fMRIPrep, or a program with its layout, prepared: finding them, and what was done to them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from striate.analysis.bids import (
    ANY_IMAGE,
    RunFiles,
    Runs,
    entities,
    find_runs,
    in_order,
    narrow_runs,
    sidecar_values,
)
from striate.protocols.errors import StriateError
from striate.protocols.files import read_json
from striate.protocols.settings import validate

PREPROCESSED_KEY = "StriatePreprocessing"
_TIMING = ("RepetitionTime", "StartTime", "SliceTimingCorrected")
_OWN_SPACES = (None, "run", "orig", "boldref")
_SLICE_TIMING = {
    True: "Slice timing was corrected.",
    False: "Slice timing was not corrected.",
    None: "The sidecars do not say whether slice timing was corrected.",
}


class Preparation(BaseModel, frozen=True):
    steps: list[str] = []
    """Sentences that say what was done to the images."""
    warnings: list[str] = []


class _Program(BaseModel, coerce_numbers_to_str=True):
    Name: str = ""
    Version: str = ""


class _Description(BaseModel):
    DatasetType: str = "raw"
    GeneratedBy: list[_Program] = []
    PipelineDescription: _Program = _Program()
    """What GeneratedBy was called before BIDS 1.4."""


def _program(folder: Path) -> _Program:
    path = folder / "dataset_description.json"
    described = validate(_Description, read_json(path), path) if path.is_file() else _Description()
    # In a raw dataset GeneratedBy names a converter, which prepared nothing.
    derived = described.DatasetType == "derivative" and described.GeneratedBy
    return described.GeneratedBy[0] if derived else described.PipelineDescription


def by_fmriprep(run: RunFiles) -> bool:
    return run.derivatives is not None and _program(run.derivatives).Name.lower() == "fmriprep"


def find_input(
    root: Path, task: str | None, subs: Sequence[str], derivatives: Path | None
) -> tuple[Path, Runs]:
    """The dataset that holds the events, and the runs of `task`, with their images from `derivatives`.

    `root` may itself be the derivatives, with events beside the images or in the dataset two levels up.
    """
    if derivatives:
        return root, narrow_runs(with_derivatives(find_runs(root), derivatives), root, task, subs)
    found = narrow_runs(find_runs(root, ANY_IMAGE), root, task, subs)
    runs = [run for own in found.values() for run in own]
    named = any(entities(image.name).keys() & {"desc", "space"} for run in runs for image in run.images)
    if not named:
        return root, found
    if any(run.events for run in runs):
        return root, {key: [replace(run, derivatives=root) for run in own] for key, own in found.items()}
    raw = root.resolve().parent.parent
    joined = with_derivatives(find_runs(raw), root)
    if not any(run.events for key in found for run in joined[key]):
        raise StriateError(
            f"{root} has no events of {task or 'these runs'}, and nor has {raw}. "
            f"Give the raw dataset, with --derivatives {root}."
        )
    return raw, {key: joined[key] for key in found}


def with_derivatives(raw: Runs, folder: Path) -> Runs:
    """The runs of either, with their images from `folder` only, and their events from `raw` if it has any."""
    if not folder.is_dir():
        raise StriateError(f"{folder} does not exist or is not a folder.")
    made = {in_order(run.entities): run for own in find_runs(folder, ANY_IMAGE).values() for run in own}
    if not any(run.images for run in made.values()):
        raise StriateError(
            f"{folder} holds no images: nothing is named like sub-01/func/sub-01_task-x_desc-preproc_bold"
            ".nii.gz, .func.gii or .dtseries.nii. Give the folder that has the sub-* folders."
        )
    for run in (run for own in raw.values() for run in own):
        own = made.get(key := in_order(run.entities), replace(run, images=[]))
        made[key] = replace(
            run, images=own.images, events=run.events or own.events, raw=next(iter(run.images), None)
        )
    joined: Runs = {}
    for _, run in sorted(made.items()):
        joined.setdefault((run.entities["sub"], run.entities["task"]), []).append(
            replace(run, derivatives=folder)
        )
    return joined


def raw_values(root: Path, run: RunFiles, image: Path) -> dict[str, Any]:
    """What the raw dataset's sidecars say of the run behind the derived `image`."""
    if run.derivatives in (None, root):
        return {}
    folder = root / image.parent.relative_to(run.derivatives or root)
    return sidecar_values(root, run.raw or folder / f"{run.name}_bold.nii")


def image_values(root: Path, run: RunFiles, image: Path) -> dict[str, Any]:
    """What the sidecars of `image` say."""
    values = sidecar_values(run.derivatives or root, image)
    if by_fmriprep(run):
        # Every version of a run has the same timing, but not every version's sidecar states it.
        for other in run.images:
            stated = sidecar_values(run.derivatives or root, other)
            values = {key: stated[key] for key in _TIMING if key in stated} | values
    return values


def preparation(run: RunFiles, image: Path, values: dict[str, Any]) -> Preparation:
    """What was done to `image`, going by its sidecar's `values` and its folder's description."""
    if PREPROCESSED_KEY in values:
        return validate(
            Preparation, values[PREPROCESSED_KEY], f"{PREPROCESSED_KEY} in the sidecar of {image}"
        )
    if run.derivatives is None:
        return Preparation()
    program, space = _program(run.derivatives), entities(image.name).get("space")
    name = f"{program.Name} {program.Version}".strip() or "a program that is not named"
    corrected = stated if isinstance(stated := values.get("SliceTimingCorrected"), bool) else None
    steps = [f"The images were prepared by {name}{f', in the space {space}' * bool(space)}."]
    steps.append(_SLICE_TIMING[corrected])
    if (variant := entities(image.name).get("desc", "preproc")) != "preproc":
        steps.append(f"They are its {variant} version.")
    warnings = []
    if "StartTime" not in values and (corrected or (corrected is None and by_fmriprep(run))):
        warnings.append(
            "The sidecars give no StartTime, so 0 is used. If slice timing was corrected to the middle "
            "of each volume, as fMRIPrep does by default, add StartTime (half a TR) to them."
        )
    if by_fmriprep(run) and space in _OWN_SPACES:
        warnings.append(
            "In this space fMRIPrep does not align runs with each other. Choose another, such as --space T1w."
        )
    return Preparation(steps=steps, warnings=warnings)


def brain_mask(image: Path) -> Path | None:
    """The brain mask beside a NIfTI `image` in its space and resolution: its run's, or else its task's."""
    own, found = entities(image.name), []
    for path in image.parent.glob("sub-*_desc-brain_mask.nii*"):
        pairs = {key: value for key, value in entities(path.name).items() if key != "desc"}
        same_space = all(pairs.get(key) == own.get(key) for key in ("space", "cohort", "res"))
        if same_space and pairs.items() <= own.items():
            found.append((len(pairs), path))
    return max(found)[1] if found else None
