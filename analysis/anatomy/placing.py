"""Parcels carried onto the units of functional data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from striate.analysis.anatomy.atlases import HEMISPHERES, Atlas
from striate.analysis.anatomy.freesurfer import keys_on_surface
from striate.analysis.anatomy.images import ANATOMY_SPACES, read_grid, same_voxels, template_of
from striate.analysis.anatomy.shares import largest, volume_shares
from striate.analysis.anatomy.subject import Anatomy
from striate.analysis.bids import entities
from striate.analysis.layouts import Layout
from striate.analysis.surface_masks import Keys, Labels, keys_on_mesh, no_hemisphere
from striate.analysis.surfaces import CIFTI_ENDINGS, Mesh, Part
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats


@dataclass(frozen=True)
class _Cells:
    """Places sorted by the parcels that they belong to, since files of labels may overlap."""

    numbers: Keys
    parcels: list[frozenset[str]]
    """By number. Cell 0 has none."""


def place(
    atlas: Atlas, parcels: Sequence[str] | None, layout: Layout, anatomy: Anatomy | None, owner: object
) -> Flags:
    """Where `parcels` (by default all) lie in `owner`'s data: an array of `layout.shape`.

    Two parcels share a unit only where they overlap in the atlas. The first call does the work for all.
    """
    names = set(atlas.names)
    typed = [parcels] if isinstance(parcels, str) else parcels
    wanted = (
        names if typed is None else {own for n in typed for own in ([n] if n in names else atlas.find(n))}
    )
    layers = next((own[2] for own in atlas.placed if own[1] is anatomy and _same(own[0], layout)), None)
    if layers is None:
        if isinstance(layout, Mesh):
            layers = [_on_mesh(atlas, layout, anatomy, owner)]
        else:
            layers = list(_on_grid(atlas, layout, anatomy, owner))
        # Only the latest is kept, so an atlas that serves many participants holds one of them.
        atlas.placed[:] = [(layout, anatomy, layers)]
    found = [np.array([bool(own & wanted) for own in cells.parcels])[cells.numbers] for cells in layers]
    return np.asarray(np.any(found, axis=0)).reshape(layout.shape)


def _same(first: Layout, second: Layout) -> bool:
    return first is second or (isinstance(first, Grid) and isinstance(second, Grid) and first.same(second))


def _cells(size: int, keyed: Sequence[tuple[Labels, Keys, Keys]]) -> _Cells:
    """From each piece, its places among `size`, and its keys there."""
    cells = _Cells(np.zeros(size, np.intp), [frozenset()])
    for piece, places, keys in keyed:
        used, ranks = np.unique(keys, return_inverse=True)
        pairs, numbers = np.unique(cells.numbers[places] * len(used) + ranks, return_inverse=True)
        cells.numbers[places] = len(cells.parcels) + numbers
        for before, rank in (divmod(pair, len(used)) for pair in pairs.tolist()):
            cells.parcels.append(cells.parcels[before] | {piece.names[int(used[rank])]})
    return cells


def _sparse(piece: Labels, keys: Keys) -> tuple[Labels, Keys, Keys]:
    return piece, np.flatnonzero(keys), keys[keys != 0]


def _on_mesh(atlas: Atlas, mesh: Mesh, anatomy: Anatomy | None, owner: object) -> _Cells:
    sizes = {part.structure: part.n_vertices for part in mesh.parts if part.n_vertices}
    # An atlas of both hemispheres serves data of one.
    pieces = [own for own in atlas.pieces if own.grid or own.part.structure in ("", *sizes) or "" in sizes]
    if "" in sizes and len({piece.part.structure for piece in pieces if not piece.grid} - {""}) > 1:
        raise StriateError(f"{owner} does not say which hemisphere it is. Put hemi-L or hemi-R in its name.")
    keyed = []
    for piece in pieces or atlas.pieces:
        cifti, side = piece.path.name.endswith(CIFTI_ENDINGS), piece.part.structure
        if piece.grid and not cifti:
            raise StriateError(
                f"{piece.path} is a volume, but {owner} lies on a surface. "
                "Sample it with striate to-surface, and give the files that writes."
            )
        if not piece.grid and side in sizes and not mesh.cifti:
            subject = anatomy.subject if anatomy and side in HEMISPHERES else None
            keys = keys_on_surface(piece, sizes[side], subject, owner)
            piece = replace(piece, part=Part(side, np.flatnonzero(keys), len(keys)), keys=keys[keys != 0])
        keyed.append(_sparse(piece, keys_on_mesh(piece, mesh, owner)))
    return _cells(mesh.shape[0], keyed)


def _on_grid(atlas: Atlas, grid: Grid, anatomy: Anatomy | None, owner: object) -> Iterator[_Cells]:
    """The cells of the atlas's surfaces, and those of each of its grids."""
    if surfaces := [piece for piece in atlas.pieces if not piece.grid]:
        yield _through_ribbon(surfaces, grid, anatomy, owner)
    left = [(piece, piece.grid) for piece in atlas.pieces if piece.grid]
    while left:
        first, own = left[0]
        pieces = [piece for piece, other in left if own.same(other)]
        left = [pair for pair in left if not own.same(pair[1])]
        places = [np.ravel_multi_index(tuple(piece.part.indices.T), own.shape) for piece in pieces]
        keyed = [(piece, at, piece.keys) for piece, at in zip(pieces, places, strict=True)]
        cells = _cells(int(np.prod(own.shape)), keyed)
        if not grid.same(own):
            pose = np.eye(4) if same_voxels(grid, own) else _pose(first, own, grid, anatomy, owner)
            shares = volume_shares(cells.numbers.reshape(own.shape), own, grid, pose)
            cells = _Cells(_winners(shares, anatomy.settings.volume_share if anatomy else 0.5), cells.parcels)
        yield cells


