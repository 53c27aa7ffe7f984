"""Partial least squares regression, worked on the images' inner products.

A layer has far more features than there are images, so one pass over it gives a matrix of images x images,
and every fold and number of components then costs almost nothing. The components are those of NIPALS.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_COLUMNS_AT_ONCE = 4096
_LANCZOS_FROM = 100
_EXHAUSTED = 1e-12


def inner_products(features: Singles, axis: int = 0) -> Floats:
    """(images, images) in float64, after the mean along `axis` is taken off."""
    means = np.broadcast_to(features.mean(axis=axis, dtype=float, keepdims=True), features.shape)
    products = np.zeros((len(features),) * 2)
    for start in range(0, features.shape[1], _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        part = features[:, columns] - means[:, columns]
        products += part @ part.T
    return products


@dataclass(frozen=True)
class Pls:
    """Responses = `mean` + X_new X' `dual` `loadings`, with features X centred on the training images."""

    dual: Floats
    """(training images, components); each column sums to zero."""
    loadings: Floats
    """(components, sites). Components beyond what the data hold are zero."""
    mean: Floats
    usual: Floats
    """The mean row of the training images' inner products."""

    def scores(self, products: Floats) -> Floats:
        """(new images, components), from their inner products with the training images."""
        return (products - self.usual) @ self.dual

    def predict(self, products: Floats, n_components: int) -> Floats:
        return self.mean + self.scores(products)[:, :n_components] @ self.loadings[:n_components]


def fit_pls(products: Floats, responses: Floats, n_components: int) -> Pls:
    """`products` is (images, images) and `responses` (images, sites). Sites count alike, on any scale.

    With K the centred products and Y what is left of the responses, a component is t = K Y c, made orthogonal
    to the earlier ones, where c is the first eigenvector of Y'KY. Then Y loses its part along t.
    """
    usual, mean, scale = products.mean(axis=0), responses.mean(axis=0), responses.std(axis=0)
    kernel = products - usual - usual[:, None] + usual.mean()
    left = (responses - mean) / np.where(scale > 0, scale, 1)
    if left.shape[1] > len(left):  # only YY' matters
        left = linalg.qr(left.T, mode="r")[0][: len(left)].T
    cross = left.T @ (kernel @ left)
    least = _EXHAUSTED * np.trace(cross)
    scores, dual = np.zeros((2, n_components, len(left)))
    for i in range(n_components):
        if np.trace(cross) <= least or least <= 0:
            break
        direction = left @ _first_eigenvector(cross)
        score = kernel @ direction
        overlap = scores[:i] @ score
        score -= overlap @ scores[:i]
        length = np.linalg.norm(score)
        scores[i], dual[i] = score / length, (direction - overlap @ dual[:i]) / length
        loading, smoothed = scores[i] @ left, kernel @ scores[i]
        change = np.outer(smoothed @ left - (smoothed @ scores[i]) / 2 * loading, loading)
        cross -= change + change.T
        left -= np.outer(scores[i], loading)
    return Pls(dual.T, scores @ (responses - mean), mean, usual)


def _first_eigenvector(matrix: Floats) -> Floats:
    n = len(matrix)
    if n < _LANCZOS_FROM:
        vectors = linalg.eigh(matrix, subset_by_index=[n - 1, n - 1], check_finite=False)[1]
    else:
        vectors = eigsh(matrix, 1, which="LA", v0=np.random.default_rng(0).normal(size=n), tol=1e-10)[1]
    return np.asarray(vectors[:, 0])
