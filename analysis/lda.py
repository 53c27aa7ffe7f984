"""Shrunk linear discriminant analysis for many labellings of the same patterns at once.

The within-class covariance is W = T - M'PM, with T the total covariance, M the class means and P their
shares of the trials. T needs no labels, so one eigendecomposition serves every labelling. Shrinking W
towards its mean variance adds a ridge g, and with A = T + gI, diagonal in T's eigenvectors,

    (W + gI)^-1 M' = A^-1 M' (I - P M A^-1 M')^-1

leaves only a classes x classes system to solve for each labelling.
"""

import numpy as np

from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats

_BATCH_VALUES = 250_000
_SHRINKAGE = (0.1, 0.99)


def label_free_shrinkage(train: Floats, variances: Floats, n_units: int) -> float:
    """The Ledoit-Wolf intensity for the total covariance, given principal components and their variances."""
    n_trials, squares = len(train), np.sum(variances**2)
    error = (np.mean(np.sum(train**2, axis=1) ** 2) - squares) / n_trials
    distance = squares - variances.sum() ** 2 / n_units
    return float(np.clip(error / max(distance, 1e-300), *_SHRINKAGE))


def predict_lda(
    products: Floats, labellings: Integers, n_classes: int, n_units: int, shrinkage: float | None = None
) -> Integers:
    """Each test pattern's class under each labelling, with equal priors: (labellings, test patterns).

    `labellings` is (labellings, training patterns). `products` holds the inner products of all patterns,
    training ones first, with the training ones, whose mean is zero.
    """
    n_train = labellings.shape[1]
    eigenvalues, vectors = np.linalg.eigh(products[:n_train])
    kept = eigenvalues > 1e-7 * eigenvalues[-1]
    components = products @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]))
    train, test, variances = components[:n_train], components[n_train:], eigenvalues[kept] / n_train
    if shrinkage is None:
        shrinkage = label_free_shrinkage(train, variances, n_units)

    predictions = []
    step = max(1, _BATCH_VALUES // (n_classes * n_train))
    for start in range(0, len(labellings), step):
        members = (labellings[start : start + step, None, :] == np.arange(n_classes)[:, None]).astype(float)
        counts = members.sum(axis=2, keepdims=True)
        means = (members.reshape(-1, n_train) @ train).reshape(len(members), n_classes, -1) / counts
        shares = counts / n_train
        within = variances.sum() - np.einsum("bkr,bkr,bk->b", means, means, shares[..., 0])
        ridge = shrinkage / (1 - shrinkage) * np.maximum(within, 1e-9 * variances.sum()) / n_units
        whitened = means / (variances + ridge[:, None, None])
        overlap = whitened @ means.transpose(0, 2, 1)
        update = np.linalg.inv(np.eye(n_classes) - overlap * shares.transpose(0, 2, 1))
        scores = update @ (whitened.reshape(-1, len(variances)) @ test.T).reshape(len(means), n_classes, -1)
        scores -= 0.5 * np.einsum("bkj,bjk->bk", update, overlap)[..., None]
        predictions.append(scores.argmax(axis=1))
    return np.concatenate(predictions)
