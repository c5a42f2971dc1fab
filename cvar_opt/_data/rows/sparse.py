"""SciPy's sparse matrices, which stay sparse. Long vectors are NumPy arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from cvar_opt._data.inputs.checks import as_numbers, check_real
from cvar_opt._data.rows.backend import EVERY_ROW, Array, Focus
from cvar_opt._data.rows.host import HostBackend
from cvar_opt._data.rows.sums import sparse_sum
from cvar_opt._data.types import Floats, Indices

_STORED_ENTRIES = 2**18  # that are copied at once


class SparseBackend(HostBackend):
    """Matrices are held by row, in float64. `take` keeps them sparse."""

    def __reduce__(self) -> str:
        return "SPARSE"

    def adopt(self, values: Any, name: str) -> Array:
        if not sparse.issparse(values) or values.ndim != 2:
            return as_numbers(values, name)
        check_real(values.dtype, name)
        matrix = sparse.csr_array(values)
        if not matrix.has_canonical_format:  # SciPy would sort the caller's entries in place
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix.astype(np.float64, copy=False)

    def product(self, matrix: Array, x: Floats) -> Floats:
        return matrix @ x

    def transposed_product(self, matrix: Array, vector: Floats, rows: Focus = EVERY_ROW) -> Floats:
        return sparse_sum(vector, matrix if isinstance(rows, slice) else matrix[rows])

    def absolute_product(self, matrix: Array, weights: Floats, rows: Focus = EVERY_ROW) -> Floats:
        if isinstance(rows, slice):
            weights = weights[rows := weights.nonzero()[0]]
        if len(rows) > 1 and len(rows) * matrix.nnz > _STORED_ENTRIES * matrix.shape[0]:
            halves = zip(np.array_split(weights, 2), np.array_split(rows, 2), strict=True)
            return np.add(*(self.absolute_product(matrix, *half) for half in halves))
        block = matrix[rows]
        products, width = np.repeat(weights, np.diff(block.indptr)) * block.data, matrix.shape[1]
        sums = (np.bincount(block.indices, each, width) for each in (np.abs(products), products))
        return np.array(list(sums), dtype=np.float64)

    def scaled_columns(self, matrix: Array, factors: Floats) -> Array:
        entries = matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr
        return sparse.csr_array(entries, matrix.shape)

    def take(self, array: Array, rows: Indices) -> Any:
        return array[rows] if sparse.issparse(array) else super().take(array, rows)

    def columns(self, matrix: Array) -> Iterator[Array]:
        by_column = matrix.tocsc()
        return (by_column[:, [column]].toarray().ravel() for column in range(matrix.shape[1]))

    def blanked(self, array: Array, kept: Array) -> Array:
        if not sparse.issparse(array):
            return super().blanked(array, kept)
        data = np.where(np.repeat(kept, np.diff(array.indptr)), array.data, 0.0)
        return sparse.csr_array((data, array.indices, array.indptr), array.shape)


SPARSE = SparseBackend()
