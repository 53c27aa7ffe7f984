"""The picture by which a registration and its regions are checked, and the words that go with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import binary_fill_holes, distance_transform_edt, label, map_coordinates
from scipy.spatial import KDTree
from skimage.filters import threshold_otsu

from striate.analysis.anatomy.aligning import WEAK_MATCH, read_head
from striate.analysis.anatomy.atlases import HEMISPHERES
from striate.analysis.anatomy.edges import Block, evened
from striate.analysis.anatomy.freesurfer import AVERAGES, Ribbon
from striate.analysis.sections import Section
from striate.analysis.surfaces import Mesh
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid
from striate.protocols.geometry import Floats
from striate.protocols.plotting import new_figure

if TYPE_CHECKING:
    from striate.analysis.anatomy.subject import Anatomy

_CUTS = ((0, 0.25), (0, 0.75), (1, 0.3), (1, 0.7), (2, 0.3), (2, 0.7))
"""The axis of each slice, and its quantile among the regions' places."""
_PIXEL_MM = 0.75
_OUTLINE = "#ff4040"
_CELL_MM, _MARGIN_MM = 2.0, 6.0
_NECK_MM = 8.0
"""Tissue that is less than twice as thick, such as the scalp or what joins eye and brain, is not brain."""


def anatomy_section(anatomy: "Anatomy", out: Path, stem: str, regions: Mapping[str, Flags]) -> Section:
    section = Section(title="Anatomy", warnings=list(anatomy.warnings))
    section.add_files(out, *(path for path in anatomy.files if path.is_relative_to(out)))
    if record := anatomy.record:
        found = record.registration
        aligned = f"The functional images were aligned with {record.anatomy} {found.method}."
        checked = f" Their edges match by {found.match}; a good registration exceeds {WEAK_MATCH}."
        section.headline = aligned + checked * (found.match is not None)
        steps = [aligned]
        if record.link:
            steps.append(f"The T1w image and FreeSurfer's anatomy were joined {record.link.method}.")
    else:
        section.headline, steps = "The data lie on a surface, and need no registration.", []
    steps += sorted(anatomy.steps)
    if anatomy.subject and anatomy.subject.used_spheres:
        steps.append(
            "Labels passed between fsaverage and the participant by the nearest vertex of sphere.reg."
        )
    section.methods = " ".join(steps)
    if anatomy.functional or (regions and not (isinstance(anatomy.layout, Mesh) and anatomy.layout.cifti)):
        outline = "white surface" if anatomy.subject else "outline of the anatomy's white matter"
        above = f"Above: the functional image under the {outline}, which should follow its folds. Below: "
        caption = (
            f"{above + 'the' if anatomy.functional else 'The'} anatomy{', with the regions' * bool(regions)}."
        )
        caption += " All that lies away from the brain is blank, so judge the folds and not the rim."
        section.add_figure(out, f"{stem}_anatomy", _figure(anatomy, regions), caption)
    return section


def _figure(anatomy: "Anatomy", regions: Mapping[str, Flags]) -> Figure:
    subject, layout = anatomy.subject, anatomy.layout
    pose = anatomy.surface_pose if subject else anatomy.poses[0][1]
    head = evened(read_head(subject.image if subject else anatomy.poses[0][0].path), 1.0)
    ribbons = [subject.ribbon(side) for side in HEMISPHERES] if subject else []
    if isinstance(layout, Grid):
        affine = pose @ layout.affine
        places = [apply_affine(affine, np.argwhere(flags)) for flags in regions.values()]
    else:
        affine, vertices_mm = np.eye(4), _rows_mm(anatomy, layout)
        places = [vertices_mm[np.flatnonzero(flags[: len(vertices_mm)])] for flags in regions.values()]
    functional = Block(evened(anatomy.functional, 0).values, affine) if anatomy.functional else None
    seen_mm = _tissue_mm(functional or head)
    marked_mm = np.vstack([np.empty((0, 3)), *places])
    marked_mm = marked_mm[np.isfinite(marked_mm).all(axis=1)]
    # Reports are shared, so they show neither the face nor the eyes.
    shown = _around(np.vstack([ribbon.pial_mm for ribbon in ribbons] or [_brain_mm(functional or head)]))
    colours = mpl.colormaps["tab10" if len(places) <= 10 else "tab20"](np.arange(len(places)) % 20)
    inner = head.blurred(0.8)
    level = None if ribbons else _white_level(inner, seen_mm)

    with new_figure(8.8 if functional else 4.6, 8.0) as figure:
        panels = figure.subplots(4 if functional else 2, 3, squeeze=False).reshape(-1, 2, 3).swapaxes(1, 2)
        for (axis, quantile), *axes in zip(_CUTS, *panels.reshape(-1, 6), strict=True):
            at_mm = np.quantile(
                (marked_mm if len(marked_mm) else seen_mm)[:, axis], quantile, method="nearest"
            )
            cut = _Cut(axis, float(at_mm), shown)
            if functional:
                cut.show(axes[0], seen := cut.sample(functional) * cut.shown, cmap="gray", vmin=0.2, vmax=1.7)
                if level is not None:
                    white = np.where(seen < 0.3, np.nan, cut.sample(inner))
                    axes[0].contour(*cut.steps_mm, white, [level], colors=_OUTLINE, linewidths=0.4)
                lines = [line for ribbon in ribbons for line in cut.crossings(ribbon)]
                axes[0].add_collection(LineCollection(lines, colors=_OUTLINE, lw=0.4, rasterized=True), False)
            cut.show(axes[-1], cut.sample(head) * cut.shown, cmap="gray", vmin=0, vmax=1.7)
            for flags, own_mm, colour in zip(regions.values(), places, colours, strict=False):
                if isinstance(layout, Grid):
                    inside = cut.sample(Block(flags.astype(np.float32), affine), order=0)
                    cut.show(axes[-1], inside[..., None] * colour * [1, 1, 1, 0.75])
                else:
                    near_mm = own_mm[np.abs(own_mm[:, axis] - at_mm) < 1.5][:, cut.others]
                    axes[-1].scatter(*near_mm.T, 2, [colour], linewidths=0, rasterized=True)
        if places:
            names = [f"{name}{' (empty)' * (not flags.any())}" for name, flags in regions.items()]
            keys = [Patch(color=colour) for colour in colours]
            figure.legend(keys[:40], names[:40], loc="outside lower center", ncols=5, frameon=False)
    return figure


