"""The masks in a folder of regions, and who made each.

Users' masks and striate's have different names, so neither can take the other's place. The hashes in the
table's sidecar tell whether one of striate's has been edited since.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from striate.analysis.layouts import Layout, read_region
from striate.analysis.surface_masks import SURFACE_ENDINGS
from striate.analysis.surfaces import Mesh
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json
from striate.protocols.images import file_hash
from striate.protocols.settings import validate

MADE = "_desc-made"
_MASK = re.compile(
    rf"(?:_hemi-[LR])?_label-(?P<name>.+?)(?P<made>{MADE})?_mask"
    r"(?:\.nii\.gz|(?:\.dscalar|\.dlabel)?\.nii|\.(?:func|label|shape)\.gii|\.label)"
)


class Sidecar(BaseModel):
    format_version: int = FORMAT_VERSION
    made: dict[str, list[str]] = {}
    """By file, the hashes with which striate may have left it."""
    localizers: list[str] = []
    """The tasks on whose fits regions rest."""


@dataclass(frozen=True)
class Supplied:
    """A region that a user drew, or edited after striate made it."""

    source: str
    paths: list[Path]
    """With a ? for both hemispheres. There should be one."""

    def read(self, layout: Layout, owner: object) -> Flags:
        if len(self.paths) > 1:
            raise StriateError(
                f"{self.paths[0]} and {self.paths[1].name} are masks of one region. Keep one, or join them."
            )
        return read_region(self.paths[0], layout, owner)

    def suits(self, layout: Layout) -> bool:
        return on_surface(self.paths[0]) == isinstance(layout, Mesh)


def on_surface(path: Path) -> bool:
    return path.name.endswith(SURFACE_ENDINGS)


def as_one(paths: list[Path]) -> list[Path]:
    """`paths`, with each pair of surface hemispheres as one name."""
    either = [path.with_name(re.sub("_hemi-[LR]_", "_hemi-?_", path.name, count=1)) for path in paths]
    pairs = zip(paths, either, strict=True)
    return sorted({both if either.count(both) > 1 and on_surface(path) else path for path, both in pairs})


@dataclass(frozen=True)
class Folder:
    path: Path
    stem: str
    """Such as sub-01."""

    @property
    def table(self) -> Path:
        return self.path / f"{self.stem}_regions.tsv"

    @property
    def sidecar(self) -> Path:
        return self.table.with_suffix(".json")

    def read_sidecar(self) -> Sidecar:
        if not self.sidecar.exists():
            return Sidecar()
        values = read_json(self.sidecar)
        check_format(values.get("format_version"), self.sidecar)
        return validate(Sidecar, values, self.sidecar)

    def _masks(self, made: bool) -> dict[tuple[str, bool], list[Path]]:
        """By region, and whether they lie on a surface."""
        found: dict[tuple[str, bool], list[Path]] = {}
        for path in sorted(self.path.glob("*_mask.*")):
            match = path.name.startswith(self.stem) and _MASK.fullmatch(path.name, len(self.stem))
            if match and bool(match["made"]) == made:
                found.setdefault((match["name"], on_surface(path)), []).append(path)
        return found

    def strays(self) -> list[str]:
        """A warning for each file that looks like the participant's mask, but that its name hides."""
        known = {path for made in (False, True) for own in self._masks(made).values() for path in own}
        return [
            f"{path.name} is not used. Name a drawn mask like {self.stem}_label-V1_mask.nii.gz."
            for path in sorted(self.path.glob(f"{self.stem}_*mask.*"))
            if path not in known and path.suffix != ".json"
        ]

    def untouched(self) -> list[Path]:
        """The masks that are as striate made them. If one hemisphere was edited, both are the user's."""
        hashes = self.read_sidecar().made
        groups = self._masks(made=True).values()
        ours = (own for own in groups if all(file_hash(path) in hashes.get(path.name, ()) for path in own))
        return [path for own in ours for path in own]

    def drawn(self, layout: Layout) -> dict[str, Supplied]:
        return _supplied("drawn", self._masks(made=False), layout)

    def edited(self, layout: Layout) -> dict[str, Supplied]:
        ours = set(self.untouched())
        groups = {key: paths for key, paths in self._masks(made=True).items() if paths[0] not in ours}
        return _supplied("edited", groups, layout)


def _supplied(source: str, groups: dict[tuple[str, bool], list[Path]], layout: Layout) -> dict[str, Supplied]:
    """Of a region that is there as both a volume and a surface, the form that the data have."""
    found: dict[str, Supplied] = {}
    for (name, _), paths in groups.items():
        if (own := Supplied(source, as_one(paths))).suits(layout) or name not in found:
            found[name] = own
    return found
