"""A dense matrix."""

from functools import lru_cache

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.clock import check_clock
from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.matrices.stepwise import symmetric_product
from cvar_opt._data.types import Floats, Indices

_CACHED_ENTRIES = 2**15  # a weighted stretch of rows is still in the cache when BLAS reads it
_LEAST_STRETCH = 1024  # rows: with fewer, adding up their products costs more than it saves
_MOST_PRODUCTS = 2**22  # 32 MB. Beyond the last cache, reading them is as slow as making them


class Dense(Matrix):
    """Stored by column, so that weighing the rows runs along memory."""

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.n_columns, self.n_rows = columns.shape

    @classmethod
    def with_ones(cls, array: Floats) -> "Dense":
        """Return the array and a last column of ones."""
        columns = np.empty((array.shape[1] + 1, len(array)))
        columns[:-1], columns[-1] = array.T, 1
        return cls(columns)

    @classmethod
    def standardized(cls, array: Floats, kept: Indices, centers: Floats, scales: Floats) -> "Dense":
        """Return ``(array[:, kept] - centers) * scales``."""
        columns, step = np.empty((len(kept), len(array))), _CACHED_ENTRIES // max(len(kept), 1) + 1
        index = slice(None) if np.array_equal(kept, np.arange(array.shape[1])) else kept
        for start in range(0, len(array), step):  # each block is turned while it is in the cache
            check_clock()
            block = array[start : start + step, index] - centers
            block *= scales
            columns[:, start : start + step] = block.T
        return cls(columns)

    def product(self, x: Floats) -> Floats:
        return x @ self.columns

    def transposed_product(self, vector: Floats) -> Floats:
        return vector @ self.columns.T

    def by_column(self) -> Floats:
        return self.columns

    def gram(self, weights: Floats, *, signed: bool = False) -> Floats:
        factors, stretch = weights if signed else np.sqrt(weights), self._stretch()
        gram = self._gram_of(slice(stretch), factors, signed)
        for start in range(stretch, self.n_rows, stretch):
            check_clock()
            gram += self._gram_of(slice(start, start + stretch), factors, signed)
        return gram

    def block_gram(self, weights: Floats) -> Floats:
        n_blocks, width = len(weights), self.n_columns
        if n_blocks == 1 or self.n_rows * width * (width + 1) // 2 > _MOST_PRODUCTS:
            return super().block_gram(weights)
        # All blocks weigh the same products of columns, so one matrix product gives them all.
        blocks, block_at = _triangle(n_blocks)
        sums = self._products @ weights[blocks].T
        gram = sums[_triangle(width)[1][:, None], block_at[:, None, :, None]]
        return gram.reshape(n_blocks * width, -1)

    @cached_property
    def _weighted(self) -> Floats:
        return np.empty((self.n_columns, min(self.n_rows, self._stretch())))

    @cached_property
    def _products(self) -> Floats:
        """Each column times itself and each earlier one, in the order of `_triangle`."""
        products = np.empty((self.n_columns * (self.n_columns + 1) // 2, self.n_rows))
        for last, column in enumerate(self.columns):
            start = last * (last + 1) // 2
            np.multiply(self.columns[: last + 1], column, out=products[start : start + last + 1])
        return products

    def _gram_of(self, rows: slice, factors: Floats, signed: bool) -> Floats:
        part = self.columns[:, rows]
        weighted = np.multiply(part, factors[rows], out=self._weighted[:, : part.shape[1]])
        # A product of a matrix with its own transpose takes half the work.
        return symmetric_product(weighted, part if signed else weighted)

    def _stretch(self) -> int:
        return max(_CACHED_ENTRIES // max(self.n_columns, 1), _LEAST_STRETCH, 4 * self.n_columns)


@lru_cache(maxsize=4)
def _triangle(size: int) -> tuple[tuple[Indices, Indices], Indices]:
    """Return the entries of a lower triangle, and where each entry of the square is among them."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return (rows, columns), places
