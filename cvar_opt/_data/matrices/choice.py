"""Choose the storage that suits an array."""

from typing import Any

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.matrices.dense import Dense
from cvar_opt._data.matrices.grouped import Grouped
from cvar_opt._data.types import Floats, Indices

# A sparse Gram matrix takes share**2 of the products, each about 100 times slower than in BLAS.
_SPARSE_SHARE = 0.1


def standardized(array: Any, kept: Indices, centers: Floats, scales: Floats) -> Matrix:
    """Return ``(array[:, kept] - centers) * scales``, stored as suits a dense or sparse array."""
    if isinstance(array, np.ndarray):
        return Dense.standardized(array, kept, centers, scales)
    if is_crowded(array):
        return Dense.standardized(array[:, kept].toarray(), np.arange(len(kept)), centers, scales)
    from cvar_opt._data.matrices.sparse import (
        Sparse,  # whoever has no sparse input never imports it
    )

    return Sparse.standardized(array, kept, centers, scales)


def with_ones(array: Any) -> Matrix:
    """Return a dense or sparse array and a last column of ones, stored as suits its entries."""
    if isinstance(array, np.ndarray):
        return Grouped.with_ones(array) or Dense.with_ones(array)
    if is_crowded(array):
        return with_ones(array.toarray())
    from cvar_opt._data.matrices.sparse import Sparse

    return Sparse.with_ones(array)


def is_crowded(array: Any) -> bool:
    """Tell whether a sparse array has so many entries that a dense one is faster."""
    return bool(array.nnz > _SPARSE_SHARE * array.shape[0] * array.shape[1])
