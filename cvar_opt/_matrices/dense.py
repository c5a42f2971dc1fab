"""A dense matrix."""

import numpy as np

from cvar_opt._checks import Floats, Indices
from cvar_opt._matrices.base import Matrix

_CACHED_ENTRIES = 2**15  # a weighted stretch of rows is still in the cache when BLAS reads it
_LEAST_STRETCH = (
    1024  # rows: with fewer, adding up the stretches' products costs more than it saves
)


class Dense(Matrix):
    """Stored by column, so that weighing the rows runs along memory."""

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.n_columns, self.n_rows = columns.shape
        self._weighted = np.empty((self.n_columns, min(self.n_rows, self._stretch())))

    @classmethod
    def standardized(cls, array: Floats, kept: Indices, centers: Floats, scales: Floats) -> "Dense":
        """Return ``(array[:, kept] - centers) * scales``."""
        whole = np.array_equal(kept, np.arange(array.shape[1]))
        chosen = array if whole else array.take(kept, axis=1)
        columns = np.subtract(chosen.T, centers[:, None], order="C")
        columns *= scales[:, None]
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
            gram += self._gram_of(slice(start, start + stretch), factors, signed)
        return gram

    def _gram_of(self, rows: slice, factors: Floats, signed: bool) -> Floats:
        part = self.columns[:, rows]
        weighted = np.multiply(part, factors[rows], out=self._weighted[:, : part.shape[1]])
        # A product of a matrix with its own transpose takes half the work.
        return weighted @ (part if signed else weighted).T

    def _stretch(self) -> int:
        return max(_CACHED_ENTRIES // max(self.n_columns, 1), _LEAST_STRETCH, 4 * self.n_columns)
