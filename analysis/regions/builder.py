"""From definitions to regions. One that cannot be made keeps its place, with the reason."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from striate.analysis.anatomy.atlases import Atlas, read_atlas
from striate.analysis.anatomy.placing import place
from striate.analysis.anatomy.subject import Anatomy
from striate.analysis.regions.masks import Folder, Supplied
from striate.analysis.regions.search import (
    Cluster,
    Contrast,
    corrected_threshold,
    describe_clusters,
    find_clusters,
    front_half,
)
from striate.analysis.regions.space import NO_GEOMETRY, SIDES, Sides, Space
from striate.protocols.analyses.regions import Definition, RegionSettings
from striate.protocols.errors import StriateError, suggestion

NO_NEIGHBOURS = (
    f"The shape of the surface is unknown, so each hemisphere counts as one cluster. {NO_GEOMETRY}"
)


@dataclass(frozen=True, eq=False)
class Region:
    source: str
    definition: str
    sides: Sides | None
    """None if it could not be defined."""
    note: str = ""
    """What its user should know."""
    fits: tuple[str, ...] = ()
    """The tasks on whose fits it rests."""
    file: Path | None = None
    """If that is a user's."""
    clusters: Sequence[Cluster] = ()


class Sources(Protocol):
    """What definitions draw on. Each may refuse with a `StriateError`."""

    @property
    def space(self) -> Space: ...
    @property
    def reference(self) -> Path: ...
    @property
    def anatomy(self) -> Anatomy | None: ...
    @property
    def atlas(self) -> Atlas: ...
    def path(self, text: str) -> Path: ...
    def contrast(self, text: str) -> Contrast: ...


@dataclass(frozen=True)
class Recipe:
    """A region that no `Definition` describes."""

    source: str
    make: Callable[["Builder"], Region]


