"""Several linear functions of x for each row, in the two ways that losses store them.

A learned rule's pieces share the row's features, and differ only in how they mix a few scores. The
pieces of a `MaxLoss` have a matrix each. Rows run along the last axis in both.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Index


@dataclass(frozen=True, eq=False)
class Scores:
    """Each row's M scores, each of which is `design` times its own coefficients.

    Of all the coefficients, those that are `moving` are ``steps * x``, and the others are 0.
    """

    design: Matrix
    n_scores: int
    moving: Index
    steps: Floats

    def product(self, x: Floats) -> Floats:
        """Return the scores, of shape (M, n)."""
        table = np.zeros(self.n_scores * self.design.n_columns)
        table[self.moving] = self.steps * x
        return self.design.product(table.reshape(self.n_scores, -1))

    def transposed_product(self, by_scores: Floats) -> Floats:
        """Turn gradients in the scores, of shape (..., M, n), into their sum in x."""
        flat = self.design.transposed_product(by_scores.reshape(-1, self.design.n_rows))
        width = self.n_scores * self.design.n_columns
        return flat.reshape(*by_scores.shape[:-2], width)[..., self.moving] * self.steps

    def gram(self, hessians: Floats) -> Floats:
        """Turn Hessians in the scores, of shape (M, M, n), into their sum in x."""
        gram = self.design.block_gram(hessians)[crossing(self.moving, self.moving)]
        gram *= self.steps
        gram *= self.steps[:, None]
        return gram


class Slopes(ABC):
    """The gradients ``a[r, i]`` of R linear functions of x, for each row i."""

    n_variables: int

    @abstractmethod
    def product(self, x: Floats) -> Floats:
        """Return each ``a @ x``, of shape (R, n)."""

    @abstractmethod
    def transposed_product(self, weights: Floats) -> Floats:
        """Return the sum of ``weights * a``, from shape (..., R, n) to (..., variables)."""

    @abstractmethod
    def gram(self, weights: Floats) -> Floats:
        """Return the sum of ``weights * outer(a, a)``, for weights that are not negative."""


class ScoreSlopes(Slopes):
    """Function r of row i is ``table[:, r, i]`` times that row's scores."""

    def __init__(self, scores: Scores, table: Floats) -> None:
        self.scores, self.table, self.n_variables = scores, table, len(scores.steps)

    def product(self, x: Floats) -> Floats:
        return np.einsum("mrn,mn->rn", self.table, self.scores.product(x))

    def transposed_product(self, weights: Floats) -> Floats:
        return self.scores.transposed_product(np.einsum("...rn,mrn->...mn", weights, self.table))

    def gram(self, weights: Floats) -> Floats:
        return self.scores.gram(np.einsum("arn,rn,brn->abn", self.table, weights, self.table))


class MatrixSlopes(Slopes):
    """Function r is ``x[places[r]] @ matrices[r]``. The matrices are all dense or all sparse."""

    def __init__(self, matrices: list[Array], places: list[Index], n_variables: int) -> None:
        self.matrices, self.places, self.n_variables = matrices, places, n_variables

    def product(self, x: Floats) -> Floats:
        parts = zip(self.matrices, self.places, strict=True)
        return np.array([x[places] @ matrix for matrix, places in parts])

    def transposed_product(self, weights: Floats) -> Floats:
        total = np.zeros((self.n_variables, *weights.shape[:-2]))
        for r, matrix in enumerate(self.matrices):
            total[self.places[r]] += matrix @ weights[..., r, :].T
        return total.T

    def gram(self, weights: Floats) -> Floats:
        gram = np.zeros((self.n_variables, self.n_variables))
        for factors, matrix, places in zip(
            np.sqrt(weights), self.matrices, self.places, strict=True
        ):
            root = matrix * factors
            gram[crossing(places, places)] += as_numbers(root @ root.T, "The Gram matrix")
        return gram


def crossing(rows: Index, columns: Index) -> tuple[Any, Any]:
    """Return the index of the submatrix at these rows and columns."""
    if isinstance(rows, slice) or isinstance(columns, slice):
        return rows, columns
    return rows[:, None], columns
