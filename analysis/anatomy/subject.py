"""A participant's anatomy, and where their functional images lie in it."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from striate.analysis.anatomy.aligning import Alignment, adopt, join, read_head, register
from striate.analysis.anatomy.finding import find_freesurfer, find_t1w, find_transform, from_setting
from striate.analysis.anatomy.freesurfer import Subject
from striate.analysis.anatomy.images import ANATOMY_SPACES, Volume, read_grid, read_mean, template_of
from striate.analysis.anatomy.shares import ribbon_shares
from striate.analysis.anatomy.transforms import Reading, Target, read_transform, write_lta
from striate.analysis.bids import entities
from striate.analysis.layouts import Layout, open_image
from striate.analysis.sections import Section
from striate.analysis.surface_masks import SURFACE_ENDINGS
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid
from striate.protocols.analyses.anatomy import AnatomySettings
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, read_json, software_versions, write_json
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate
from striate.protocols.study import Study

type Tell = Callable[[str], object]
_DEFAULTS = AnatomySettings()


class Record(BaseModel):
    """The stored registration."""

    format_version: int = FORMAT_VERSION
    inputs: str
    """A hash of all that it was made from."""
    anatomy: str
    registration: Alignment
    """Of the functional image to `anatomy`."""
    link: Alignment | None = None
    """Of `anatomy` to the other one, if there is both a T1w image and a FreeSurfer folder."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Data on a surface need no registration, and have no `poses` or `record`."""

    reference: Path
    layout: Layout
    subject: Subject | None
    poses: list[tuple[Target, Floats]] = field(default_factory=list)
    """Each anatomical image, with the matrix from functional RAS mm to its own."""
    record: Record | None = None
    functional: Volume | None = None
    settings: AnatomySettings = _DEFAULTS
    files: list[Path] = field(default_factory=list)
    steps: set[str] = field(default_factory=set)
    """Sentences that say how labels have been placed with it."""
    _shares: dict[str, csr_array] = field(default_factory=dict, repr=False)

    @property
    def warnings(self) -> list[str]:
        return self.record.registration.warnings if self.record else []

    @property
    def surface_pose(self) -> Floats:
        return next((pose for target, pose in self.poses if target.freesurfer), np.eye(4))

    def ribbon_shares(self, side: str) -> csr_array:
        """(vertices, voxels): the share of each functional voxel that is a vertex's grey matter."""
        if self.subject is None or not isinstance(self.layout, Grid):
            raise StriateError(f"{self.reference} needs to be a volume, with a FreeSurfer folder, for this.")
        if side not in self._shares:
            self._shares[side] = ribbon_shares(self.subject.ribbon(side), self.layout, self.surface_pose)
        return self._shares[side]

    def section(self, out: Path, stem: str, regions: Mapping[str, Flags]) -> Section:
        """Write the overlay of the registration and of `regions`, each of `layout.shape`, into `out`."""
        from striate.analysis.anatomy.overlay import anatomy_section

        return anatomy_section(self, out, stem, regions)


def open_anatomy(
    reference: Path,
    out: Path,
    stem: str,
    *,
    t1w: Path | None = None,
    freesurfer: Path | None = None,
    transform: Path | None = None,
    tell: Tell = len,
    settings: AnatomySettings = _DEFAULTS,
    is_map: bool = False,
) -> Anatomy:
    """Register the functional image `reference` to a T1w image, a FreeSurfer subject or both.

    The result is kept in `out`, and used again while the inputs are unchanged. With `is_map`, `reference`
    only gives the grid, so it must come with a `transform` or lie in the anatomy's space.
    """
    subject = Subject(freesurfer) if freesurfer else None
    if reference.name.endswith(SURFACE_ENDINGS):
        if subject is None:
            raise StriateError(f"{reference} lies on a surface. Give the participant's FreeSurfer folder.")
        right = reference.with_name(reference.name.replace("hemi-L", "hemi-R").replace("lh.", "rh."))
        sides = [reference, right] if right != reference and right.is_file() else [reference]
        return Anatomy(reference, open_image(sides).grid, subject, settings=settings)
    targets = [Target(t1w, read_grid(t1w)[0], False)] if t1w else []
    targets += [Target(subject.image, subject.grid, True)] if subject else []
    if not targets:
        raise StriateError(f"There is no anatomy for {reference}. Give a T1w image or a FreeSurfer folder.")
    grid = read_grid(reference)[0]
    if template := template_of(reference, grid):
        raise StriateError(
            f"{reference} lies in the {template} space, not the participant's own. "
            "Give an image in T1w or native space, or use atlases on that template's grid."
        )
    functional = None if is_map else read_mean(reference)
    given, source = _given(reference, grid, targets, transform, is_map)
    targets.sort(key=lambda target: given is not None and target is not given.target)
    stored, lta = out / f"{stem}_registration.json", out / f"{stem}_registration.lta"
    inputs = _digest(reference, grid, functional, targets, given, source)
    kept = record = _stored(stored, inputs)
    if record is None:
        tell(f"{'Checking' if given else 'Registering'} {reference.name} against {targets[0].path.name}")
        if given:
            registration = adopt(functional, given, source)
        else:
            registration = register(functional or read_mean(reference), read_head(targets[0].path))
        link = join(*targets) if len(targets) > 1 else None
        record = Record(inputs=inputs, anatomy=targets[0].path.name, registration=registration, link=link)
        write_json(stored, record.model_dump())
    pose = record.registration.matrix
    poses = list(zip(targets, [pose, record.link.matrix @ pose] if record.link else [pose], strict=True))
    target, pose = max(poses, key=lambda own: own[0].freesurfer)
    # A file that the user adjusted in place and gave back is theirs.
    if not (lta.exists() and (kept or (transform and transform.samefile(lta)))):
        write_lta(lta, pose, (reference, grid), target)
    return Anatomy(reference, grid, subject, poses, record, functional, settings, [stored, lta])


