"""The compiled simplex, for programs that are piecewise linear. It is optional at install."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from cvar_opt._checks import Floats, Mask
from cvar_opt._inner.equations import Index
from cvar_opt._inner.program import Status

AVAILABLE = find_spec(f"{__name__}.kernel") is not None

#: With more free variables than this, the steps are so many that the interior point is the faster.
MOST_FREE = 100
_STEPS_FOR_FREE, _STEPS_FOR_VARIABLE = 20, 4  # several times what a solve takes
# Measured: a cold start first takes one scenario in so many, if that leaves enough of them.
_THINNING, _LEAST_THINNED = 7, 500
_ROWS_FOR_STEEPNESS = 64  # it is wanted only to within a factor of a hundred
_WORK_BETWEEN_CHECKS = 10_000_000  # entries read between looks at the clock: some milliseconds


@dataclass(frozen=True, eq=False)
class Vertex:
    """Where the simplex stopped. `shares` are the rows' multipliers over their weights."""

    status: Status
    x: Floats
    alphas: Floats
    shares: Floats
    steps: int


Pick = Callable[[Floats], Floats]


class _Rows(NamedTuple):
    columns: Floats
    variables: Index
    offsets: Floats | float
    weights: Floats | float
    alpha: int | None


class KinkProgram:
    """Minimise a linear cost plus weighted kinks ``max(x @ columns + offsets - alpha, 0)``.

    `columns` have shape (variables, rows). Each method that adds rows returns a function that picks
    their entries from an array for all the rows.
    """

    def __init__(self, n_variables: int) -> None:
        self._cost, self._alpha_costs = np.zeros(n_variables), list[float]()
        self._scenarios, self._others = list[_Rows](), list[_Rows]()
        self._n_scenarios = self._n_others = 0

    def add_cost(self, gradient: Floats) -> None:
        """Add to the linear cost."""
        self._cost += gradient

    def add_alpha(self, cost: float) -> int:
        """Add a threshold, and return its number."""
        self._alpha_costs.append(cost)
        return len(self._alpha_costs) - 1

    def add_scenarios(
        self,
        columns: Floats,
        variables: Index,
        offsets: Floats | float,
        weights: Floats | float,
        alpha: int | None,
    ) -> Pick:
        """Add the rows of a tail. They set the metric in which an edge is steep."""
        self._scenarios.append(_Rows(columns, variables, offsets, weights, alpha))
        start, self._n_scenarios = self._n_scenarios, self._n_scenarios + columns.shape[1]
        return lambda shares: shares[start : start + columns.shape[1]]

    def add_rows(self, columns: Floats, variables: Index, offsets: Floats, weights: Floats) -> Pick:
        """Add any other rows."""
        self._others.append(_Rows(columns, variables, offsets, weights, None))
        start, self._n_others = self._n_others, self._n_others + len(offsets)
        return lambda shares: shares[self._n_scenarios + start :][: len(offsets)]

    def add_constraints(
        self, matrix: Floats, errors: Floats, equal: Mask, penalties: Floats
    ) -> Pick:
        """Add the elastic constraints ``matrix @ x + errors <= 0``. The function gives prices.

        An equality is two of them, so that a redundant one can be slack and have no price.
        """
        every = slice(len(self._cost))
        above = self.add_rows(matrix.T, every, errors, penalties)
        below = self.add_rows(-matrix.T, every, -errors, penalties * equal)
        return lambda shares: penalties * (above(shares) - equal * below(shares))

    def steepness(self) -> float:
        """Return about the largest slope that the objective can have so far."""
        slope = np.abs(self._cost).max()
        for rows in self._scenarios + self._others:
            if rows.columns.size:
                weight = (
                    np.max(rows.weights) if rows.alpha is None else self._alpha_costs[rows.alpha]
                )
                slope += weight * np.abs(rows.columns[:, :_ROWS_FOR_STEEPNESS]).max()
        return float(slope) or 1.0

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
        n_x, n_scenarios = len(x), self._n_scenarios
        columns, by_row = self._stacked(n_x + len(self._alpha_costs))
        by_variable = np.empty((4, len(columns)))
        by_variable[:, :n_x] = self._cost, lower, upper, x
        for alpha, cost in enumerate(self._alpha_costs):
            by_variable[:, n_x + alpha] = cost, -np.inf, np.inf, 0
        if not warm and n_scenarios > _THINNING * _LEAST_THINNED:
            # The first steps of a cold start only find the neighbourhood, which few rows can show.
            kept = np.append(
                np.arange(0, n_scenarios, _THINNING), np.arange(n_scenarios, columns.shape[1])
            )
            few, rough = np.ascontiguousarray(by_row[:, kept]), by_variable.copy()
            count = len(kept) - self._n_others
            few[1, :count] *= by_row[1, :n_scenarios].sum() / (few[1, :count].sum() or 1)
            first = _run(
                np.take(columns, kept, axis=1), few, rough, count, n_x, unit, False, expired
            )
            if first.status is Status.CONVERGED:
                by_variable, warm = rough, True
        return _run(columns, by_row, by_variable, n_scenarios, n_x, unit, warm, expired)

    def _stacked(self, n_variables: int) -> tuple[Floats, Floats]:
        """Return all the rows by column, and their offsets and weights with room for the shares."""
        n_rows = max(self._n_scenarios + self._n_others, 1)
        columns, by_row, stop = np.zeros((n_variables, n_rows)), np.zeros((3, n_rows)), 0
        for rows in self._scenarios + self._others:
            start, stop = stop, stop + rows.columns.shape[1]
            columns[rows.variables, start:stop] = rows.columns
            by_row[0, start:stop], by_row[1, start:stop] = rows.offsets, rows.weights
            if rows.alpha is not None:
                columns[len(self._cost) + rows.alpha, start:stop] = -1
        return columns, by_row


def _run(
    columns: Floats,
    by_row: Floats,
    by_variable: Floats,
    n_scenarios: int,
    n_x: int,
    unit: float,
    warm: bool,
    expired: Callable[[], bool],
) -> Vertex:
    """Run the kernel in batches, between which Python sees the clock and Ctrl-C."""
    from cvar_opt._inner.simplex.kernel import Simplex, Stop

    (offsets, weights, shares), (cost, lower, upper, point) = by_row, by_variable
    n_alphas = len(point) - n_x
    most_free = min(MOST_FREE, n_x) + n_alphas
    most_steps = _STEPS_FOR_FREE * most_free + _STEPS_FOR_VARIABLE * n_x
    batch = min(_WORK_BETWEEN_CHECKS // (sum(columns.shape) * most_free) + 1, most_steps)
    simplex = Simplex(
        columns, offsets, weights, cost, lower, upper, point,
        n_scenarios, n_alphas, most_free, unit, warm,
    )  # fmt: skip
    stop = simplex.run(batch)
    while stop == Stop.PAUSED and simplex.steps < most_steps and not expired():
        stop = simplex.run(batch)
    simplex.finish(shares)
    paused = Status.ITERATION_LIMIT if simplex.steps >= most_steps else Status.TIME_LIMIT
    statuses = paused, Status.CONVERGED, Status.UNBOUNDED, Status.TOO_DENSE, Status.BROKE_DOWN
    return Vertex(statuses[stop], point[:n_x], point[n_x:], shares, simplex.steps)