@dataclass
class Builder:
    sources: Sources
    definitions: Mapping[str, Definition | Recipe]
    folder: Folder
    settings: RegionSettings
    """For thresholds."""
    strict: bool = False
    """Whether a definition that fails is an error."""
    _done: dict[str, Region] = field(default_factory=dict)
    _begun: set[str] = field(default_factory=set)
    _atlases: dict[tuple[str, ...], Atlas] = field(default_factory=dict)

    @cached_property
    def _supplied(self) -> dict[str, list[Supplied]]:
        """By region, drawn before edited."""
        layout, found = self.sources.space.layout, {}
        drawn, edited = self.folder.drawn(layout), self.folder.edited(layout)
        for name in sorted(drawn | edited):
            found[name] = [own[name] for own in (drawn, edited) if name in own]
        return found

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.definitions, *self._supplied]))

    def all(self) -> dict[str, Region]:
        return {name: self.region(name) for name in self.names}

    def region(self, name: str) -> Region:
        if name not in self.names:
            raise StriateError(f"There is no region {name!r}. {suggestion(name, self.names)}")
        if name not in self._done:
            if name in self._begun:
                raise StriateError(f"{name} is defined by way of itself. Define it otherwise.")
            self._begun.add(name)
            self._done[name] = self._make(name)
        return self._done[name]

    def sides(self, name: str) -> Sides:
        """Of a region that another needs."""
        if (sides := self.region(name).sides) is None:
            raise StriateError(f"That takes {name}, which is not defined.")
        return sides

    def _make(self, name: str) -> Region:
        definition, supplied = self.definitions.get(name), self._supplied.get(name, [])
        usable = [own for own in supplied if own.suits(self.sources.space.layout) or not definition]
        try:
            if usable:
                region = self._read(usable[0])
            elif isinstance(definition, Definition):
                region = self._define(definition)
            elif definition:
                region = definition.make(self)
        except StriateError as error:
            if self.strict and not usable:
                raise
            source = usable[0].source if usable else _source(definition)
            text = describe(definition) if isinstance(definition, Definition) and not usable else ""
            region = Region(source, text, None, str(error))
        unused = [f"{own.paths[0].name} is not used." for own in supplied if own not in usable[:1]]
        return replace(region, note=" ".join(filter(None, [region.note, *unused])))

    def _read(self, own: Supplied) -> Region:
        inside, path = own.read(self.sources.space.layout, self.sources.reference), own.paths[0]
        note = "Its mask is not as striate made it, and is used as it is. Delete it to have it made again."
        return Region(
            own.source, path.name, self.all_sides * inside, note * (own.source == "edited"), file=path
        )

    @cached_property
    def all_sides(self) -> Sides:
        """Of every unit. Near the midline the atlas knows better than a plane does."""
        with suppress(StriateError):
            return self._with_named_sides(self.sources.atlas, self.sources.space.sides)
        return self.sources.space.sides

    def _with_named_sides(self, atlas: Atlas, sides: Sides) -> Sides:
        for side, code in SIDES.items():
            if parcels := atlas.of_side(side):
                sides = np.where(self._place(atlas, parcels), np.int8(code), sides)
        return sides

    def _place(self, atlas: Atlas, parcels: Sequence[str] | None) -> Sides:
        sources = self.sources
        return place(atlas, parcels, sources.space.layout, sources.anatomy, sources.reference).astype(np.int8)

    def _imported(self, definition: Definition) -> Sides:
        if files := definition.files:
            if files not in self._atlases:
                self._atlases[files] = read_atlas([self.sources.path(text) for text in files])
            atlas = self._atlases[files]
        else:
            atlas = self.sources.atlas
        inside = self._place(atlas, [own for name in definition.parcels for own in atlas.find(name)] or None)
        return inside * (self._with_named_sides(atlas, self.all_sides) if files else self.all_sides)

    def _search(self, definition: Definition) -> Sides:
        members = [self.sides(name) for name in definition.regions]
        if definition.files or definition.parcels:
            members.append(self._imported(definition))
        search = np.max(members, axis=0) if members else self.all_sides
        for name in definition.without:
            search = search * (self.sides(name) == 0)
        return search * (search == SIDES[definition.side]) if definition.side in SIDES else search

    def _define(self, definition: Definition) -> Region:
        space, search = self.sources.space, self._search(definition)
        used = [self.region(name) for name in (*definition.regions, *definition.without)]
        fits = tuple(dict.fromkeys(task for region in used for task in region.fits))
        if not definition.contrast:
            if definition.part != "whole":
                search = search * (front_half(space, search) == (definition.part == "anterior"))
            note = "" if search.any() else f"It holds none of the images' {space.unit}."
            return Region(_source(definition), describe(definition), search, note, fits)

        contrast = self.sources.contrast(definition.contrast)
        n_searched = np.count_nonzero(contrast.t[search > 0])
        threshold = definition.threshold or self.settings.threshold
        threshold = threshold or corrected_threshold(int(n_searched), contrast.dof)
        size, largest = definition.min_cluster or self.settings.min_cluster, definition.clusters == "largest"
        sides = search * find_clusters(space, search, contrast.t, threshold, size, definition.part, largest)
        if not n_searched:
            note = f"The search region holds no {space.unit} that were fitted."
        elif not sides.any():
            note = f"No cluster of {size} {space.unit} passes the threshold there."
        else:
            note = "" if space.has_geometry else NO_NEIGHBOURS
        rule = (
            f"{contrast.name} t > {threshold:.2f}, {'largest cluster' if largest else 'clusters'} of {size}+"
        )
        fits = tuple(filter(None, dict.fromkeys([*fits, contrast.task])))
        clusters = describe_clusters(space, sides, contrast.t)
        return Region("contrast", describe(definition, rule), sides, note, fits, clusters=clusters)


def _source(definition: Definition | Recipe | None) -> str:
    if not isinstance(definition, Definition):
        return definition.source if definition else ""
    kinds = {"contrast": definition.contrast, "union": definition.regions, "files": definition.files}
    return next((kind for kind, given in kinds.items() if given), "atlas")


def describe(definition: Definition, rule: str = "") -> str:
    """In a line, such as `faces in the anterior half of FFC`."""
    files, parcels = "+".join(Path(text).name for text in definition.files), "+".join(definition.parcels)
    imported = f"{parcels} of {files}" if files and parcels else files or parcels
    where = "+".join(filter(None, [*definition.regions, imported])) or "the whole image"
    if definition.without:
        where += f" without {'+'.join(definition.without)}"
    if definition.side != "both":
        where += f", {definition.side}"
    if definition.part != "whole":
        where = f"the {definition.part} half of {where}"
    return f"{rule or definition.contrast} in {where}" if definition.contrast else where
