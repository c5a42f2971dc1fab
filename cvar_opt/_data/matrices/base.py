"""What an inner solver asks of a matrix."""

from abc import ABC, abstractmethod

import numpy as np

from cvar_opt._data.types import Floats


class Matrix(ABC):
    """A matrix M of n rows and d columns, in host memory.

    Vectors run along the last axis, so that a stack of them takes one call.
    """

    n_rows: int
    n_columns: int

    @abstractmethod
    def product(self, x: Floats) -> Floats:
        """Return ``M @ x``, from shape (..., d) to (..., n)."""

    @abstractmethod
    def transposed_product(self, vector: Floats) -> Floats:
        """Return ``vector @ M``, from shape (..., n) to (..., d)."""

    @abstractmethod
    def gram(self, weights: Floats, *, signed: bool = False) -> Floats:
        """Return ``M.T @ diag(weights) @ M``. Only `signed` weights may be negative."""

    @abstractmethod
    def by_column(self) -> Floats:
        """Return ``M.T`` as a dense array."""

    def block_gram(self, weights: Floats) -> Floats:
        """Return the sum over rows i of ``kron(weights[:, :, i], outer(M[i], M[i]))``.

        Each row's block of `weights` is positive semidefinite.
        """
        n_blocks, width = len(weights), self.n_columns
        if n_blocks == 1:
            return self.gram(weights[0, 0])
        gram = np.empty((n_blocks, width, n_blocks, width))
        for first in range(n_blocks):
            gram[first, :, first] = self.gram(weights[first, first])
            for second in range(first):
                block = self.gram(weights[first, second], signed=True)
                gram[first, :, second] = gram[second, :, first] = block
        return gram.reshape(n_blocks * width, -1)