def _tissue_mm(block: Block) -> Floats:
    small = block.coarse(4.0)
    return np.asarray(apply_affine(small.affine, np.argwhere(small.values >= min(0.6, small.values.max()))))


def _brain_mm(block: Block) -> Floats:
    """Places that fill the largest thick piece of tissue."""
    small = block.coarse(3.0)
    tissue = small.values >= min(0.5, small.values.max())
    depth_mm = distance_transform_edt(tissue, small.voxel_mm)
    neck_mm = min(_NECK_MM, depth_mm.max() / 2)
    pieces = label(depth_mm > neck_mm)[0]
    core = pieces == np.bincount(pieces[pieces > 0]).argmax()
    brain = tissue & (distance_transform_edt(~core, small.voxel_mm) <= neck_mm)
    return np.asarray(apply_affine(small.affine, np.argwhere(brain)))


def _around(places_mm: Floats) -> Block:
    """1 near `places_mm` and in what they enclose, and 0 elsewhere, in a box that just holds that."""
    corner_mm = places_mm.min(axis=0) - _MARGIN_MM - _CELL_MM
    away = np.ones(np.ceil((places_mm.max(axis=0) + _MARGIN_MM - corner_mm) / _CELL_MM).astype(int) + 2, bool)
    away[*((places_mm - corner_mm) / _CELL_MM).round().astype(int).T] = False
    near = binary_fill_holes(distance_transform_edt(away, _CELL_MM) <= _MARGIN_MM)
    return Block(near.astype(np.float32), from_matvec(_CELL_MM * np.eye(3), corner_mm))


def _white_level(head: Block, places_mm: Floats) -> float:
    """The value that parts grey from white matter, where the functional image has tissue."""
    values = map_coordinates(head.values, apply_affine(np.linalg.inv(head.affine), places_mm).T, order=1)
    return float(threshold_otsu(values[values > 0.6])) if (values > 0.6).any() else 1.0


def _rows_mm(anatomy: "Anatomy", mesh: Mesh) -> Floats:
    """Where the rows of surface data lie in the participant's grey matter; NaN where that is not known."""
    rows_mm, subject = np.full((3, *mesh.shape), np.nan), anatomy.subject
    for part, own in zip(mesh.parts, mesh.split(rows_mm), strict=True):
        if subject and part.structure in HEMISPHERES and not mesh.cifti:
            ribbon = subject.ribbon(side := part.structure)
            middle_mm = (ribbon.white_mm + ribbon.pial_mm) / 2
            if part.n_vertices == len(middle_mm):
                own[:] = middle_mm.T
            elif part.n_vertices in AVERAGES.values():
                ours, theirs = (
                    subject.sphere(side, n, anatomy.reference) for n in (len(middle_mm), len(own.T))
                )
                own[:] = middle_mm[KDTree(ours).query(theirs)[1]].T
    return rows_mm.T


class _Cut:
    """A slice across one axis of the anatomy's RAS, with right, front and top towards the upper right."""

    def __init__(self, axis: int, at_mm: float, shown: Block) -> None:
        box_mm = apply_affine(shown.affine, [(0, 0, 0), shown.values.shape])
        self.axis, self.at_mm, self.others = axis, at_mm, [other for other in range(3) if other != axis]
        self.steps_mm = [np.arange(low, high, _PIXEL_MM) for low, high in box_mm.T[self.others]]
        self._places_mm = np.insert(np.stack(np.meshgrid(*self.steps_mm), axis=-1), axis, at_mm, axis=-1)
        self.shown = self.sample(shown) > 0.5

    def sample(self, block: Block, order: int = 1) -> Floats:
        indices = np.moveaxis(apply_affine(np.linalg.inv(block.affine), self._places_mm), -1, 0)
        return np.asarray(map_coordinates(block.values, indices, order=order, mode="grid-constant"))

    def show(self, axes: Any, image: Floats, **style: Any) -> None:
        extent = [
            end for steps in self.steps_mm for end in (steps[0] - _PIXEL_MM / 2, steps[-1] + _PIXEL_MM / 2)
        ]
        axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)
        axes.set_axis_off()
        axes.set_title(
            f"{'xyz'[self.axis]} = {self.at_mm:z.0f} mm{', left on the left' * (self.axis > 0)}", size=8
        )

    def crossings(self, ribbon: Ribbon) -> Floats:
        """The segments in which the white surface meets the slice: (segments, 2, 2)."""
        above = (ribbon.white_mm[:, self.axis] > self.at_mm)[ribbon.faces]
        faces, corners = np.nonzero(above != np.roll(above, -1, axis=1))
        starts, ends = (ribbon.white_mm[ribbon.faces[faces, (corners + step) % 3]] for step in (0, 1))
        share = (self.at_mm - starts[:, self.axis]) / (ends - starts)[:, self.axis]
        return np.asarray((starts + share[:, None] * (ends - starts))[:, self.others].reshape(-1, 2, 2))
