"""A FreeSurfer subject's surfaces, and labels carried between its mesh and fsaverage's."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from nibabel.freesurfer.io import read_geometry
from numpy.typing import NDArray
from scipy.spatial import KDTree

from striate.analysis.anatomy.atlases import HEMISPHERES
from striate.analysis.anatomy.images import read_grid, tkr_to_scanner
from striate.analysis.surface_masks import Keys, Labels, keys_on_vertices
from striate.analysis.surfaces import CIFTI_ENDINGS
from striate.analysis.volumes import reading
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

AVERAGES = {"fsaverage": 163_842, "fsaverage6": 40_962, "fsaverage5": 10_242}
"""By name, the vertices of a hemisphere. Those of each are the first vertices of the one before it."""
_IMAGES = ("orig.mgz", "T1.mgz", "nu.mgz", "brainmask.mgz", "brain.mgz")
_MISFIT_MM = 8.0


@dataclass(frozen=True, eq=False)
class Ribbon:
    """One hemisphere's grey matter, between two surfaces in the scanner's RAS: each (vertices, 3)."""

    white_mm: Floats
    pial_mm: Floats
    faces: NDArray[np.intp]


def read_surface(path: Path) -> tuple[Floats, NDArray[np.intp]]:
    with reading(path, "FreeSurfer surface"):
        points, faces = read_geometry(path)[:2]
        if not np.isfinite(points).all() or faces.min() < 0 or faces.max() >= len(points):
            raise ValueError("its triangles do not fit its vertices")
    return points, faces.astype(np.intp)


class Subject:
    """A folder that recon-all made. Surfaces are read when first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        images = [path for name in _IMAGES if (path := folder / "mri" / name).is_file()]
        if not images:
            raise StriateError(
                f"{folder} has no mri/orig.mgz. Give the participant's own folder, with mri and surf in it."
            )
        self.image = images[0]
        self.grid = read_grid(self.image)[0]
        self.used_spheres = False
        """Whether labels have been carried to or from an fsaverage."""
        self._ribbons: dict[str, Ribbon] = {}

    def _file(self, side: str, *names: str) -> Path:
        paths = [self.folder / "surf" / f"{HEMISPHERES[side]}.{name}" for name in names]
        if found := [path for path in paths if path.is_file()]:
            return found[0]
        raise StriateError(f"{paths[0]} does not exist. Let recon-all -all finish, or copy the whole folder.")

    def _surface(self, side: str, n_vertices: int, *names: str) -> Floats:
        points = read_surface(path := self._file(side, *names))[0]
        if len(points) != n_vertices:
            raise StriateError(
                f"{path} has {len(points):,} vertices, but the white surface has {n_vertices:,}. "
                "Copy both from one run of recon-all."
            )
        return points

    def ribbon(self, side: str) -> Ribbon:
        if side not in self._ribbons:
            white, faces = read_surface(self._file(side, "white"))
            # From release 7 the pial surface is a link, which copying may lose.
            pial = self._surface(side, len(white), "pial", "pial.T2", "pial.FLAIR", "pial.T1")
            to_scanner = tkr_to_scanner(self.grid)
            self._ribbons[side] = Ribbon(
                apply_affine(to_scanner, white), apply_affine(to_scanner, pial), faces
            )
        return self._ribbons[side]

    def n_vertices(self, side: str) -> int:
        return len(self.ribbon(side).white_mm)

    def sphere(self, side: str, n_vertices: int, near: Path) -> Floats:
        """Directions on the shared sphere, of the subject's own vertices or of an fsaverage's.

        fsaverage is looked for beside the subject, around the label file `near`, and in FreeSurfer's folders.
        """
        if n_vertices == self.n_vertices(side):
            points = self._surface(side, n_vertices, "sphere.reg")
        else:
            points = read_surface(self._average_sphere(side, n_vertices, near))[0][:n_vertices]
            if len(points) < n_vertices:
                raise StriateError(
                    f"The fsaverage for {near} has only {len(points):,} vertices. Copy it again."
                )
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))

    def _average_sphere(self, side: str, n_vertices: int, near: Path) -> Path:
        roots = [self.folder.absolute().parent, *list(near.absolute().parents)[2:3]]
        places = {"SUBJECTS_DIR": "", "FREESURFER_HOME": "subjects"}
        roots += [Path(os.environ[name], below) for name, below in places.items() if os.environ.get(name)]
        names = [name for name, size in reversed(AVERAGES.items()) if size >= n_vertices]
        paths = [root / name / "surf" / f"{HEMISPHERES[side]}.sphere.reg" for root in roots for name in names]
        if found := [path for path in paths if path.is_file()]:
            return found[0]
        raise StriateError(
            f"{near} must be carried through {names[0]}, but {paths[0]} does not exist. "
            f"Copy {names[0]} there from FreeSurfer's subjects folder."
        )

    def check_drawn_here(self, labels: Labels) -> None:
        """Refuse a .label whose coordinates show that its vertex numbers are another mesh's."""
        side, places_mm = labels.part.structure, labels.places_mm
        if places_mm is None or not np.ptp(places_mm, axis=0).any():
            return
        white_mm = self.ribbon(side).white_mm
        surfaces = [apply_affine(np.linalg.inv(tkr_to_scanner(self.grid)), white_mm), white_mm]

        def gap_mm(points: Floats) -> float:
            return float(np.median(np.linalg.norm(points[labels.part.indices] - places_mm, axis=1)))

        if (least_mm := min(map(gap_mm, surfaces))) < _MISFIT_MM:
            return
        inflated = self.folder / "surf" / f"{HEMISPHERES[side]}.inflated"
        if not inflated.is_file() or gap_mm(self._surface(side, len(white_mm), "inflated")) > _MISFIT_MM:
            raise StriateError(
                f"{labels.path} puts its vertices {least_mm:.0f} mm from those of {self.folder}, so it was "
                "drawn on another surface. Carry it over with mri_label2label or, if it is fsaverage's, keep "
                "it in fsaverage/label."
            )


