"""Where a study keeps a participant's anatomy and transforms."""

from pathlib import Path

from striate.analysis.bids import companions, entities
from striate.protocols.errors import StriateError
from striate.protocols.study import Study

_SUBJECTS_DIRS = ("sourcedata/freesurfer", "../freesurfer")
"""Where newer and older releases of fMRIPrep put it, from their own folder."""


def from_setting(study: Study, name: str, sub: str) -> Path | None:
    """The path that a setting of the table `anatomy` gives for `sub`."""
    if (text := getattr(study.settings.anatomy, name)) is None:
        return None
    path = study.root / Path(text.replace("{sub}", sub)).expanduser()
    if not path.exists():
        raise StriateError(f"{study.settings_file}: anatomy.{name} names {path}, which does not exist.")
    return path


def _prepared(study: Study) -> Path:
    return study.root / (study.settings.analysis.derivatives or "derivatives/fmriprep")


def find_freesurfer(study: Study, sub: str) -> Path | None:
    """That of the prepared images, if the study is set to use some, before the study's own."""
    roots = [*(_prepared(study) / name for name in _SUBJECTS_DIRS), study.derivatives / "freesurfer"]
    for root in roots if study.settings.analysis.derivatives else roots[::-1]:
        found = (
            [root / f"sub-{sub}"] if (root / f"sub-{sub}").is_dir() else sorted(root.glob(f"sub-{sub}_ses-*"))
        )
        if len(found) > 1:
            raise StriateError(
                f"{root} has {', '.join(path.name for path in found)}. "
                f"Choose one with anatomy.freesurfer in {study.settings_file}."
            )
        if found:
            return found[0]
    return None


def find_t1w(study: Study, sub: str, reference: Path) -> list[Path]:
    """The participant's T1w images in their own space, those of the reference's visit first."""
    roots = [_prepared(study), study.root]
    visit = entities(reference.name).get("ses")
    for root in roots if study.settings.analysis.derivatives else roots[::-1]:
        found = [
            path
            for pattern in ("anat", "ses-*/anat")
            for path in sorted(root.glob(f"sub-{sub}/{pattern}/sub-{sub}_*T1w.nii*"))
            if path.name.endswith(("_T1w.nii", "_T1w.nii.gz"))
            and "space" not in (pairs := entities(path.name))
            and pairs.get("part", "mag") == "mag"
        ]
        if found:
            return sorted(found, key=lambda path: entities(path.name).get("ses") != visit)
    return []


def find_transform(reference: Path) -> Path | None:
    """fMRIPrep's transform for an image of a run that it left in the run's own space."""
    if entities(reference.name).get("space") not in (None, "run", "orig", "boldref"):
        return None
    endings = [
        f"_from-{space}_to-T1w_mode-image{desc}_xfm.txt"
        for space in ("run", "boldref", "scanner")
        for desc in ("_desc-coreg", "")
    ]
    return next(iter(companions(reference, endings)), None)
