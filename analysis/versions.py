"""Choosing among the versions of a run: its spaces, resolutions and kinds of file."""

import re
from collections.abc import Sequence
from pathlib import Path

from striate.analysis.bids import RUN_ENTITIES, RunFiles, entities
from striate.protocols.errors import StriateError

SKIP_ADVICE = "or skip the run (--skip, or skip_runs in study.toml)."
_HEMISPHERES = {"hemi-l", "hemi-r"}


def version_of(image: Path) -> str:
    """Such as `MNI152NLin6Asym_res-2_nifti`, `fsaverage5_gifti` or, with no space, `native_nifti`."""
    pairs = entities(image.name)
    words = [f"{key}-{pairs[key]}" for key in pairs if key not in (*RUN_ENTITIES, "space", "hemi", "part")]
    kind = "gifti" if image.suffix == ".gii" else "cifti" if image.name.endswith(".dtseries.nii") else "nifti"
    return "_".join([pairs.get("space", "native"), *(word for word in words if word != "desc-preproc"), kind])


def choose_images(runs: Sequence[RunFiles], space: str | None) -> list[list[Path]]:
    """For each run, the file, or two GIFTI hemispheres, of the one version that has the words of `space`."""
    for run in runs:
        if not run.images and run.derivatives:
            raise StriateError(f"{run.derivatives} has no image of {run.name}. Preprocess it, {SKIP_ADVICE}")
        if not run.images:
            raise StriateError(
                f"{run.events} has no image. Put {run.name}_bold.nii.gz beside it, {SKIP_ADVICE}"
            )
    if not space and all(len(run.images) == 1 and not run.derivatives for run in runs):
        return [run.images for run in runs]
    words = _words(space or "")
    sides, words = words & _HEMISPHERES, words - _HEMISPHERES
    examples = {version_of(image): image for run in reversed(runs) for image in run.images}
    fitting = sorted(name for name in examples if words <= _words(name))
    # One version's words may all be among another's, and its whole name must still choose it.
    fitting = [name for name in fitting if words == _words(name)] or fitting
    if not fitting:
        raise StriateError(
            f"{runs[0].images[0].parent} has no version {space!r} of these runs. "
            f"Give --space one of: {', '.join(sorted(examples))}."
        )
    if len(fitting) > 1:
        raise StriateError(
            f"{examples[fitting[-1]].parent} has {len(fitting)} versions of these runs, such as "
            f"{examples[fitting[-1]].name}. Give --space one of: {', '.join(fitting)}."
        )
    return [_files(run, fitting[0], sides) for run in runs]


def _words(name: str) -> set[str]:
    return {word.removeprefix("space-") for word in re.split(r"[_:,\s]+", name.lower()) if word}


def _files(run: RunFiles, version: str, sides: set[str]) -> list[Path]:
    by_side: dict[str, Path] = {}
    for image in run.images:
        side = f"hemi-{entities(image.name).get('hemi', '')}".lower()
        wanted = version_of(image) == version and (not sides or side in sides)
        if wanted and (twin := by_side.setdefault(side if image.suffix == ".gii" else "", image)) != image:
            raise StriateError(f"{twin} and {image.name} are versions of one run. Keep one of them there.")
    if not by_side:
        raise StriateError(
            f"{run.images[0].parent} has no {'_'.join([version, *sorted(sides)])} image of {run.name}. "
            f"Add it, {SKIP_ADVICE}"
        )
    return list(by_side.values())
