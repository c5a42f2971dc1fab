"""A change to a smaller orthonormal basis of a loss's features."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._checks import Floats


@dataclass(frozen=True, eq=False)
class Rotation:
    """`basis` has shape (features, directions). Each score's intercept, which comes last, stays."""

    basis: Floats
    n_scores: int

    def reduce(self, vector: Floats) -> Floats:
        """Return a point or a gradient in the new basis."""
        table = vector.reshape(self.n_scores, -1)
        return np.column_stack([table[:, :-1] @ self.basis, table[:, -1]]).ravel()

    def lift(self, vector: Floats) -> Floats:
        """Undo `reduce`."""
        table = vector.reshape(self.n_scores, -1)
        return np.column_stack([table[:, :-1] @ self.basis.T, table[:, -1]]).ravel()

    def shorten(self, values: Floats) -> Floats:
        """Return, for the new variables, values that are the same for all coefficients."""
        return values.reshape(self.n_scores, -1)[:, -self.basis.shape[1] - 1 :].ravel()
