"""A sparse matrix, whose centring stays implicit so that its zeros stay zeros."""

from typing import Any

import numpy as np
from scipy import sparse

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Indices


class Sparse(Matrix):
    """The matrix ``entries - centers``, with the centres taken off every row."""

    def __init__(self, entries: Any, centers: Floats) -> None:
        self.entries, self.centers = sparse.csr_array(entries), centers
        self.n_rows, self.n_columns = entries.shape
        self._transposed = self.entries.T.tocsr()

    @classmethod
    def standardized(cls, array: Any, kept: Indices, centers: Floats, scales: Floats) -> "Sparse":
        """Return ``(array[:, kept] - centers) * scales``."""
        entries = sparse.csr_array(array)[:, kept]
        entries.data = entries.data * scales[entries.indices]
        return cls(entries, centers * scales)

    @classmethod
    def with_ones(cls, array: Any) -> "Sparse":
        """Return the array and a last column of ones."""
        ones = sparse.csr_array(np.ones((array.shape[0], 1)))
        return cls(sparse.hstack([array, ones], format="csr"), np.zeros(array.shape[1] + 1))

    def product(self, x: Floats) -> Floats:
        return (self.entries @ x.T - x @ self.centers).T

    def transposed_product(self, vector: Floats) -> Floats:
        return (self._transposed @ vector.T).T - vector.sum(axis=-1)[..., None] * self.centers

    def by_column(self) -> Floats:
        return self._transposed.toarray() - self.centers[:, None]

    def gram(self, weights: Floats, *, signed: bool = False) -> Floats:
        weighted = self._transposed.copy()
        weighted.data *= weights[weighted.indices]
        gram = (weighted @ self.entries).toarray()
        if self.centers.any():
            sums = self._transposed @ weights - weights.sum() * self.centers / 2
            gram -= np.outer(sums, self.centers) + np.outer(self.centers, sums)
        return gram
