"""Parcels carried onto the units of functional data."""

from collections.abc import Sequence

import numpy as np

from striate.analysis.anatomy.atlases import Atlas
from striate.analysis.anatomy.subject import Anatomy
from striate.analysis.layouts import Layout
from striate.analysis.surface_masks import keys_on_mesh
from striate.analysis.surfaces import Mesh
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError


def place(
    atlas: Atlas, parcels: Sequence[str] | None, layout: Layout, anatomy: Anatomy | None, owner: object
) -> Flags:
    """Where `parcels` (by default all) lie in `owner`'s data: an array of `layout.shape`."""
    wanted = set(atlas.names if parcels is None else parcels)
    inside = np.zeros(layout.shape, bool)
    for piece in atlas.pieces:
        if isinstance(layout, Mesh):
            keys = keys_on_mesh(piece, layout, owner)
        elif piece.grid:
            layout.check(piece.grid, owner, piece.path)
            keys = layout.fill(piece.part.indices, piece.keys)
        else:
            raise StriateError(f"{piece.path} lies on a surface, but {owner} is a volume.")
        inside |= np.isin(keys, [key for key, name in piece.names.items() if name in wanted])
    return inside
