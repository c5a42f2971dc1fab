"""NumPy arrays, in memory or memory-mapped, of any real dtype."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvar_opt._checks import Floats, Indices, as_numbers
from cvar_opt._rows.backend import EVERY_ROW, Array, Backend, Focus

_CACHED_ENTRIES = 2**16  # a converted block is still in the cache when BLAS reads it
_DIRECT_ENTRIES = 2**24  # long enough for BLAS's threads, short enough for Ctrl-C


class HostBackend(Backend):
    """Passes in blocks, so that the matrix is never converted or copied whole."""

    on_host = True

    @property
    def xp(self) -> Any:
        return np

    def __reduce__(self) -> str:
        return "HOST"  # there is one, also after unpickling

    def adopt(self, values: Any, name: str) -> Array:
        return as_numbers(values, name)

    def product(self, matrix: Array, x: Floats) -> Floats:
        result = np.empty(len(matrix))
        for rows, block in _blocks(matrix):
            np.matmul(block, x, out=result[rows])
        return result

    def transposed_product(self, matrix: Array, vector: Floats) -> Floats:
        result = np.zeros(matrix.shape[1])
        used = vector != 0
        if matrix.flags.c_contiguous and np.count_nonzero(used) < len(vector) / 4:
            # Tail weights are mostly zero, so read the tail's rows alone.
            tail = np.flatnonzero(used)
            for part in _slices(len(tail), matrix.shape[1], _CACHED_ENTRIES):
                result += vector[tail[part]] @ self.take(matrix, tail[part])
            return result
        for rows, block in _blocks(matrix):
            result += vector[rows] @ block
        return result

    def absolute_product(
        self, matrix: Array, weights: Floats, rows: Focus = EVERY_ROW, pivot: int | None = None
    ) -> Floats:
        used = np.flatnonzero(weights)
        rows, result = used if isinstance(rows, slice) else rows[used], np.zeros(matrix.shape[1])
        for part in _slices(len(rows), matrix.shape[1], _CACHED_ENTRIES):
            block = self.take(matrix, rows[part])
            if pivot is not None:
                block -= block[:, pivot, None].copy()
            result += weights[used[part]] @ np.abs(block, out=block)
        return result

    def focus(self, mask: Array) -> Focus:
        return np.flatnonzero(mask)

    def take(self, array: Array, rows: Indices) -> Floats:
        # np.take is the faster, but first copies an array that is in any other order.
        taken = array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
        return taken.astype(np.float64, copy=False)

    def select(self, mask: Array) -> Indices:
        return np.flatnonzero(mask)

    def assign(self, vector: Floats, rows: Indices, values: Floats) -> Floats:
        result = vector.copy()
        result[rows] = values
        return result

    def full(self, n_rows: int, value: float) -> Floats:
        return np.full(n_rows, value)

    def total(self, vector: Floats) -> float:
        return float(np.add.reduce(vector))

    def mass(self, weights: Array | float, mask: Array) -> float:
        if isinstance(weights, float):
            return weights * int(np.count_nonzero(mask))
        return self.total(weights[mask])


HOST = HostBackend()


def _slices(n_rows: int, n_columns: int, entries: int) -> Iterator[slice]:
    step = max(entries // max(n_columns, 1), 16)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _blocks(matrix: Array) -> Iterator[tuple[slice, Floats]]:
    direct = matrix.dtype == np.float64 and 8 in matrix.strides and min(matrix.strides) > 0
    entries = _DIRECT_ENTRIES if direct else _CACHED_ENTRIES
    for rows in _slices(matrix.shape[0], matrix.shape[1], entries):
        yield rows, matrix[rows] if direct else matrix[rows].astype(np.float64)
