"""The small matrices that an inner solver works on. A new kind of storage is one new file."""

from typing import Any

import numpy as np

from cvar_opt._checks import Floats, Indices
from cvar_opt._matrices.base import Matrix
from cvar_opt._matrices.dense import Dense
from cvar_opt._matrices.identity import Identity

__all__ = ["Dense", "Identity", "Matrix", "standardized"]

# A sparse Gram matrix takes share**2 of the products, each about 100 times slower than in BLAS.
_SPARSE_SHARE = 0.1


def standardized(array: Any, kept: Indices, centers: Floats, scales: Floats) -> Matrix:
    """Return ``(array[:, kept] - centers) * scales``, stored as suits a dense or sparse array."""
    if isinstance(array, np.ndarray):
        return Dense.standardized(array, kept, centers, scales)
    if array.nnz > _SPARSE_SHARE * array.shape[0] * array.shape[1]:
        return Dense.standardized(array[:, kept].toarray(), np.arange(len(kept)), centers, scales)
    from cvar_opt._matrices.sparse import Sparse  # whoever has no sparse input never imports it

    return Sparse.standardized(array, kept, centers, scales)
