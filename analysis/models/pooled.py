"""One set of betas for several runs, with runs held out or resampled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from striate.analysis.models.solver import Whitening
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

N_BOOTSTRAPS = 100


class Pooled:
    """Least squares with one set of betas for several runs, each with its own nuisance.

    The runs' normal equations are kept apart, so that runs can be held out or resampled at little cost.
    """

    def __init__(self, regressors: list[Floats], whitenings: list[Whitening]) -> None:
        whitened = [whitening(own) for own, whitening in zip(regressors, whitenings, strict=True)]
        self.grams = np.array([own.T @ own for own in whitened])
        self.filters = [(w.weights * own).T for own, w in zip(whitened, whitenings, strict=True)]

    def products(self, series: list[Singles]) -> Singles:
        """X'y of each run: (runs, columns, units)."""
        return np.array([own.astype(np.float32) @ run for own, run in zip(self.filters, series, strict=True)])

    def resampling(self, counts: Floats) -> "Resampling":
        """Each row of `counts` says how many times each run is taken."""
        grams = np.tensordot(counts, self.grams, 1)
        inverses = np.linalg.pinv(grams, rtol=1e-9, hermitian=True)
        known = np.einsum("nij,nji->ni", inverses, grams) > 1 - 1e-4
        return Resampling(counts.astype(np.float32), inverses.astype(np.float32), known)


@dataclass(frozen=True)
class Resampling:
    counts: Singles
    """(samples, runs)"""
    inverses: Singles
    """(samples, columns, columns)"""
    known: Flags
    """Whether a sample's runs determine a column's beta: (samples, columns)."""

    def betas(self, products: Singles) -> Iterator[Singles]:
        """Each sample's (columns, units), from `Pooled.products`."""
        for counts, inverse in zip(self.counts, self.inverses, strict=True):
            yield inverse @ np.tensordot(counts, products, 1)


class Bootstrap:
    """The betas of a pooled model, with standard errors from resampling its runs."""

    def __init__(self, model: Pooled, rng: np.random.Generator) -> None:
        self._model, n_runs = model, len(model.grams)
        self.whole = model.resampling(np.ones((1, n_runs)))
        self._samples = model.resampling(
            rng.multinomial(n_runs, np.full(n_runs, 1 / n_runs), N_BOOTSTRAPS).astype(float)
        )

    def fit(self, series: list[Singles]) -> tuple[Singles, Singles]:
        """Both are (columns, units). A column that is in only one run has NaN as its error."""
        products, known = self._model.products(series), self._samples.known
        (betas,), scatter = self.whole.betas(products), np.zeros_like(products[0])
        for sample, counted in zip(self._samples.betas(products), known, strict=True):
            scatter += np.square(sample - betas) * counted[:, None]
        n = (self._model.grams.diagonal(axis1=1, axis2=2) > 1e-9).sum(axis=0)
        # Resampling n runs understates a variance by (n - 1) / n.
        factor = n / np.where(n > 1, n - 1, np.nan) / np.maximum(known.sum(axis=0), 1)
        return betas, np.sqrt(scatter * factor[:, None]).astype(np.float32)
