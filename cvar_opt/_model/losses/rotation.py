"""A change to a smaller orthonormal basis of a loss's features."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrsv

from cvar_opt._data.types import Floats


@dataclass(frozen=True, eq=False)
class Rotation:
    """The first columns of ``I - V.T @ inv(U) @ V``. Each score's intercept, which is last, stays.

    That is a product of Householder reflections, with their normals in the rows of V and with U
    upper triangular. Multiplying it out would cost as much again as the QR factorisation.
    """

    normals: Floats  # V, of shape (directions, features)
    triangle: Floats  # U, in its upper half
    n_scores: int

    @classmethod
    def spanning(cls, vectors: Floats, n_scores: int) -> tuple["Rotation", Floats]:
        """Return a basis that spans these rows, which are few, and their coordinates in it."""
        packed, factors = np.linalg.qr(vectors.T, mode="raw")
        normals, acts = np.triu(packed, 1), factors != 0
        np.fill_diagonal(normals, acts)  # a reflection that LAPACK skips has no normal
        triangle = normals @ normals.T
        np.fill_diagonal(triangle, 1 / np.where(acts, factors, 1))
        return cls(normals, triangle.T, n_scores), np.tril(packed[:, : len(packed)])

    def reduce(self, vector: Floats) -> Floats:
        """Return a point or a gradient in the new basis."""
        table = vector.reshape(self.n_scores, -1)
        reflected = self._reflected(table[:, :-1], transposed=True)
        return np.column_stack([reflected[:, : len(self.normals)], table[:, -1]]).ravel()

    def lift(self, vector: Floats) -> Floats:
        """Undo `reduce`."""
        table = vector.reshape(self.n_scores, -1)
        padded = np.zeros((self.n_scores, self.normals.shape[1]))
        padded[:, : len(self.normals)] = table[:, :-1]
        return np.column_stack([self._reflected(padded, transposed=False), table[:, -1]]).ravel()

    def shorten(self, values: Floats) -> Floats:
        """Return, for the new variables, values that are the same for all coefficients."""
        return values.reshape(self.n_scores, -1)[:, -len(self.normals) - 1 :].ravel()

    def _reflected(self, rows: Floats, *, transposed: bool) -> Floats:
        amounts = [dtrsv(self.triangle, self.normals @ row, trans=transposed) for row in rows]
        return rows - np.array(amounts) @ self.normals
