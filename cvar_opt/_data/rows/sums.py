"""Weighted sums of many rows, with an error that does not grow with their number.

The judge allows a gradient a few roundings. BLAS and SciPy add rows one after another, and on
repeated rows or under a large offset those roundings all lean one way, to hundreds.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats

_RUN = 32  # rows that BLAS adds by itself: it takes them four at a time, so with eight roundings
_STORED_ENTRIES = 2**18  # of a sparse matrix, that are copied at once


def sum_in_pairs(parts: Iterable[Any]) -> Any:
    """Add up one or more arrays as the leaves of a binary tree, keeping one for each level."""
    waiting: list[Any] = []
    for count, part in enumerate(parts, 1):
        waiting.append(part)
        while count % 2 == 0:
            count, last = count // 2, waiting.pop()
            waiting[-1] = waiting[-1] + last
    return sum(waiting[-2::-1], waiting[-1])


def dense_sum(weights: Floats, matrix: Floats) -> Floats:
    """Return ``weights @ matrix``, for a vector of weights or a table of them."""
    n_runs, width = len(matrix) // _RUN, matrix.shape[1]
    if n_runs < 2:
        return weights.dot(matrix)
    end = n_runs * _RUN
    by_run = weights[..., :end].reshape(-1, n_runs, _RUN).swapaxes(0, 1)
    runs = (by_run @ matrix[:end].reshape(n_runs, _RUN, width)).transpose(1, 2, 0)
    total = np.ascontiguousarray(runs).sum(axis=-1)  # NumPy adds a contiguous axis in pairs
    return total.reshape(*weights.shape[:-1], width) + weights[..., end:] @ matrix[end:]


def device_sum(xp: Any, weights: Any, matrix: Any) -> Any:
    """Return the same on a device, for a vector. Its library promises no order of summation."""
    n_runs, width = matrix.shape[0] // _RUN, matrix.shape[1]
    if n_runs < 2:
        return xp.matmul(weights, matrix)
    end = n_runs * _RUN
    by_run = xp.reshape(weights[:end], (n_runs, 1, _RUN))
    runs = xp.matmul(by_run, xp.reshape(matrix[:end, :], (n_runs, _RUN, width)))[:, 0, :]
    while half := runs.shape[0] // 2:
        pairs = runs[:half, :] + runs[half : 2 * half, :]
        runs = xp.concat([pairs, runs[-1:, :]]) if runs.shape[0] % 2 else pairs
    rest = xp.matmul(weights[end:], matrix[end:, :]) if end < matrix.shape[0] else 0.0
    return runs[0, :] + rest


def sparse_sum(weights: Floats, matrix: Any) -> Floats:
    """Return the same for a CSR array."""
    n_rows, width = matrix.shape
    step = max(_STORED_ENTRIES, width) * n_rows // max(matrix.nnz, 1) + 1

    def of_block(start: int) -> Floats:
        block = (matrix if step >= n_rows else matrix[start : start + step]).tocsc()
        products = weights[..., start : start + step].take(block.indices, axis=-1) * block.data
        part, filled = np.zeros((*weights.shape[:-1], width)), np.diff(block.indptr) > 0
        part[..., filled] = np.add.reduceat(products, block.indptr[:-1][filled], axis=-1)
        return part

    return sum_in_pairs(map(of_block, range(0, max(n_rows, 1), step)))
