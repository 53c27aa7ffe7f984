"""Regions from files alone, for data that are not in a study."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from striate.analysis.anatomy.atlases import Atlas, read_atlas
from striate.analysis.anatomy.images import bare_name
from striate.analysis.anatomy.subject import Anatomy, open_anatomy
from striate.analysis.bids import entities
from striate.analysis.layouts import Image, open_image, read_units
from striate.analysis.regions.builder import Builder
from striate.analysis.regions.masks import Folder
from striate.analysis.regions.search import Contrast
from striate.analysis.regions.section import add_anatomy, region_section
from striate.analysis.regions.space import Space
from striate.analysis.regions.spaces import open_space
from striate.analysis.regions.store import store_regions
from striate.analysis.regions.study import Defined
from striate.analysis.surface_masks import both_sides
from striate.analysis.volumes import all_voxels
from striate.protocols.analyses.regions import Definition, RegionSettings, check_definitions
from striate.protocols.errors import StriateError
from striate.protocols.settings import validate

_NAMED = re.compile(r"(?P<name>[^=/\\]+?)\s*=\s*(?P<rest>.*)", re.DOTALL)
_HEMISPHERE = re.compile(r"^[lr]h\.|_hemi-[LR?]|^\?h\.|\.[LR?](?=\.|$)")


@dataclass(eq=False)
class _Files:
    image: Image
    space: Space
    anatomy: Anatomy | None
    atlas_files: Sequence[Path]
    contrasts: dict[str, Contrast]

    @property
    def reference(self) -> Path:
        return self.image.path

    @cached_property
    def atlas(self) -> Atlas:
        if not self.atlas_files:
            raise StriateError("A name is neither a region nor a parcel, as there is no atlas. Give --atlas.")
        return read_atlas(self.atlas_files)

    def path(self, text: str) -> Path:
        return Path(text)

    def contrast(self, text: str) -> Contrast:
        return self.contrasts[text]


def define_from_files(
    like: Path | str,
    out: Path | str,
    *,
    labels: Sequence[Path | str] = (),
    atlas: Sequence[Path | str] = (),
    names: Sequence[str] = (),
    stats: Sequence[Path | str] = (),
    within: Sequence[str] = (),
    dof: float | None = None,
    surfaces: Sequence[Path | str] = (),
    t1w: Path | str | None = None,
    freesurfer: Path | str | None = None,
    transform: Path | str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    **options: object,
) -> Defined:
    """Write a region table and masks for the grid or mesh of the image `like` into `out`.

    `labels` and `stats` are files, or `NAME=FILE`. `names` and `within` are like `V1` or `LO=LO1+LO2+LO3`, of
    other regions or the parcels of `atlas`. Each of `stats` is searched within each of `within`, or
    everywhere. Without `dof`, they count as z maps. `options` are `threshold`, `min_cluster` and `min_units`.
    """
    settings, out = validate(RegionSettings, options, "roi"), Path(out)
    if dof is not None and not dof >= 1:
        raise StriateError(f"--dof is {dof:g}. Give the degrees of freedom of the t maps, 1 or more.")
    maps = _by_name(stats, "contrast")
    definitions = _definitions(_by_name(labels, "label"), names, list(maps), within, bool(atlas))
    image = _open(Path(like))
    contrasts = {name: _read_stat(name, paths, image, dof or math.inf) for name, paths in maps.items()}
    sub = entities(image.path.name).get("sub", "")
    folder = Folder(out, f"sub-{sub if sub.isalnum() else 'unknown'}")
    head, subject, pose = (Path(path) if path else None for path in (t1w, freesurfer, transform))
    space, anatomy = open_space(image, [Path(path) for path in surfaces], subject), None
    if head or subject or pose:
        anatomy = open_anatomy(
            image.path, out, folder.stem, t1w=head, freesurfer=subject, transform=pose, tell=tell
        )
    sources = _Files(image, space, anatomy, [Path(path) for path in atlas], contrasts)
    regions = Builder(sources, definitions, folder, settings, strict=True).all()
    table = store_regions(folder, regions, space, settings.min_units, [out, image.path.parent])
    section = region_section(regions, table, space, image.path, out, folder.stem)
    add_anatomy(section, anatomy, regions, out, folder.stem)
    masks = sorted(folder.untouched())
    section.files[:0] = [path.name for path in (folder.table, folder.sidecar, *masks)]
    return Defined(folder.table, section, out)


def _open(*paths: Path) -> Image:
    return open_image([side for path in paths for side in both_sides(path)])


def _by_name(texts: Sequence[Path | str], entity: str) -> dict[str, list[str]]:
    """Files, by the name before their =, their `entity` or their own name less its hemisphere."""
    found: dict[str, list[str]] = {}
    for text in map(str, texts):
        if (named := _NAMED.fullmatch(text)) and not Path(text).exists():
            name, text = named["name"], named["rest"]
        else:
            name = entities(Path(text).name).get(entity) or _HEMISPHERE.sub("", bare_name(Path(text)))
            name = re.sub(r"[^A-Za-z0-9]", "", name)[-40:] or name
        found.setdefault(name, []).append(text)
    return found


def _sum(text: str) -> tuple[str, list[str]]:
    """The name and the terms of `LO=LO1+LO2`, or of `LO1+LO2`."""
    named = _NAMED.fullmatch(text.strip())
    if not all(terms := [term.strip() for term in (named["rest"] if named else text).split("+")]):
        raise StriateError(f"{text!r} lacks a name. Write it like V1, or LO=LO1+LO2+LO3.")
    return named["name"] if named else re.sub(r"[^A-Za-z0-9]", "", text), terms


def _definitions(
    labels: dict[str, list[str]],
    names: Sequence[str],
    stats: list[str],
    within: Sequence[str],
    has_atlas: bool,
) -> dict[str, Definition]:
    found = {name: Definition(files=tuple(files)) for name, files in labels.items()}

    def add(name: str, terms: list[str], contrast: str | None = None) -> None:
        if name in found:
            raise StriateError(f"Two regions are named {name!r}. Begin one with another name and =.")
        regions = tuple(term for term in terms if term in found or not has_atlas)
        parcels = tuple(term for term in terms if term not in regions)
        found[name] = Definition(regions=regions, parcels=parcels, contrast=contrast)

    for text in names:
        add(*_sum(text))
    for stat in stats:
        for text in within:
            name, terms = _sum(text)
            add(name if "=" in text and len(stats) == 1 else stat + name[:1].upper() + name[1:], terms, stat)
        if not within:
            add(stat, [], stat)
    if within and not stats:
        raise StriateError("--within says where to search a map. Give that map as --stat.")
    if not found:
        raise StriateError("There is no region to make. Give --label, --atlas with --name, or --stat.")
    try:
        check_definitions(found)
    except ValueError as error:
        raise StriateError(str(error)) from error
    return found


def _read_stat(name: str, paths: list[str], like: Image, dof: float) -> Contrast:
    if len(paths) > 1 and not paths[0].endswith(".gii"):
        raise StriateError(f"{paths[0]} and {paths[1]} are both named {name!r}. Give one as NAME=FILE.")
    image = _open(*map(Path, paths))
    like.grid.check(image.grid, like.path, image.path)
    if image.n_volumes > 1:
        raise StriateError(f"{image.path} has {image.n_volumes} volumes. Give one t or z map.")
    values = read_units(image, all_voxels(like.grid.shape))
    return Contrast(name, np.nan_to_num(values.astype(float)).reshape(like.grid.shape), dof)
