"""The compiled simplex, for programs that are piecewise linear. It is optional at install."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Index, Indices, Mask
from cvar_opt._solve.simplex import driver
from cvar_opt._solve.simplex.driver import Vertex

AVAILABLE = find_spec(f"{__package__}.kernel") is not None

_ROWS_FOR_STEEPNESS = 64  # it is wanted only to within a factor of a hundred
_PENALTY = 1e6  # times the objective's steepest slope: over any price but that of a clash

#: Takes an array that has an entry for each row, and gives what it says of some of them.
Pick = Callable[[Floats], Floats]


class _Rows(NamedTuple):
    columns: Floats | Matrix  # of shape (variables, rows), or a matrix that writes itself so
    variables: Index
    offsets: Floats | float
    weights: Floats | float
    alpha: int | None
    rows: slice


class _Helpers(NamedTuple):
    """A variable ``t >= max(x[variables] + offsets, 0)`` for each bend, and its slopes."""

    variables: Indices
    offsets: Floats
    slopes: Floats  # (outputs, bends)
    penalties: Floats  # of their rows: known only once the caps' penalties are
    rows: slice


class KinkProgram:
    """Minimise a linear cost plus weighted kinks ``max(x @ columns + offsets - alpha, 0)``.

    The *outputs* are that objective and the caps, each of which is to be at most zero. A cap is a
    linear row: a kink in a single variable, a *bend*, enters it through a helper variable.
    """

    def __init__(self, n_variables: int, n_caps: int = 0) -> None:
        self._linear, self._constants = np.zeros((1 + n_caps, n_variables)), np.zeros(1 + n_caps)
        self._alpha_costs, self._helpers = list[float](), list[_Helpers]()
        self._scenarios, self._others = list[_Rows](), list[_Rows]()
        self._n_own = n_variables
        self._n_scenarios = self._n_others = 0
        self._prices: Pick = np.zeros_like

    def add_affine(self, gradients: Floats | float, constants: Floats | float = 0.0) -> None:
        """Add a linear function to each output."""
        self._linear += gradients
        self._constants += constants

    def add_alpha(self, cost: float) -> int:
        """Add a threshold, and return its number."""
        self._alpha_costs.append(cost)
        return len(self._alpha_costs) - 1

    def add_scenarios(
        self,
        columns: Floats | Matrix,
        variables: Index,
        offsets: Floats | float,
        weights: Floats | float,
        alpha: int | None,
    ) -> Pick:
        """Add the rows of a tail to the objective. They set the metric for an edge's steepness."""
        count = columns.n_rows if isinstance(columns, Matrix) else columns.shape[1]
        rows = slice(self._n_scenarios, self._n_scenarios + count)
        self._scenarios.append(_Rows(columns, variables, offsets, weights, alpha, rows))
        self._n_scenarios = rows.stop
        return lambda shares: shares[rows]

    def add_bends(
        self, weights: Floats, variables: Indices, offsets: Floats, jumps: Floats
    ) -> Pick:
        """Add ``jumps @ max(x[variables] + offsets, 0)`` to each output, at its weight.

        The function gives each bend's share, from 0 to 1.
        """
        if not weights[1:].any():
            rows = self._add_rows(np.eye(len(jumps)), variables, offsets, weights[0] * jumps)
            return lambda shares: self._of_others(shares, rows)
        penalties = np.zeros(len(jumps))
        rows = self._add_rows(np.eye(len(jumps)), variables, offsets, penalties)
        self._helpers.append(
            _Helpers(variables, offsets, np.outer(weights, jumps), penalties, rows)
        )

        def read(shares: Floats) -> Floats:
            price = weights[0] + self._prices(shares)[: len(weights) - 1] @ weights[1:]
            return np.minimum(penalties * self._of_others(shares, rows) / (price or 1) / jumps, 1)

        return read

    def add_constraints(
        self, matrix: Floats, errors: Floats, equal: Mask, penalty: float | None = None
    ) -> Pick:
        """Add the caps and ``matrix @ x + errors <= 0``, last of all. The function gives prices.

        Each may be broken at the price `penalty`, by default a high one. An equality is two
        constraints, so that a redundant one can be slack and have no price.
        """
        if n_caps := len(self._linear) - 1:
            slopes = np.hstack([self._linear, *(each.slopes for each in self._helpers)])
            matrix, own = np.zeros((n_caps + len(matrix), slopes.shape[1])), matrix
            matrix[:n_caps], matrix[n_caps:, : self._n_own] = slopes[1:], own
            errors = np.concatenate([self._constants[1:], errors])
            equal = np.concatenate([np.zeros(n_caps, dtype=bool), equal])
        if penalty is None:
            sizes = np.abs(matrix).max(axis=1)
            penalties = _PENALTY * self._steepness() / np.where(sizes > 0, sizes, 1)
        else:
            penalties = np.full(len(errors), penalty)
        for each in self._helpers:  # dearer than all that a helper could gain by falling short
            each.penalties[:] = 2 * (each.slopes[0] + penalties[:n_caps] @ each.slopes[1:])
        every, (both,) = slice(matrix.shape[1]), equal.nonzero()
        above = self._add_rows(matrix.T, every, errors, penalties)
        below = self._add_rows(-matrix[both].T, every, -errors[both], penalties[both])

        def read(shares: Floats) -> Floats:
            net = self._of_others(shares, above).copy()
            net[both] -= self._of_others(shares, below)
            return penalties * net

        self._prices = read
        return read

    def solve(
        self,
        lower: Floats,
        upper: Floats,
        x: Floats,
        unit: float,
        warm: bool,
        expired: Callable[[], bool],
    ) -> Vertex:
        """Start from x, whose entries are about `unit` in size, and stop if the clock has expired.

        A `warm` x gives the basis to restart from: that of the kinks on which it lies.
        """
        n_own, n_alphas = self._n_own, len(self._alpha_costs)
        n_x = n_own + sum(len(each.offsets) for each in self._helpers)
        columns, by_row = self._stacked(n_x)
        by_variable, stop = np.zeros((4, n_x + n_alphas)), n_own
        by_variable[:, :n_own] = self._linear[0], lower, upper, x
        by_variable[2, n_own:] = np.inf
        by_variable[0, n_x:], by_variable[1, n_x:] = self._alpha_costs, -np.inf
        for each in self._helpers:
            start, stop = stop, stop + len(each.offsets)
            by_variable[0, start:stop] = each.slopes[0]
            by_variable[3, start:stop] = np.maximum(x[each.variables] + each.offsets, 0)
            np.fill_diagonal(columns[start:stop, self._n_scenarios + each.rows.start :], -1)
        arrays = driver.Arrays(
            columns, by_row, by_variable, self._n_scenarios, n_own, n_alphas, unit
        )
        return driver.solve(arrays, warm, expired)

    def _add_rows(
        self, columns: Floats, variables: Index, offsets: Floats, weights: Floats
    ) -> slice:
        rows = slice(self._n_others, self._n_others + len(offsets))
        self._others.append(_Rows(columns, variables, offsets, weights, None, rows))
        self._n_others = rows.stop
        return rows

    def _of_others(self, shares: Floats, rows: slice) -> Floats:
        return shares[self._n_scenarios :][rows]

    def _steepness(self) -> float:
        """Return about the largest slope that the objective can have."""
        slope = np.abs(self._linear[0]).max()
        slope += sum(each.slopes[0].max(initial=0) for each in self._helpers)
        for rows in self._scenarios + self._others:
            assert not isinstance(rows.columns, Matrix)  # a scaled program brings its penalty
            if rows.columns.size:
                weight = (
                    np.max(rows.weights) if rows.alpha is None else self._alpha_costs[rows.alpha]
                )
                slope += weight * np.abs(rows.columns[:, :_ROWS_FOR_STEEPNESS]).max()
        return float(slope) or 1.0

    def _stacked(self, n_x: int) -> tuple[Floats, Floats]:
        """Return all the rows by column, and their offsets and weights."""
        n_rows = max(self._n_scenarios + self._n_others, 1)
        columns, by_row = np.zeros((n_x + len(self._alpha_costs), n_rows)), np.zeros((2, n_rows))
        for first, group in ((0, self._scenarios), (self._n_scenarios, self._others)):
            for each in group:
                rows = slice(first + each.rows.start, first + each.rows.stop)
                if isinstance(each.columns, Matrix):
                    each.columns.write_by_column(columns[:, rows], each.variables)
                else:
                    columns[each.variables, rows] = each.columns
                by_row[0, rows], by_row[1, rows] = each.offsets, each.weights
                if each.alpha is not None:
                    columns[n_x + each.alpha, rows] = -1
        return columns, by_row
