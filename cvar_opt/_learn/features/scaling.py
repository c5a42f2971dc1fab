"""Centre and scale the columns of X, dense or sparse, by one rule."""

from typing import Any

import numpy as np
from scipy import sparse

from cvar_opt._data.types import Floats

# A column that varies by less than this share of its size varies only by rounding.
_ROUNDING = 1e-14
_SAFE_SPREADS = 1e-140, 1e140  # outside these, squares leave the range of a float
_PROBES = 200  # rows in which nearly every column that has a third value shows it
_STRETCH = 2**15  # entries that are scaled at a time, in the cache


def scale_dense(
    X: Floats, weights: Floats | None, standardize: bool
) -> tuple[Floats, Floats, Floats]:
    """Return ``(X - center) * factor`` as a new array, with the center and the factor."""
    values, center = centred(X, weights)
    if not standardize:
        return values, center, np.ones(X.shape[1])
    # Dividing a rare indicator by its small deviation would all but free it from the ridge.
    # Any column of two values counts as one, or the rule would depend on that column's units.
    steps = two_value_steps(X if weights is None or weights.all() else X[weights > 0])
    factor = _factor(np.where(np.isnan(steps), column_deviations(values, weights), steps), center)
    values *= factor
    return values, center, factor


def scale_sparse(X: Any, weights: Floats | None, standardize: bool) -> tuple[Any, Floats, Floats]:
    """Scale a sparse matrix as `scale_dense` would, but leave mostly-zero columns uncentred.

    The intercept makes up for any centre. Centring only keeps a column from being nearly parallel
    to it, which one that is mostly zero never is.
    """
    columns = sparse.csc_array(X, copy=True)
    columns.sum_duplicates()
    columns.eliminate_zeros()
    filled = column_means(columns != 0, weights) > 0.5
    full, thin = np.flatnonzero(filled), np.flatnonzero(~filled)
    center, factor, scaled = np.zeros(X.shape[1]), np.ones(X.shape[1]), columns[:, thin]
    if len(thin) and standardize:
        factor[thin] = _factor(_thin_spreads(scaled, weights), center[thin])
        scaled.data *= np.repeat(factor[thin], np.diff(scaled.indptr))
    if len(full):
        values, center[full], factor[full] = scale_dense(
            columns[:, full].toarray(), weights, standardize
        )
        scaled = sparse.hstack([scaled, sparse.csc_array(values)], format="csc")
        scaled = scaled[:, np.argsort(np.append(thin, full))]
    return sparse.csr_array(scaled), center, factor


def centred(X: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return X less its column means as a new array that is stored by row, and the means."""
    center = column_means(X, weights)
    values = np.empty(X.shape)
    step = max(_STRETCH // max(X.shape[1], 1), _PROBES)
    for start in range(0, len(X), step):  # X may be stored by column
        stretch = values[start : start + step]
        stretch[:] = X[start : start + step]
        stretch -= center
    return values, center


def column_deviations(values: Floats, weights: Floats | None) -> Floats:
    """Return the standard deviation of each centred column, however large or small."""
    spread = np.sqrt(column_variances(values, weights))
    for column in np.flatnonzero((spread < _SAFE_SPREADS[0]) | (spread > _SAFE_SPREADS[1])):
        size = np.abs(values[:, column]).max() or 1.0
        spread[column] = size * np.sqrt(column_variances(values[:, [column]] / size, weights)[0])
    return spread


def two_value_steps(X: Floats) -> Floats:
    """Return the range of each column that takes at most two values, and NaN for the others."""
    steps, probe = np.full(X.shape[1], np.nan), X[:_PROBES]
    for column in np.flatnonzero(_is_either(probe, probe.min(axis=0), probe.max(axis=0))):
        entries = np.ascontiguousarray(X[:, column])
        if _is_either(entries, least := entries.min(), most := entries.max()):
            steps[column] = most - least
    return steps


def column_means(X: Any, weights: Floats | None) -> Floats:
    """Return the weighted mean of each column."""
    n = X.shape[0]
    return (np.full(n, 1 / n) if weights is None else weights / weights.sum()) @ X


def column_variances(values: Any, weights: Floats | None) -> Floats:
    """Return the variance of each column of scaled values, with no dense temporary."""
    if sparse.issparse(values):
        squares = column_means(values**2, weights) - column_means(values, weights) ** 2
        return np.maximum(squares, 0)
    if weights is None:
        return np.einsum("ij,ij->j", values, values) / len(values)
    return np.einsum("i,ij,ij->j", weights / weights.sum(), values, values)


def _thin_spreads(columns: Any, weights: Floats | None) -> Floats:
    """Return the deviation of each mostly-zero column, or its one other value's size."""
    if weights is not None and not weights.all():
        columns, weights = columns[np.flatnonzero(weights)], weights[weights > 0]
    owners = np.repeat(np.arange(columns.shape[1]), np.diff(columns.indptr))
    sizes = np.zeros(columns.shape[1])
    np.maximum.at(sizes, owners, np.abs(columns.data))
    # With entries of at most 1, no square is out of range.
    entries = columns.data / sizes[owners]
    relative = sparse.csc_array((entries, columns.indices, columns.indptr), columns.shape)
    differs = entries != entries[columns.indptr[owners]]
    has_third = np.bincount(owners[differs], minlength=len(sizes)) > 0
    return sizes * np.where(has_third, np.sqrt(column_variances(relative, weights)), 1)


def _factor(spread: Floats, center: Floats) -> Floats:
    varies = spread > _ROUNDING * np.abs(center)
    return np.divide(1, spread, out=np.zeros_like(spread), where=varies)


def _is_either(X: Floats, first: Any, second: Any) -> Any:
    return ((first == X) | (second == X)).all(axis=0)