def _given(
    reference: Path, grid: Grid, targets: list[Target], transform: Path | None, is_map: bool
) -> tuple[Reading | None, str]:
    """The pose that is known without registering, and what it is known from."""
    space = entities(reference.name).get("space")
    if space in ANATOMY_SPACES:
        ends = entities(transform.name) if transform else {}
        if transform and {ends.get("from"), ends.get("to")} & {"boldref", "scanner", "run"}:
            raise StriateError(
                f"{reference} is already in {space} space, so {transform} would move it twice. Omit it."
            )
        if not transform:
            target = targets[-1 if space == "fsnative" else 0]
            return Reading(target, np.eye(4), np.eye(4)), f"the header of an image in {space} space"
    if transform:
        return read_transform(transform, grid, targets), f"the transform {transform.name}"
    if not is_map:
        return None, ""
    for target in (target for target in targets if target.grid.same(grid)):
        return Reading(target, np.eye(4), np.eye(4)), "the header of an image on the anatomy's grid"
    raise StriateError(
        f"It is not known where {reference} lies in the anatomy. "
        "Give --reference, a functional image on its grid, or --transform."
    )


def _digest(
    reference: Path,
    grid: Grid,
    functional: Volume | None,
    targets: list[Target],
    given: Reading | None,
    source: str,
) -> str:
    names = [reference.name, *(target.path.name for target in targets), source]
    digest = hashlib.sha256(repr((names, grid.shape, software_versions("scipy"))).encode())
    for array in (
        grid.affine,
        *([functional.values] if functional else []),
        *([given.pose] if given else []),
    ):
        digest.update(array.tobytes())
    for target in targets:
        with target.path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _stored(path: Path, inputs: str) -> Record | None:
    with suppress(StriateError):  # one that is missing or damaged is made again
        record = validate(Record, read_json(path), path)
        if (record.format_version, record.inputs) == (FORMAT_VERSION, inputs):
            return record
    return None


def study_anatomy(study: Study, sub: str, reference: Path, tell: Tell = len) -> Anatomy | None:
    """The anatomy of `sub`, from the study's settings or the usual places.

    None if they have none, or if `reference` lies in a template's space, where their own is of no use.
    """
    freesurfer = from_setting(study, "freesurfer", sub) or find_freesurfer(study, sub)
    t1w, transform = from_setting(study, "t1w", sub), from_setting(study, "transform", sub)
    if reference.name.endswith(SURFACE_ENDINGS):
        t1w = None
    elif template := template_of(reference, read_grid(reference)[0]):
        tell(f"sub-{sub}: the images lie in the {template} space, so the participant's anatomy is not used.")
        return None
    elif t1w is None and (found := find_t1w(study, sub, reference)):
        t1w = found[0]
        if len(found) > 1:
            tell(f"sub-{sub} has {len(found)} T1w images; {t1w.name} is used. anatomy.t1w chooses another.")
    if not (t1w or freesurfer):
        return None
    return open_anatomy(
        reference,
        study.derivatives / "regions" / f"sub-{sub}",
        f"sub-{sub}",
        t1w=t1w,
        freesurfer=freesurfer,
        transform=transform or find_transform(reference),
        tell=tell,
        settings=study.settings.anatomy,
    )
