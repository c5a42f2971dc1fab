"""A tall matrix whose categorical columns are stored once for each combination that occurs.

One-hot columns take few combinations, however many rows there are. So a product with them is a
look-up, and their Gram matrix is a sum over the combinations.
"""

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.matrices.dense import Dense
from cvar_opt._data.types import Floats, Indices, Mask

_LEAST_ENTRIES = 2**17  # a smaller matrix stays in the cache, where BLAS is as fast as a look-up
_PROBES, _FEW_VALUES = 64, 4  # a column counts as categorical if so many rows show so few values
# Measured: a look-up costs about as much as 8 dense columns, and each other column adds one to the
# Gram matrix. So the categorical columns must be many, the majority, and often repeated.
_LEAST_COLUMNS, _LEAST_SHARE, _ROWS_FOR_GROUP = 8, 0.6, 4
_STRETCH = 1024  # rows that are compared at a time, in the cache


class Grouped(Matrix):
    """Row i holds ``patterns[groups[i]]`` in the `shared` columns, and ``own[i]`` in the others."""

    def __init__(self, patterns: Dense, groups: Indices, own: Dense, shared: Mask) -> None:
        self.patterns, self.groups, self.own = patterns, groups, own
        self.n_rows, self.n_columns = len(groups), len(shared)
        self._shared, self._own = np.flatnonzero(shared), np.flatnonzero(~shared)
        # NumPy sorts the narrowest integers by radix.
        self._order = np.argsort(groups.astype(np.min_scalar_type(patterns.n_rows)), kind="stable")
        self._starts = np.searchsorted(groups[self._order], np.arange(patterns.n_rows))

    @classmethod
    def with_ones(cls, array: Floats) -> "Grouped | None":
        """Return the array and a last column of ones, or None if grouping would not pay."""
        n_rows, n_columns = array.shape
        if array.size < _LEAST_ENTRIES or n_rows < _ROWS_FOR_GROUP * _PROBES:
            return None
        probe = np.sort(array[:: n_rows // _PROBES], axis=0)
        categorical = np.count_nonzero(np.diff(probe, axis=0), axis=0) < _FEW_VALUES
        least = max(_LEAST_COLUMNS, _LEAST_SHARE * n_columns)
        if np.count_nonzero(categorical) < least:
            return None
        # Rows that agree in those columns have the same random combination of them.
        factors = categorical * np.random.default_rng(0).uniform(1, 2, n_columns)
        keys, groups = np.unique(array @ factors, return_inverse=True)
        if _ROWS_FOR_GROUP * len(keys) > n_rows:
            return None
        examples = np.empty(len(keys), dtype=np.intp)
        examples[groups] = np.arange(n_rows)
        patterns = array[examples]
        shared = _agreeing(array, patterns, groups)  # rounding can give unlike rows one key
        if np.count_nonzero(shared) < least:
            return None
        own = Dense(np.ascontiguousarray(array.T[~shared]))
        return cls(Dense.with_ones(patterns[:, shared]), groups, own, np.append(shared, True))

    def product(self, x: Floats) -> Floats:
        result = self.own.product(x[..., self._own])
        result += self.patterns.product(x[..., self._shared]).take(self.groups, axis=-1)
        return result

    def transposed_product(self, vector: Floats) -> Floats:
        result = np.empty((*vector.shape[:-1], self.n_columns))
        # For so few columns, dot products are faster than a matrix product.
        result[..., self._own] = np.vecdot(vector[..., None, :], self.own.columns)
        result[..., self._shared] = self.patterns.transposed_product(self._totals(vector))
        return result

    def by_column(self) -> Floats:
        return self.product(np.eye(self.n_columns))

    def gram(self, weights: Floats, *, signed: bool = False) -> Floats:
        gram, own, shared = np.empty((self.n_columns, self.n_columns)), self._own, self._shared
        gram[own] = self.transposed_product(self.own.columns * weights)
        gram[:, own] = gram[own].T
        gram[shared[:, None], shared] = self.patterns.gram(self._totals(weights), signed=signed)
        return gram

    def _totals(self, vectors: Floats) -> Floats:
        """Sum vectors over the rows of each group."""
        return np.add.reduceat(vectors.take(self._order, axis=-1), self._starts, axis=-1)


def _agreeing(array: Floats, patterns: Floats, groups: Indices) -> Mask:
    """Mark the columns in which every row is the same as its group's pattern."""
    same = np.ones((_STRETCH, array.shape[1]), dtype=bool)
    for start in range(0, len(array), _STRETCH):
        rows = slice(start, start + _STRETCH)
        same[: len(array) - start] &= array[rows] == patterns.take(groups[rows], axis=0)
    return np.logical_and.reduce(same, axis=0)
