"""What is stored of one participant. The group's analysis needs nothing else."""

from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from striate.analysis.classifying.points import Point, curve_rows
from striate.protocols.analyses.decoding import DecodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json
from striate.protocols.settings import validate
from striate.protocols.study import Classifier

OCCLUDED, FULL = "occluded", "full"
ANALYSES = {
    (OCCLUDED, OCCLUDED): "Occluded",
    (FULL, FULL): "Full",
    (OCCLUDED, FULL): "Occluded to full",
    (FULL, OCCLUDED): "Full to occluded",
}
"""By the trial types that are trained on and tested."""
KEYS = ["area", "classifier", "train", "test"]
MAPS = ("target", "surround")


class Curve(BaseModel, frozen=True):
    area: str
    classifier: Classifier
    train: str
    test: str
    points: list[Point]
    main_size: int | None
    """That of the main result, on the curves of all areas together."""

    @property
    def keys(self) -> dict[str, str]:
        return self.model_dump(include=set(KEYS))

    @property
    def main(self) -> Point | None:
        return next((point for point in self.points if point.n_units == self.main_size), None)


class WeightCorrelation(BaseModel, frozen=True):
    """Between a pair of scenes' absolute weights and a mapping t, averaged over subsets and folds."""

    classifier: Classifier
    n_units: int
    pair: str
    map: str
    r: float


class Context(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    sub: str
    task: str
    betas: str
    glm_method: str
    simulated: bool
    settings: DecodingSettings
    scenes: list[str]
    n_units: dict[str, int]
    """Usable, by area."""
    centred_runs: bool
    curves: list[Curve]
    weights: list[WeightCorrelation]
    warnings: list[str]
    software: dict[str, str]

    def table(self) -> pd.DataFrame:
        """A row for each curve, size and scoring. `main` marks the main results."""
        return pd.DataFrame(
            row | {"main": row["n_units"] == curve.main_size}
            for curve in self.curves
            for row in curve_rows(curve.points, **curve.keys)
        )


def context_file(folder: Path, stem: str) -> Path:
    return folder / f"{stem}_context.json"


def read_context(path: Path) -> Context:
    if not path.is_file():
        raise StriateError(f"{path} does not exist. Run striate analyze, or striate context, for it first.")
    values = read_json(path)
    if "curves" not in values or "scenes" not in values:
        raise StriateError(f"{path} is not a participant's result of striate context. Give a _context.json.")
    check_format(values.get("format_version"), path)
    return validate(Context, values, path)
