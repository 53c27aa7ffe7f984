"""Volume maps sampled onto a participant's surface."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from striate.analysis.anatomy.atlases import HEMISPHERES
from striate.analysis.anatomy.images import bare_name, read_grid, read_volumes, template_of
from striate.analysis.anatomy.shares import largest
from striate.analysis.anatomy.subject import Tell, open_anatomy
from striate.analysis.layouts import write_maps
from striate.analysis.sections import Section
from striate.analysis.surfaces import Mesh, Part
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_json
from striate.protocols.geometry import Floats

KINDS = ("auto", "mean", "degrees", "radians", "orientation", "labels")
_TURNS = {"degrees": 360, "radians": 2 * np.pi, "orientation": 180}
_ANGLE = re.compile(r"(?<![a-z])(?:polar|(?:polar)?ang(?:le)?|theta|phase)(?![a-z])", re.IGNORECASE)
_INTENSITY = re.compile(r"_(?:bold|boldref|sbref|T1w)$")


def sample(weights: csr_array, values: NDArray[Any], kind: str) -> Floats:
    """A value for each row of `weights`, (vertices, voxels), from `values`, (voxels,).

    Zero and NaN mean that a voxel has no value. They are left out of means, and a vertex for which they are
    the greater part gets 0. Angles are averaged as directions, and of labels the largest share wins.
    """
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    if kind == "labels":
        keys, numbers = np.unique(np.append(values, 0), return_inverse=True)
        members = csr_array(
            (np.ones(len(values)), (numbers[:-1], np.arange(len(values)))), (len(keys), len(values))
        )
        return np.where(weights.sum(axis=1) > 0, keys[largest(members @ weights.T)], 0)
    known = weights @ (values != 0)
    if kind == "mean":
        means = weights @ values / np.maximum(known, 1e-30)
    else:
        turn = _TURNS[kind]
        directions = np.exp(2j * np.pi / turn * values) * (values != 0)
        means = np.angle(weights @ directions) * turn / (2 * np.pi)
        if values.min() >= 0 and values.max() > turn / 2 * 1.001:
            means %= turn
    return np.where(known >= weights.sum(axis=1) / 2, means, 0)


def _kind(path: Path, name: str, values: NDArray[Any]) -> str:
    """What a map holds, going by its name and values."""
    values = values[np.isfinite(values)]
    if name.endswith("orientation_deg"):
        return "orientation"
    if _ANGLE.search(re.sub(r"(?:sub|ses|task|acq)-[^_]*", "", name)):
        if 0 < (peak := np.abs(values).max(initial=0)) <= 2 * np.pi + 1e-3:
            raise StriateError(
                f"{path} is named as an angle, but reaches only {peak:.3g}. "
                "Say what it holds with --kind degrees, radians or mean."
            )
        return "degrees"
    whole = np.array_equal(values, values.round()) and not _INTENSITY.search(bare_name(path))
    return "labels" if whole else "mean"


def _names(path: Path, n_maps: int) -> list[str]:
    """A stack's names, from the sidecar that striate writes, or else numbers."""
    name = bare_name(path)
    sidecar = path.with_name(f"{name}.json")
    stated = read_json(sidecar).get("maps") if sidecar.is_file() else None
    if isinstance(stated, list) and len(stated) == len(set(map(str, stated))) == n_maps:
        return list(map(str, stated))
    return [name] if n_maps == 1 else [f"{name}_{number + 1}" for number in range(n_maps)]


def to_surface(
    maps: Sequence[Path],
    freesurfer: Path,
    out: Path,
    *,
    reference: Path | None = None,
    transform: Path | None = None,
    t1w: Path | None = None,
    kind: str = "auto",
    tell: Tell = len,
) -> Section:
    """Write each of `maps`, a volume or a stack, as a .func.gii for each hemisphere of a FreeSurfer subject.

    `reference` is a functional image on the maps' grid. It may be left out if there is a `transform`, or if
    the maps lie in the anatomy's space.
    """
    if kind not in KINDS:
        raise StriateError(f"--kind is {kind!r}. {suggestion(kind, KINDS)}")
    if not maps:
        raise StriateError("There is no map to sample. Give at least one.")
    first, kinds = reference or maps[0], {}
    bases: dict[Path, Path] = {}
    grid = read_grid(first)[0]
    for path in dict.fromkeys(maps):
        own, stack = read_volumes(path)
        if template := template_of(path, own):
            raise StriateError(f"{path} lies in the {template} space. Give a map in native or T1w space.")
        grid.check(own, first, path)
        base = out / re.sub(r"(?<=_space-)[^_]+", "fsnative", bare_name(path))
        if (other := bases.setdefault(base, path)) != path:
            raise StriateError(f"{other} and {path} would both be written as {base.name}. Rename one.")
        kinds[path] = {
            name: _kind(path, name, values) if kind == "auto" else kind
            for name, values in zip(_names(path, len(stack)), stack, strict=True)
        }
    stem = bare_name(first)
    anatomy = open_anatomy(
        first, out, stem, t1w=t1w, freesurfer=freesurfer, transform=transform, tell=tell, is_map=not reference
    )
    sides = {side: anatomy.ribbon_shares(side) for side in HEMISPHERES}
    mesh = Mesh(
        tuple(Part(side, np.arange(own.shape[0]), own.shape[0]) for side, own in sides.items()), False
    )
    covered = np.hstack([own.sum(axis=1) > 0 for own in sides.values()]).mean()
    if not covered:
        raise StriateError(f"{first} covers none of the surface in {freesurfer}. Check the transform.")
    section, written = anatomy.section(out, stem, {}), []
    for base, path in bases.items():
        sampled = {
            name: np.hstack([sample(weights, values.ravel(), own) for weights in sides.values()])
            for (name, own), values in zip(kinds[path].items(), read_volumes(path)[1], strict=True)
        }
        written += [own.name for own in write_maps(mesh, base, np.arange(mesh.shape[0])[:, None], sampled)]
    section.files[:0] = written
    how = "; ".join(
        f"{path.name} as {' and '.join(dict.fromkeys(own.values()))}" for path, own in kinds.items()
    )
    section.headline += f" The grid covers {covered:.0%} of the surface. Sampled {how}."
    section.methods += (
        " Each vertex took the voxels between its white and pial surfaces, weighted by their share."
    )
    return section