def _pose(piece: Labels, own: Grid, grid: Grid, anatomy: Anatomy | None, owner: object) -> Floats:
    """From functional mm to those of the anatomical image that `piece` was drawn on."""
    path, poses = piece.path, anatomy.poses if anatomy else []
    if anatomy:
        anatomy.layout.check(grid, anatomy.reference, owner)
    if (template := template_of(path, own)) and not any(template_of(t.path, t.grid) for t, _ in poses):
        raise StriateError(
            f"{path} lies in the {template} space, and not on the grid of {owner}. If that is in the same "
            "space, resample the atlas to it by nearest neighbour; if not, first warp the atlas to the "
            "participant's T1w image (antsApplyTransforms -n GenericLabel), and name it space-T1w."
        )
    if anatomy is None:
        raise StriateError(
            f"{path} has the shape {own.shape} and affine {own.affine[:3].round(2).tolist()}, but {owner} "
            f"has {grid.shape} and {grid.affine[:3].round(2).tolist()}. Give the T1w image or FreeSurfer "
            "folder that it was drawn on, or resample it to that grid by nearest neighbour."
        )
    anatomy.steps.add(
        f"Labels on the anatomy took the voxels that they covered by {anatomy.settings.volume_share:.0%} "
        "or more."
    )
    for target, pose in poses:
        # FreeSurfer keeps the scan that it was given, in the same coordinates as its own images.
        scan = target.path.with_name("rawavg.mgz")
        grids = [target.grid, *([read_grid(scan)[0]] if target.freesurfer and scan.is_file() else [])]
        if any(same_voxels(other, own) for other in grids):
            return pose
    if (space := entities(path.name).get("space")) in ANATOMY_SPACES:
        return min(poses, key=lambda pair: pair[0].freesurfer != (space == "fsnative"))[1]
    raise StriateError(
        f"{path}, of the shape {own.shape}, lies neither on the grid of {owner} nor on that of "
        f"{' or '.join(str(target.path) for target, _ in poses)}. Give the anatomy that it was drawn on or, "
        "if it is aligned with this one, put space-T1w in its name."
    )


def _through_ribbon(pieces: list[Labels], grid: Grid, anatomy: Anatomy | None, owner: object) -> _Cells:
    if anatomy is None or anatomy.subject is None:
        raise StriateError(
            f"{pieces[0].path} lies on a surface, but {owner} is a volume. Give the participant's FreeSurfer "
            "folder, with images in their own or T1w space, or a NIfTI mask."
        )
    anatomy.layout.check(grid, anatomy.reference, owner)
    for piece in (piece for piece in pieces if piece.part.structure not in HEMISPHERES):
        raise no_hemisphere(piece.path)
    subject, parcels, shares = anatomy.subject, [frozenset[str]()], []
    # Both hemispheres compete for the voxels between them, whichever of them has labels.
    for side in HEMISPHERES:
        n, own = subject.n_vertices(side), [piece for piece in pieces if piece.part.structure == side]
        cells = _cells(
            n, [_sparse(piece, keys_on_surface(piece, n, subject, subject.folder)) for piece in own]
        )
        members = csr_array((np.ones(n, np.float32), (cells.numbers, np.arange(n))), (len(cells.parcels), n))
        shares.append(members @ anatomy.ribbon_shares(side))
        parcels += cells.parcels[1:]
    anatomy.steps.add(
        f"Voxels that lay by {anatomy.settings.ribbon_share:.0%} or more between the white and pial surfaces "
        "took the surface label with the largest share of them."
    )
    left, right = shares
    joined = vstack([left[:1] + right[:1], left[1:], right[1:]], format="csr")
    return _Cells(_winners(joined, anatomy.settings.ribbon_share), parcels)


def _winners(shares: csr_array, least: float) -> Keys:
    """For each column the row with the largest share, or 0 if all together have less than `least`."""
    return np.where(shares.sum(axis=0) >= least - 1e-6, largest(shares), 0)
