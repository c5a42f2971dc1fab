"""Turn X into the features of the joint program, and its coefficients back into a rule on X."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import linalg, sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches

from cvar_opt._data.memory import check_memory
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.features.scaling import (
    column_means,
    column_variances,
    scale_dense,
    scale_sparse,
)
from cvar_opt._solve.first_order.choice import LARGE_SIDE

# A landmark adds nothing once the others explain its kernel function to this squared distance.
_RANK_TOLERANCE = 1e-10
_BATCH_CELLS = 2**22
# Features for each row. Should the interior point be needed after all, it makes such rows dense.
_WIDEST_SPARSE = 10
_BYTES_FOR_ENTRY = 24  # of a sparse matrix: its value and its index, by row and by column

# Plain arrays, so that a pickled estimator depends on no class of this module:
# "center" and "factor" scale X as (X - center) * factor, and "landmarks" are scaled rows.
Kernel = dict[str, Floats]


@dataclass(frozen=True)
class Features:
    """The training rows as the program sees them, with the way back.

    `restore` takes the coefficients and intercepts on `values`, and gives those on the columns
    of X or, if there is a `kernel`, on its landmarks.
    """

    values: Any  # a NumPy array, or a CSR array if X is sparse
    restore: Callable[[Floats, Floats], tuple[Floats, Floats]]
    kernel: Kernel | None = None


def linear_features(
    X: Any, weights: Floats | None, n_actions: int, standardize: bool, has_ridge: bool
) -> Features:
    """Centre and scale the columns. Sparse ones stay sparse."""
    n, d = X.shape
    is_sparse, width = sparse.issparse(X), min(n, d)
    stored = _BYTES_FOR_ENTRY * X.nnz if is_sparse else 8 * n * d
    # The solver holds up to two more copies, which are dense once wide rows are reduced.
    copies = 2 * (8 * n * n if d > n else stored)
    check_memory(
        stored + copies + _newton_bytes(width, n_actions),
        f"A linear rule on {n:,} rows, {d:,} features and {n_actions} actions",
        "Use fewer features, for example with sklearn.decomposition.TruncatedSVD, or fewer rows.",
    )
    values, center, factor = (scale_sparse if is_sparse else scale_dense)(X, weights, standardize)
    reduced = Features(values, lambda coef, intercept: (coef, intercept))
    stays_sparse = is_sparse and n * (n_actions - 1) > LARGE_SIDE and d <= _WIDEST_SPARSE * n
    if d > n and not stays_sparse:
        # The ridge keeps the coefficients in the span of the rows, so n features lose nothing.
        dense_row_space = _dense_row_space if has_ridge else _exact_row_space
        reduced = _sparse_row_space(values, weights) if is_sparse else dense_row_space(values)

    def restore(coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        coef, intercept = reduced.restore(coef, intercept)
        coef = coef * factor
        return coef, intercept - coef @ center

    return Features(reduced.values, restore)


def _dense_row_space(values: Floats) -> Features:
    """Write the rows in an orthonormal basis of their span."""
    basis, triangle = linalg.qr(values.T, mode="economic", check_finite=False)
    return Features(np.ascontiguousarray(triangle.T), lambda coef, rest: (coef @ basis.T, rest))


def _exact_row_space(values: Floats) -> Features:
    """Do the same without the directions that are only rounding, as centring always leaves one.

    With no ridge, a vast coefficient on such a direction would fit the rounding.
    """
    basis = linalg.orth(values.T) if values.any() else np.eye(values.shape[1], 1)
    return Features(values @ basis, lambda coef, rest: (coef @ basis.T, rest))


def _sparse_row_space(values: Any, weights: Floats | None) -> Features:
    """Do the same from the rows' inner products, as the basis itself would be dense."""
    gram = (values @ values.T).toarray()
    lengths = np.sqrt(gram.diagonal())
    if not lengths.any():
        return Features(lengths[:, None], lambda coef, rest: (coef @ values[:1].toarray(), rest))
    lengths[lengths == 0] = 1
    gram /= lengths
    gram /= lengths[:, None]
    rows, root = _pivoted_cholesky(gram, overwrite_a=True)
    root *= lengths[rows, None]
    rank = root.shape[1]
    landmarks = values[rows[:rank]]
    reduced = _on_landmarks(root[np.argsort(rows)], root[:rank], weights)

    def restore(coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        coef, intercept = reduced.restore(coef, intercept)
        return coef @ landmarks, intercept

    return Features(reduced.values, restore)


def rbf_features(
    X: Any,
    weights: Floats | None,
    n_actions: int,
    standardize: bool,
    gamma: float | None,
    n_components: int | None,
    rng: RandomState,
) -> Features:
    """Factor the Gram matrix, so that the features' inner products are the Gaussian kernel.

    With the landmarks' Gram matrix written as ``L @ L.T``, the features of x are
    ``inv(L) @ k(landmarks, x)``. That is exact when every row is a landmark, and the Nystroem
    approximation when a sample is.
    """
    n, d = X.shape
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    size = min(len(rows), n_components or n)
    kind = "An exact kernel" if n_components is None else f"A kernel of {size:,} components"
    check_memory(
        8 * (n * d + 2 * size**2 + 2 * n * size) + _newton_bytes(size, n_actions),
        f"{kind} on {n:,} rows of {d:,} features",
        "Approximate it with fewer components, such as n_components=500, or use kernel='linear'.",
    )
    scaled, center, factor = scale_dense(_dense(X), weights, standardize)
    if gamma is None:
        gamma = 1 / (column_variances(scaled, weights).sum() or 1.0)
    scaled *= math.sqrt(gamma)
    if size < len(rows):
        p = None if weights is None else weights / weights.sum()
        rows = rng.choice(n, size, replace=False, p=p)

    order, root = _pivoted_cholesky(rbf_kernel(scaled[rows], gamma=1.0), tol=_RANK_TOLERANCE)
    rows, rank = rows[order], root.shape[1]
    landmarks, triangle = scaled[rows[:rank]], root[:rank]
    if size == n:
        values = root[np.argsort(rows)]
    else:
        similarity = rbf_kernel(scaled, landmarks, gamma=1.0)
        values = linalg.solve_triangular(triangle, similarity.T, lower=True, overwrite_b=True).T
    kernel = {"center": center, "factor": factor * math.sqrt(gamma), "landmarks": landmarks}
    return replace(_on_landmarks(values, triangle, weights), kernel=kernel)


def _pivoted_cholesky(gram: Floats, **options: Any) -> tuple[Indices, Floats]:
    """Return an order of the rows, and in that order L such that ``gram = L @ L.T``.

    It stops at the numerical rank, so repeated rows and smooth kernels need no jitter. It is also
    several times as fast as an eigendecomposition.
    """
    packed, pivots, rank, _ = linalg.lapack.dpstrf(gram.T, lower=True, **options)
    return pivots - 1, np.tril(packed[:, :rank])


def _on_landmarks(values: Floats, triangle: Floats, weights: Floats | None) -> Features:
    """Centre features in place. The way back leads to the rows whose factor is `triangle`."""
    mean = column_means(values, weights)
    values -= mean

    def restore(coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        on_landmarks = linalg.solve_triangular(triangle, coef.T, lower=True, trans="T").T
        return on_landmarks, intercept - coef @ mean

    return Features(values, restore)


def scores_of(X: Any, coef: Floats, intercept: Floats, kernel: Kernel | None) -> Floats:
    """Evaluate a restored rule on new rows."""
    if kernel is None:
        return X @ coef.T + intercept
    scores = np.empty((X.shape[0], len(intercept)))
    for batch in gen_batches(X.shape[0], max(_BATCH_CELLS // max(kernel["landmarks"].shape), 1)):
        scaled = (_dense(X[batch]) - kernel["center"]) * kernel["factor"]
        scores[batch] = rbf_kernel(scaled, kernel["landmarks"], gamma=1.0) @ coef.T + intercept
    return scores


def _dense(X: Any) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def _newton_bytes(d: int, n_actions: int) -> int:
    """Return the size of the two copies of the Newton matrix that a solve holds."""
    return 16 * ((n_actions - 1) * (d + 1)) ** 2
