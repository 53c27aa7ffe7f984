"""Masks, labels and atlases of any format as named parcels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from striate.analysis.anatomy.images import VOLUME_ENDINGS, bare_name, read_anatomical
from striate.analysis.anatomy.lookup import names_beside
from striate.analysis.bids import entities
from striate.analysis.surface_masks import (
    SURFACE_ENDINGS,
    Labels,
    both_sides,
    labelled,
    read_surface_labels,
    whole_keys,
)
from striate.analysis.surfaces import CORTEX, Part, structure_in_name
from striate.protocols.errors import StriateError

HEMISPHERES = {CORTEX["L"]: "lh", CORTEX["R"]: "rh"}
_SIDE = r"(?:hemi-)?(?P<side>[lr]h?|left|right)"
_SIDED = (
    re.compile(rf"(?:ctx[-_])?{_SIDE}[-_. ]+(?P<rest>.+)"),
    re.compile(rf"(?P<rest>.+?)[-_. ]+{_SIDE}(?:_roi)?"),
)
_DECORATION = re.compile(r"(?:_roi|_exvivo|\.thresh)+$")
_N_LISTED = 20


@dataclass(frozen=True, eq=False)
class Atlas:
    """Parcels from one or more files. Each of `pieces` names every key that it uses."""

    pieces: tuple[Labels, ...]
    placed: list[Any] = field(default_factory=list, repr=False)
    """What `place` has worked out so far."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.names.values()))

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(str(piece.path) for piece in self.pieces))

    def find(self, name: str) -> list[str]:
        """The parcels that `name` means, whatever its case: of both hemispheres unless it states one."""
        names, (side, wanted) = self.names, _split(name)
        parts = {own: _split(own) for own in names}
        # A name that is typed in full is not also the short form of another, as V1 is of V1_exvivo.
        for shorten in (str, _plain):
            found = [
                own
                for own, (own_side, rest) in parts.items()
                if shorten(rest) == shorten(wanted) and side in ("", own_side)
            ]
            kinds = {parts[own][1] for own in found}
            if len(kinds) > 1:
                raise StriateError(f"In {self}, {name!r} may be any of {', '.join(found)}. Give one in full.")
            if found:
                return found
        if name.strip().isdecimal() and (found := self._numbered(int(name))):
            return found
        choices = {_plain(rest): own for own, (_, rest) in reversed(parts.items())}
        raise StriateError(f"{self} has no parcel {name!r}. {_advice(_plain(wanted), choices)}")

    def of_side(self, side: str) -> list[str]:
        """The parcels whose names say that they are on the `side` left or right."""
        return [name for name in self.names if _split(name)[0] == side[0]]

    def _numbered(self, key: int) -> list[str]:
        # The keys of an annotation are colours, and that of a .label is striate's own.
        numbered = [piece for piece in self.pieces if piece.path.suffix not in (".annot", ".label")]
        return list(dict.fromkeys(piece.names[key] for piece in numbered if key in piece.names))


def _split(name: str) -> tuple[str, str]:
    """The side that a name states (l, r or nothing) and the rest of it, in lower case."""
    name = name.strip().lower()
    match = _SIDED[0].fullmatch(name) or _SIDED[1].fullmatch(name)
    return (match["side"][0], match["rest"].removesuffix("_roi")) if match else ("", name)


def _plain(rest: str) -> str:
    return _DECORATION.sub("", rest)


def _advice(wanted: str, choices: dict[str, str]) -> str:
    """`choices` gives, by its short form in lower case, each name in full."""
    if near := get_close_matches(wanted, choices, n=1):
        spelt = re.search(re.escape(near[0]), choices[near[0]], re.IGNORECASE)
        return f"Did you mean {spelt[0] if spelt else near[0]!r}?"
    names = sorted(choices.values())
    return f"It has {', '.join(names[:_N_LISTED]) or 'none'}{', and more' * (len(names) > _N_LISTED)}."


def read_atlas(paths: Sequence[Path]) -> Atlas:
    """The parcels of NIfTI, MGZ, .label, .annot, GIFTI or CIFTI files. A `?` in a name means both sides."""
    files = list(dict.fromkeys(side for path in paths for side in both_sides(Path(path))))
    if not files:
        raise StriateError("An atlas needs at least one file.")
    pieces = [_named(labels) for path in files for labels in _read(path)]
    owners = Counter(
        name for name, _ in sorted({(n, own.path) for own in pieces for n in own.names.values()})
    )
    for name in (name for name, count in owners.items() if count > 1):
        first, second = list(dict.fromkeys(own.path for own in pieces if name in own.names.values()))[:2]
        raise StriateError(
            f"{first} and {second} both have a parcel {name!r}. Give one of them or, if they are "
            "two hemispheres, begin their names with lh. and rh."
        )
    return Atlas(tuple(pieces))


def _read(path: Path) -> list[Labels]:
    if path.name.endswith(SURFACE_ENDINGS):
        return read_surface_labels(path)
    if not path.name.endswith(VOLUME_ENDINGS):
        raise StriateError(
            f"{path} is not a kind of file that holds labels. "
            f"Give one that ends in {', '.join(VOLUME_ENDINGS + SURFACE_ENDINGS)}."
        )
    volume = read_anatomical(path)
    voxels = np.argwhere(volume.values)
    keys = whole_keys(volume.values[tuple(voxels.T)], path)
    names = names_beside(path, np.unique(keys[keys != 0]).tolist())
    side, size = structure_in_name(path), volume.values.size
    if side and size in volume.grid.shape:  # FreeSurfer stores a surface's values as one row of voxels
        return [labelled(path, Part(side, voxels.sum(axis=1), size), keys, names)]
    return [labelled(path, Part(side, voxels, 0), keys, names, volume.grid)]


def _named(labels: Labels) -> Labels:
    """`labels` with a name for each key in use, and none besides. Names state the side where it is known."""
    used = np.unique(labels.keys).tolist()
    if not labels.names and len(used) <= 1:
        names = {(used or [1])[0]: entities(labels.path.name).get("label") or bare_name(labels.path)}
    else:
        names = {key: name for key, name in labels.names.items() if name and key in used}
        names |= {key: str(key) for key in used if key not in names}
    if side := HEMISPHERES.get(labels.part.structure):
        names = {key: name if _split(name)[0] else f"{side}.{name}" for key, name in names.items()}
    return replace(labels, names=names)
