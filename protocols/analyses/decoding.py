"""The settings of decoding curves and their tests."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from striate.protocols.settings import Settings

Size = Annotated[int, Field(ge=1, le=5000)]


class Variant(Settings):
    """Where striate's defaults depart from Smith and Muckli (2010)."""

    shrinkage: float | None = Field(None, ge=0, lt=1, examples=[0.0])
    """Of LDA's covariance; 0 is the paper's plain LDA. Left out, it is estimated without labels."""
    scaling: Literal["training", "separate"] = "training"
    """For the SVM: "training" scales units by the training runs; "separate", as in the paper, scales the
    training and the test set each to -1..1."""
    centre_runs: bool = True
    """Whether to centre each run, if all have the same class proportions. The paper does not."""


class CurveSettings(Variant):
    sizes: tuple[Size, ...] = Field((1, *range(5, 71, 5)), min_length=1, max_length=100)
    """The numbers of units along a curve, as far as there are units."""
    n_subsets: int = Field(30, ge=1, le=1000)
    """Random subsets of units at each size."""

    @field_validator("sizes")
    @classmethod
    def _in_order(cls, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(sizes)))


class DecodingSettings(CurveSettings):
    area_size: Size = 30
    """The curve of a single area stops here."""
    table_size: Size = 70
    """The units behind the main results and the weights; in a smaller patch, the largest size that fits."""
    plain_table_size: Size = 25
    """The same for plain LDA, where there are too few trials for table_size."""
    svm_permutations: int = Field(199, ge=0)
    """The main results have the permutations of [analysis], but at most these for the slower SVM."""
    curve_permutations: int = Field(19, ge=0)
    """And the rest of each curve at most these."""
    cross: Literal["held-out", "all-runs"] = "held-out"
    """Across trial types: "held-out" tests on one run at a time; "all-runs", as in the paper, trains on one
    type in all runs and tests on the other."""
    group_draws: int = Field(10_000, ge=100, le=1_000_000)
    """Combinations of one permutation per participant, behind the group's p."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the subsets and permutations."""


PAPER = {"shrinkage": 0.0, "scaling": "separate", "centre_runs": False, "cross": "all-runs"}
"""The settings that follow the paper."""
