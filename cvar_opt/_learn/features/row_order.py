"""Put the examples in an order that depends on their content alone.

Whatever is then drawn at random, or dealt into folds, does not depend on how the rows arrived.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cvar_opt._data.types import Floats, Indices


def merge_rows(X: Any, costs: Floats, weights: Floats | None) -> tuple[Indices, Floats]:
    """Return the distinct examples of positive weight, sorted by content, and their total weights.

    The result is the same whether a row was repeated or weighted.
    """
    n = len(costs)
    ranks = np.zeros(n, dtype=np.intp)
    for column in _columns(X, costs):
        keys = ranks * n + ranks_of(column)
        distinct, first, ranks = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) == n:
            break
    totals = np.bincount(ranks, weights).astype(np.float64)
    return first[totals > 0], totals[totals > 0]


def content_order(X: Any, labels: NDArray[Any], weights: Floats, groups: Indices | None) -> Indices:
    """Return the rows of positive weight, sorted by label and then by all else that they hold."""
    counted = np.flatnonzero(weights)
    keys = [*([] if groups is None else [groups]), weights, *row_keys(X), labels]
    keys = [key[counted] for key in keys]
    return counted[np.lexsort([ranks_of(key) if key.dtype == object else key for key in keys])]


def numeric_order(X: Any, codes: Indices) -> Indices:
    """Sort a table of numbers by value, then by class. Text and sparse rows stay as they came."""
    try:
        table = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError):
        return np.arange(len(codes))
    return np.lexsort((codes, *table.reshape(len(codes), -1).T))


def row_keys(X: Any) -> list[NDArray[Any]]:
    """Return keys that sort the rows of X by their content, whatever a classifier takes as X."""
    if sparse.issparse(X):
        return [X @ np.random.default_rng(0).random(X.shape[1])]
    table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    try:
        return list(table.astype(float).reshape(len(table), -1).T)
    except (TypeError, ValueError):
        return [np.array([repr(row) for row in table.tolist()], dtype=object)]


def ranks_of(values: NDArray[Any]) -> Indices:
    """Return the place of each value among the sorted distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def _columns(X: Any, costs: Floats) -> Iterator[NDArray[Any]]:
    if sparse.issparse(X):
        table = X.tocsc()
        yield from (table[:, [j]].toarray().ravel() for j in range(table.shape[1]))
    else:
        for column in np.asarray(X).reshape(len(costs), -1).T:
            # Mixed types and missing values cannot be sorted as they are.
            yield column.astype(str) if column.dtype == object else column
    yield from costs.T
