"""What is stored of one participant or network, and its tidy tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import pandas as pd
from pydantic import BaseModel

from striate.analysis.geometry.scores import Score, Triangle
from striate.protocols.analyses.geometry import GeometrySettings
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json, replacing
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate
from striate.protocols.tables import MISSING

KEYS = ["source", "synths", "measure", "category"]
type Patterns = dict[str, dict[str, Floats]]
"""By region and then by image file."""


class Found(BaseModel, frozen=True):
    """In one region or layer, with the synths of one layer and grid."""

    source: str
    synths: str
    scores: dict[str, Score]
    triangles: list[Triangle]


class Size(BaseModel, frozen=True):
    n_units: int
    """The usable voxels, vertices or features."""
    n_used: int
    """0 if it was too small to measure."""


class Geometry(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["cortex", "network"]
    name: str
    """Of the betas file or the network."""
    sub: str | None = None
    simulated: bool = False
    settings: GeometrySettings
    seed: int
    options: dict[str, int | None] = {}
    """Those of a network."""
    n_runs: int | None = None
    sources: dict[str, Size] = {}
    found: list[Found] = []
    warnings: list[str] = []
    software: dict[str, str]

    @property
    def label(self) -> str:
        return f"sub-{self.sub}" if self.sub else self.name

    def scores(self) -> pd.DataFrame:
        """A row for each of `KEYS`, with the fields of `Score`."""
        rows = [
            (own.source, own.synths, measure, category or MISSING, *score.model_dump().values())
            for own in self.found
            for name, score in own.scores.items()
            for measure, _, category in [name.partition(":")]
        ]
        types = dict.fromkeys(Score.model_fields, float) | {"n_classes": int}
        return pd.DataFrame(rows, columns=[*KEYS, *types]).astype(types)

    def triangles(self) -> pd.DataFrame:
        rows = [
            (own.source, own.synths, *one.model_dump().values())
            for own in self.found
            for one in own.triangles
        ]
        table = pd.DataFrame(rows, columns=["source", "synths", *Triangle.model_fields])
        return table.astype(dict.fromkeys(["to_first", "to_second", "apart"], float)).rename(
            columns={"name": "class"}
        )


def geometry_file(out: Path, stem: str) -> Path:
    return out / f"{stem}_geometry.json"


def patterns_file(out: Path, stem: str) -> Path:
    return out / f"{stem}_geometry-patterns.h5"


def read_geometry(path: Path) -> Geometry:
    if "sources" not in (values := read_json(path)):
        raise StriateError(f"{path} holds no geometry. Give a _geometry.json that striate geometry wrote.")
    check_format(values.get("format_version", FORMAT_VERSION), path)
    return validate(Geometry, values, path)


def write_patterns(path: Path, files: list[str], patterns: Mapping[str, Floats], made: Geometry) -> None:
    """Each region's are (images, units). Datasets are numbered, since a region's name may be anything."""
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file["file"] = files
        file.create_dataset("region", data=list(patterns), dtype=h5py.string_dtype())
        for number, values in enumerate(patterns.values()):
            file[f"patterns/{number}"] = values.astype(np.float32)
        settings = made.settings.model_dump_json()
        file.attrs.update(format_version=FORMAT_VERSION, simulated=made.simulated, settings=settings)


def read_patterns(out: Path | str, stem: str) -> Patterns:
    """Each measured region's mean response to each image. An image that half the runs lack is left out."""
    path = patterns_file(Path(out), stem)
    try:
        with h5py.File(path) as file:
            check_format(np.asarray(file.attrs["format_version"]).tolist(), path)
            files = file["file"].asstr()[:]
            return {
                region: {
                    name: pattern
                    for name, pattern in zip(files, file[f"patterns/{number}"][:].astype(float), strict=True)
                    if np.isfinite(pattern).all()
                }
                for number, region in enumerate(file["region"].asstr()[:])
            }
    except (OSError, KeyError, ValueError) as error:
        raise StriateError(f"{path} is missing or damaged. Run striate geometry again.") from error
