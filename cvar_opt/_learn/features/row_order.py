"""Put the examples in an order that depends on their content alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cvar_opt._data.types import Floats, Indices


def merge_rows(X: Any, costs: Floats, weights: Floats | None) -> tuple[Indices, Floats]:
    """Return the distinct examples of positive weight, sorted by content, and their total weights.

    Whatever is then drawn at random does not depend on the order of the rows, nor on whether a
    row was repeated or weighted.
    """
    n = len(costs)
    ranks = np.zeros(n, dtype=np.intp)
    for column in _columns(X, costs):
        codes = np.unique(column, return_inverse=True)[1]
        distinct, first, ranks = np.unique(
            ranks * n + codes, return_index=True, return_inverse=True
        )
        if len(distinct) == n:
            break
    totals = np.bincount(ranks, weights).astype(np.float64)
    return first[totals > 0], totals[totals > 0]


def _columns(X: Any, costs: Floats) -> Iterator[NDArray[Any]]:
    if sparse.issparse(X):
        table = X.tocsc()
        yield from (table[:, [j]].toarray().ravel() for j in range(table.shape[1]))
    else:
        for column in np.asarray(X).reshape(len(costs), -1).T:
            # Mixed types and missing values cannot be sorted as they are.
            yield column.astype(str) if column.dtype == object else column
    yield from costs.T