def _is_fs_lr(path: Path) -> bool:
    """Its densest mesh has as many vertices as fsaverage, in other places."""
    return path.name.endswith(CIFTI_ENDINGS) or "fslr" in path.name.lower().replace("_", "")


def _stated_average(labels: Labels) -> int:
    """The size of the fsaverage that a .label's first line or folder names, or 0."""
    return AVERAGES.get(labels.subject) or AVERAGES.get(labels.path.absolute().parent.parent.name, 0)


def keys_on_surface(labels: Labels, n_vertices: int, subject: Subject | None, owner: object) -> Keys:
    """The key at each vertex of `owner`'s hemisphere: the labels' own mesh, the subject's or fsaverage's."""
    side, path = labels.part.structure, labels.path
    n_own = labels.part.n_vertices or _stated_average(labels)
    if n_own == n_vertices:
        return keys_on_vertices(labels, n_vertices, owner)
    if _is_fs_lr(path):
        raise StriateError(
            f"{path} lies on an fs_LR mesh of {n_own:,} vertices, but that surface of {owner} has "
            f"{n_vertices:,}. Resample it to fsaverage with wb_command -label-resample."
        )
    averages = set(AVERAGES.values())
    if {n_own, n_vertices} <= averages and n_own > n_vertices:
        return keys_on_vertices(labels, n_own, "fsaverage")[:n_vertices]
    if subject is None or not side:
        personal = not n_own and labels.subject and n_vertices in averages
        if personal or n_own in averages:
            raise StriateError(
                f"{path} lies on {f'the surface of {labels.subject}' if personal else 'an fsaverage'}"
                f"{f' with {n_own:,} vertices' * bool(n_own)}, but that surface of {owner} has "
                f"{n_vertices:,}. Give the participant's FreeSurfer folder, so that it can be carried over."
            )
        return keys_on_vertices(labels, n_vertices, owner)
    n_subject = subject.n_vertices(side)
    if n_vertices not in (n_subject, *averages):
        return keys_on_vertices(labels, n_vertices, owner)
    if n_own in averages:
        keys = keys_on_vertices(labels, n_own, "fsaverage")
    else:
        keys = keys_on_vertices(labels, n_subject, subject.folder)
        subject.check_drawn_here(labels)
    if len(keys) == n_vertices:
        return keys
    subject.used_spheres = True
    source, destination = (subject.sphere(side, n, path) for n in (len(keys), n_vertices))
    return np.asarray(keys[KDTree(source).query(destination)[1]])
