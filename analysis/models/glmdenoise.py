"""Condition betas after GLMdenoise (Kay et al., 2013), as Jagadeesh and Gardner (2022) used it.

The labels choose the response shape, the noise pool and the number of components, and each beta comes from
all runs, so no run is left on which to test a decoder.
"""

from dataclasses import dataclass

import numpy as np

from striate.analysis.models.noise_pool import MAX_COMPONENTS, MIN_POOL, principal_components
from striate.analysis.models.pooled import Bootstrap, Pooled
from striate.analysis.models.runs import CANONICAL, FAMILY, Hrf, Run
from striate.analysis.models.solver import Whitening, squares
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded

_N_FOR_HRF = 50
_NEAR_BEST = 0.95


@dataclass(frozen=True)
class DenoiseFit:
    betas: Singles
    """(conditions, units)"""
    standard_error: Singles
    r2: Floats
    """In held-out runs, from which only drift and confounds are removed."""


class _Model:
    """One response shape and one set of components."""

    def __init__(self, regressors: list[Floats], plain: list[Whitening], cleaning: list[Whitening]) -> None:
        self._plain, self._scoring = plain, Pooled(regressors, plain)
        self.pooled = Pooled(regressors, cleaning)
        self._folds = self.pooled.resampling(1 - np.eye(len(regressors)))

    def total(self, series: list[Singles]) -> Floats:
        return np.asarray(
            sum(squares(own(run)) for own, run in zip(self._plain, series, strict=True)) + 1e-30
        )

    def explained(self, series: list[Singles]) -> Floats:
        """The sum of squares in each run that betas from the other runs account for."""
        folds = self._folds.betas(self.pooled.products(series))
        return np.asarray(
            sum(
                (betas * (2 * products - gram.astype(np.float32) @ betas)).sum(axis=0, dtype=float)
                for betas, products, gram in zip(
                    folds, self._scoring.products(series), self._scoring.grams, strict=True
                )
            )
        )


class Denoise:
    """The model of one participant's runs, chosen on a `sample` of their units.

    `members` says, for each run, which condition each trial belongs to: (trials, all conditions).
    Only `bright` units of the sample may join the noise pool.
    """

    def __init__(self, runs: list[Run], members: list[Floats], sample: list[Singles], bright: Flags) -> None:
        plain = [Whitening(run.detrend) for run in runs]

        def model(hrf: Hrf, cleaning: list[Whitening]) -> _Model:
            return _Model(
                [run.regressors(hrf) @ own for run, own in zip(runs, members, strict=True)], plain, cleaning
            )

        total = (first := model(CANONICAL, plain)).total(sample)
        best = np.argsort(-first.explained(sample) / total)[:_N_FOR_HRF]
        few = [run[:, best] for run in sample]
        self.hrf = max(FAMILY, key=lambda hrf: np.mean(model(hrf, plain).explained(few) / total[best]))

        explained = [model(self.hrf, plain).explained(sample)]
        self.n_pool = int((pool := bright & (explained[0] < 0)).sum())
        room = min(
            own.dof - int(member.any(axis=0).sum()) for own, member in zip(plain, members, strict=True)
        )
        most = min(MAX_COMPONENTS, room // 2) if self.n_pool >= MIN_POOL else 0
        found = [
            principal_components(own(run.compress(pool, axis=1)), most)[1]
            if most
            else np.empty((len(run), 0))
            for own, run in zip(plain, sample, strict=True)
        ]

        def denoised(n: int) -> _Model:
            return model(
                self.hrf,
                [
                    Whitening(np.hstack([run.detrend, own[:, :n]]))
                    for run, own in zip(runs, found, strict=True)
                ],
            )

        explained += [denoised(n).explained(sample) for n in range(1, most + 1)]
        r2 = np.array(explained) / total
        responsive = (r2 > 0).any(axis=0)
        self.held_out_r2 = r2[:, responsive if responsive.any() else slice(None)].mean(axis=1)
        """For each number of components, the mean over the units that any predicts.

        Their median would wander where few respond, since as many others pass by chance.
        """
        gain = self.held_out_r2 - self.held_out_r2[0]
        self.n_components = int(np.argmax(gain >= _NEAR_BEST * gain.max()))
        self.components = [own[:, : self.n_components] for own in found]
        self._model = denoised(self.n_components)
        self._bootstrap = Bootstrap(self._model.pooled, seeded("glmdenoise"))

    def fit(self, series: list[Singles]) -> DenoiseFit:
        """Each run's series is (frequencies, units)."""
        return DenoiseFit(
            *self._bootstrap.fit(series), self._model.explained(series) / self._model.total(series)
        )
