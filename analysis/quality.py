"""How good the data and the betas are, unit by unit."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from striate.analysis.models.runs import Run, polynomials
from striate.analysis.models.solver import squares
from striate.analysis.trials import Integers, Labels
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MIN_CONDITIONS = 3
"""For a map of reliability. With two, each unit's is 1 or -1, which serves only in a mean."""
_INFORMATIVE_R = 0.1


class TemporalSnr:
    """The mean over the SD about the polynomial drift, averaged over runs."""

    def __init__(self, runs: list[Run]) -> None:
        self._drifts = [polynomials(run.n_volumes, run.tr_s).astype(np.float32) for run in runs]

    def __call__(self, series: list[Singles]) -> Floats:
        """Each run's percent signal change is (frequencies, units)."""
        variances = [
            (squares(run) - squares(drift.T @ run)) / (len(drift) - drift.shape[1])
            for drift, run in zip(self._drifts, series, strict=True)
        ]
        return np.asarray(np.mean(100 / np.sqrt(np.maximum(variances, 1e-8)), axis=0))


@dataclass(frozen=True)
class SplitHalf:
    """The correlation, over conditions, of their mean betas in odd and in even runs."""

    halves: list[csr_array]
    """Each is (conditions that both halves have, rows of the betas)."""

    @classmethod
    def of(cls, labels: Labels, run: Integers) -> "SplitHalf | None":
        """None with fewer than two conditions in both halves."""
        odd = np.unique(run, return_inverse=True)[1] % 2 == 0
        if len(names := np.intersect1d(labels[odd], labels[~odd])) < 2:
            return None
        members = [(names[:, None] == labels) & half for half in (odd, ~odd)]
        return cls([csr_array(own / own.sum(axis=1, keepdims=True), dtype=np.float32) for own in members])

    @property
    def n_conditions(self) -> int:
        return int(self.halves[0].shape[0])

    def __call__(self, betas: Singles) -> Floats:
        one, other = (means - means.mean(axis=0) for means in (half @ betas for half in self.halves))
        lengths = np.sqrt(squares(one).astype(float) * squares(other))
        return np.asarray((one * other).sum(axis=0) / (lengths + 1e-30))


def pool_warnings(reliability: Floats) -> list[str]:
    """From the split-half r of each unit of the noise pool, which only labels can show to hold signal."""
    if not len(reliability) or reliability.mean() < max(
        _INFORMATIVE_R, 4 * reliability.std() / np.sqrt(len(reliability))
    ):
        return []
    return [
        f"The noise pool tells the conditions apart (split-half r = {reliability.mean():.2f}), so removing "
        "its components can plant a faint copy of its pattern in other units. Confirm weak decoding without "
        "them: --no-denoise, or denoise = false in study.toml."
    ]
