"""The settings of regions."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from striate.protocols.errors import suggestion
from striate.protocols.settings import Settings

Texts = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value),
]
AREAS = ("V1", "V2", "V3", "hV4", "mFus", "pFus", "IOG", "TOS", "CoS", "LO", "VVC", "PIT", "VMV")
"""Those of Jagadeesh and Gardner (2022)."""
PATCH = "patch"


def check_name(name: str) -> str:
    """A region's name is a BIDS label, since it names a file."""
    if not re.fullmatch(r"[A-Za-z0-9]{1,40}", name):
        raise ValueError(f"{name!r} cannot name a region. Use up to 40 letters and digits, such as V3a.")
    return name


def _check_placeholders(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if re.search(r"[{}]", path.replace("{sub}", "")):
            raise ValueError(f"{path!r} has braces other than {{sub}}, which stands for a label such as 01.")
    return paths


class Definition(Settings):
    """The union of files, parcels and regions, less some regions. A contrast is searched within it."""

    files: Texts = ()
    """Masks, labels or an atlas, from the study's folder. {sub} stands for the participant's label, and a ?
    in a file's name for either hemisphere."""
    parcels: Texts = ()
    """Names or numbers of parcels: in these files or, if there are none, in the atlas."""
    regions: Texts = ()
    """Other regions, to be joined."""
    without: Texts = ()
    """Other regions, to be taken out."""
    side: Literal["both", "left", "right"] = "both"
    """Which hemisphere to keep."""
    part: Literal["whole", "anterior", "posterior"] = "whole"
    """Which half to keep, in each hemisphere. A cluster that lies mostly in one half stays whole."""
    contrast: str | None = Field(None, min_length=1)
    """A category of the fLoc, such as "bodies", against the rest; or a task and one of its contrasts, such as
    "motion: movingMinusStill"."""
    threshold: float | None = Field(None, gt=0, le=100)
    """The t to exceed, in place of that of all regions."""
    min_cluster: int | None = Field(None, ge=1)
    """The units that a cluster needs, in place of that of all regions."""
    clusters: Literal["all", "largest"] = "all"
    """Whether to keep all clusters, or the largest of each hemisphere."""

    _check_files = field_validator("files")(_check_placeholders)

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not (self.files or self.parcels or self.regions or self.contrast):
            raise ValueError("it defines nothing. Give files, parcels, regions or a contrast.")
        if not self.contrast and (self.threshold or self.min_cluster or self.clusters != "all"):
            raise ValueError("threshold, min_cluster and clusters apply to a contrast. Give one.")
        return self


def check_definitions(definitions: Mapping[str, Definition]) -> None:
    seen: dict[str, str] = {}
    for name in map(check_name, definitions):
        # Some file systems do not tell upper from lower case.
        if seen.setdefault(name.lower(), name) != name:
            raise ValueError(f"{seen[name.lower()]!r} and {name!r} differ only in case. Rename one.")
    try:
        TopologicalSorter({name: own.regions + own.without for name, own in definitions.items()}).prepare()
    except CycleError as error:
        raise ValueError(
            f"{' needs '.join(reversed(error.args[1]))}. Define one of them otherwise."
        ) from None


class RegionSettings(Settings):
    atlas: Texts | None = Field(None, examples=[["derivatives/freesurfer/fsaverage/label/?h.HCP-MMP1.annot"]])
    """The files of the Glasser atlas, from the study's folder. {sub} stands for the participant's label."""
    areas: Texts | None = Field(None, examples=[["V1", "V2", "LO"]])
    """Which built-in areas to define. Left out: all 13 if there is an atlas or an fLoc, or else none."""
    faces: str = "faces"
    """The category of the fLoc that defines mFus, pFus and IOG."""
    places: str = "places"
    """The category that defines TOS and CoS."""
    threshold: float | None = Field(None, gt=0, le=100, examples=[3.0])
    """The t that a contrast must exceed. Left out: p < .05 corrected for the search region, and p < .001."""
    min_cluster: int = Field(5, ge=1)
    """The voxels or vertices that a cluster of a contrast needs."""
    min_units: int = Field(10, ge=1)
    """A region with fewer is reported as small."""
    floc_task: str | None = Field(None, examples=["floc"])
    """The task that holds the fLoc. Left out, the one with the most blocks."""
    mapping_task: str | None = Field(None, examples=["occlusion-mapping"])
    """The task whose target and surround blocks define the patch. Left out, the one with the most."""
    surfaces: Texts | None = Field(None, examples=[["anat/sub-{sub}_hemi-?_midthickness.surf.gii"]])
    """For data on a surface, meshes with the same vertices. Left out, FreeSurfer's are used if they fit."""
    define: dict[str, Definition] = Field(
        {},
        examples=[
            {
                "early": {"regions": ["V1", "V2", "V3"]},
                "EBA": {"contrast": "bodies", "parcels": ["LO2", "V4t"]},
            }
        ],
    )
    """Your own regions, a table for each. One with the name of a built-in area replaces it."""

    @field_validator("atlas", "surfaces")
    @classmethod
    def _check_paths(cls, paths: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return paths and _check_placeholders(paths)

    @field_validator("areas")
    @classmethod
    def _check_areas(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in (name for name in names or () if name not in AREAS):
            raise ValueError(f"{name!r} is not a built-in area. {suggestion(name, AREAS)}")
        return names

    @field_validator("define")
    @classmethod
    def _check_own(cls, definitions: dict[str, Definition]) -> dict[str, Definition]:
        check_definitions(definitions)
        built_in = {name.lower(): name for name in (*AREAS, "faces", "places", PATCH, "patchV1", "patchV2")}
        for name in definitions:
            if (known := built_in.get(name.lower(), name)) != name:
                raise ValueError(f"{name!r} differs only in case from {known!r}. Use that name, or another.")
        return definitions
