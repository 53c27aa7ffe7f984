"""The settings of the analysis of geometry."""

from typing import Literal

from pydantic import Field

from striate.protocols.settings import Settings


class GeometrySettings(Settings):
    n_units: int = Field(100, ge=3, le=5000)
    """How many of a region's most reliable voxels or vertices are used."""
    choose_on: Literal["other_runs", "all_runs"] = "other_runs"
    """Where they are chosen: on "other_runs" than those scored or, as in the paper, on "all_runs", which
    makes noise look reliable."""
    n_splits: int = Field(3, ge=1, le=100)
    """How often the runs are halved. Each half is scored with what the other chose."""
    hold_out: Literal["runs", "trials"] = "runs"
    """What the image-specific readout is scored on: other "runs" or, as in the paper, a tenth of the
    "trials"."""
    readout_penalty: float = Field(0.3, ge=0.05, le=100)
    """How strongly a readout's weights are held towards equality."""
    permutations: int = Field(2000, ge=0, le=100_000)
    """Behind the p values of selectivity and of the image-specific readout."""
    svm_permutations: int = Field(400, ge=0, le=100_000)
    """Behind those of the support vector machine, which is fitted again for each."""
    general_permutations: int = Field(0, ge=0, le=10_000)
    """Behind that of the image-general readout. It is fitted again for each, which is slow."""
