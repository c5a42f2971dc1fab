"""NumPy arrays, in memory or memory-mapped, of any real dtype."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.rows.backend import EVERY_ROW, Array, Backend, Focus
from cvar_opt._data.rows.sums import dense_sum, sum_in_pairs
from cvar_opt._data.types import Floats, Indices

_CACHED_ENTRIES = 2**16  # a converted block is still in the cache when BLAS reads it
_DIRECT_ENTRIES = 2**24  # long enough for BLAS's threads, short enough for Ctrl-C
_SUMMED_ENTRIES = 2**20  # the sums of a block's runs stay in the cache
_SWEPT_ROWS = 2**17  # a block of a long vector stays in the cache, and hides the cost of a call
_FLOAT64 = np.dtype(np.float64)
_SHORT = 16  # numbers, which Python adds as accurately as NumPy, and sooner than that can begin
_LEAST_BLOCK = 16  # rows, however wide they are
_SCATTERED = 0.25  # of the rows: measured, taking fewer beats reading them all


class HostBackend(Backend):
    """Passes in blocks, so that the matrix is never converted or copied whole."""

    on_host = maps_blocks = True

    @property
    def xp(self) -> Any:
        return np

    def __reduce__(self) -> str:
        return "HOST"  # there is one, also after unpickling

    def adopt(self, values: Any, name: str) -> Array:
        return as_numbers(values, name)

    def sweep(
        self,
        kernel: Callable[..., Any],
        combine: Callable[..., Any],
        arrays: tuple[Any, ...],
        *shared: Any,
    ) -> Any:
        if len(arrays[0]) <= _SWEPT_ROWS:
            return combine([kernel(self, 0, *arrays, *shared)], *shared)
        parts = []
        for start in range(0, len(arrays[0]), _SWEPT_ROWS):
            rows = slice(start, start + _SWEPT_ROWS)
            blocks = (each[rows] if getattr(each, "ndim", 0) else each for each in arrays)
            parts.append(kernel(self, start, *blocks, *shared))
        return combine(parts, *shared)

    def product(self, matrix: Array, x: Floats) -> Floats:
        if matrix.size <= _CACHED_ENTRIES and matrix.dtype == _FLOAT64:
            return matrix.dot(x)
        result = np.empty(len(matrix))
        for rows, block in _blocks(matrix, _DIRECT_ENTRIES):
            np.matmul(block, x, out=result[rows])
        return result

    def transposed_product(self, matrix: Array, vector: Floats, rows: Focus = EVERY_ROW) -> Floats:
        if isinstance(rows, slice):
            if matrix.size <= _CACHED_ENTRIES and matrix.dtype == _FLOAT64:
                return dense_sum(vector, matrix)
            used = vector != 0
            if matrix.flags.c_contiguous and np.count_nonzero(used) < _SCATTERED * len(vector):
                rows, vector = used.nonzero()[0], vector[used]
        elif len(rows) * matrix.shape[1] <= _CACHED_ENTRIES:
            return dense_sum(vector, self.take(matrix, rows))
        elif len(rows) >= _SCATTERED * len(matrix):
            vector, rows = self.assign(np.zeros(len(matrix)), rows, vector), EVERY_ROW
        if isinstance(rows, slice):
            blocks = _blocks(matrix, _SUMMED_ENTRIES)
        else:
            parts = _slices(len(rows), matrix.shape[1], _CACHED_ENTRIES)
            blocks = ((part, self.take(matrix, rows[part])) for part in parts)
        sums = (dense_sum(vector[part], block) for part, block in blocks)
        return sum_in_pairs(sums) if len(vector) else np.zeros(matrix.shape[1])

    def absolute_product(self, matrix: Array, weights: Floats, rows: Focus = EVERY_ROW) -> Floats:
        if isinstance(rows, slice):
            weights = weights[rows := weights.nonzero()[0]]
        if len(rows) * matrix.shape[1] > _CACHED_ENTRIES and len(rows) > _LEAST_BLOCK:
            parts = _slices(len(rows), matrix.shape[1], _CACHED_ENTRIES)
            return sum_in_pairs(
                self.absolute_product(matrix, weights[at], rows[at]) for at in parts
            )
        block = self.take(matrix, rows)
        return np.array((weights.dot(np.abs(block)), weights.dot(block)))

    def focus(self, mask: Array) -> Focus:
        return mask.nonzero()[0]

    def take(self, array: Array, rows: Indices) -> Floats:
        # np.take is the faster, but first copies an array that is unaligned or in another order.
        flags = array.flags
        taken = array.take(rows, 0) if flags.c_contiguous and flags.aligned else array[rows]
        return taken if taken.dtype == _FLOAT64 else taken.astype(np.float64)

    def select(self, mask: Array) -> Indices:
        return mask.nonzero()[0]

    def assign(self, vector: Floats, rows: Indices, values: Floats) -> Floats:
        result = vector.copy()
        result[rows] = values
        return result

    def full(self, n_rows: int, value: float) -> Floats:
        return np.full(n_rows, value)

    def floats(self, array: Array) -> Floats:
        return array.astype(np.float64)

    def marked(self, n_rows: int, rows: Indices) -> Array:
        mask = np.zeros(n_rows, dtype=bool)
        mask[rows] = True
        return mask

    def positive_part(self, vector: Floats) -> Floats:
        return np.maximum(vector, 0.0, out=vector)

    def total(self, vector: Floats) -> float:
        return sum(vector.tolist(), 0.0) if len(vector) <= _SHORT else float(np.add.reduce(vector))

    def least(self, vector: Floats, mask: Array) -> float:
        marked = vector[mask]
        return float(marked[marked.argmin()]) if len(marked) else np.inf

    def mass(self, weights: Array | float, mask: Array) -> float:
        if isinstance(weights, float):
            return weights * int(np.count_nonzero(mask))
        return self.total(weights[mask])


HOST = HostBackend()


def stacked(*blocks: Any) -> Any:
    """Return blocks of rows on the host as one array: sparse if any of them is."""
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def _slices(n_rows: int, n_columns: int, entries: int) -> Iterator[slice]:
    step = max(entries // max(n_columns, 1), _LEAST_BLOCK)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _blocks(matrix: Array, direct_entries: int) -> Iterator[tuple[slice, Floats]]:
    direct = matrix.dtype == _FLOAT64 and 8 in matrix.strides and min(matrix.strides) > 0
    direct = direct and matrix.flags.aligned
    entries = direct_entries if direct else _CACHED_ENTRIES
    for rows in _slices(matrix.shape[0], matrix.shape[1], entries):
        yield rows, matrix[rows] if direct else matrix[rows].astype(np.float64)
