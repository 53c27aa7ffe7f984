"""A participant's anatomy, and where their functional images lie in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.protocols.study import Study


@dataclass(frozen=True, eq=False)
class Anatomy:
    reference: Path
    t1w: Path | None
    freesurfer: Path | None

    def section(self, out: Path, stem: str, regions: Mapping[str, Flags]) -> Section:
        return Section(title="Anatomy")


def open_anatomy(
    reference: Path,
    out: Path,
    stem: str,
    *,
    t1w: Path | None = None,
    freesurfer: Path | None = None,
    transform: Path | None = None,
    tell: Callable[[str], None] = lambda message: None,
) -> Anatomy:
    return Anatomy(reference, t1w, freesurfer)


def study_anatomy(study: Study, sub: str, reference: Path, tell: Callable[[str], None]) -> Anatomy | None:
    folder = study.derivatives / "freesurfer" / f"sub-{sub}"
    out = study.derivatives / "regions" / f"sub-{sub}"
    return (
        open_anatomy(reference, out, f"sub-{sub}", freesurfer=folder, tell=tell) if folder.is_dir() else None
    )
