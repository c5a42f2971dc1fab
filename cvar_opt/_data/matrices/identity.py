"""The identity matrix, for terms that act on each variable alone."""

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats


class Identity(Matrix):
    """A row for each column."""

    def __init__(self, size: int) -> None:
        self.n_rows = self.n_columns = size

    def product(self, x: Floats) -> Floats:
        return x

    def transposed_product(self, vector: Floats) -> Floats:
        return vector

    def by_column(self) -> Floats:
        return np.eye(self.n_rows)

    def gram(self, weights: Floats, *, signed: bool = False) -> Floats:
        return np.diag(weights)
