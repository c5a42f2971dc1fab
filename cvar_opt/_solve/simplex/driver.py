"""Run the kernel on the arrays of a program: from a thinned start, and under the clock."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Status

#: With more free variables than this, the steps are so many that the interior point is the faster.
MOST_FREE = 100
_STEPS_FOR_FREE, _STEPS_FOR_VARIABLE = 20, 4  # several times what a solve takes
# Measured: a cold start first takes one scenario in so many, if that leaves enough of them.
_THINNING, _LEAST_THINNED = 7, 500
_WORK_BETWEEN_CHECKS = 10_000_000  # entries read between looks at the clock: some milliseconds


@dataclass(frozen=True, eq=False)
class Vertex:
    """Where the simplex stopped. `shares` are the rows' multipliers over their weights."""

    status: Status
    x: Floats
    alphas: Floats
    shares: Floats
    excess: Floats  # each row's value, whose positive part is what it costs
    steps: int


@dataclass(frozen=True, eq=False)
class Arrays:
    """The kernel's input. The scenarios are the first rows, and the alphas the last variables."""

    columns: Floats  # (variables, rows)
    by_row: Floats  # offsets and weights
    by_variable: Floats  # costs, lower bounds, upper bounds, and the point, which is overwritten
    n_scenarios: int
    n_own: int  # the variables that the caller knows of come first
    n_alphas: int
    unit: float


def solve(arrays: Arrays, warm: bool, expired: Callable[[], bool]) -> Vertex:
    """Go to an optimal vertex, or stop when the clock has expired."""
    if not warm and arrays.n_scenarios > _THINNING * _LEAST_THINNED:
        # The first steps of a cold start only find the neighbourhood, which few rows can show.
        few = _thinned(arrays)
        if warm := _run(few, False, expired).status is Status.CONVERGED:
            arrays.by_variable[:] = few.by_variable
    return _run(arrays, warm, expired)


def _thinned(arrays: Arrays) -> Arrays:
    n_scenarios, by_row = arrays.n_scenarios, arrays.by_row
    some = np.arange(0, n_scenarios, _THINNING)
    kept = np.append(some, np.arange(n_scenarios, by_row.shape[1]))
    few = np.take(by_row, kept, axis=1)
    few[1, : len(some)] *= by_row[1, :n_scenarios].sum() / (few[1, : len(some)].sum() or 1)
    return Arrays(
        np.take(arrays.columns, kept, axis=1), few, arrays.by_variable.copy(), len(some),
        arrays.n_own, arrays.n_alphas, arrays.unit,
    )  # fmt: skip


def _run(arrays: Arrays, warm: bool, expired: Callable[[], bool]) -> Vertex:
    """Run the kernel in batches, between which Python sees the clock and Ctrl-C."""
    from cvar_opt._solve.simplex.kernel import Simplex, Stop

    (offsets, weights), (cost, lower, upper, point) = arrays.by_row, arrays.by_variable
    n_x = len(point) - arrays.n_alphas
    most_free = min(MOST_FREE, n_x) + arrays.n_alphas
    most_steps = _STEPS_FOR_FREE * most_free + _STEPS_FOR_VARIABLE * n_x
    batch = min(_WORK_BETWEEN_CHECKS // (sum(arrays.columns.shape) * most_free) + 1, most_steps)
    simplex = Simplex(
        arrays.columns, offsets, weights, cost, lower, upper, point,
        arrays.n_scenarios, arrays.n_alphas, most_free, arrays.unit, warm,
    )  # fmt: skip
    stop = simplex.run(batch)
    while stop == Stop.PAUSED and simplex.steps < most_steps and not expired():
        stop = simplex.run(batch)
    shares, excess = np.empty((2, len(offsets)))
    simplex.finish(shares, excess)
    paused = Status.ITERATION_LIMIT if simplex.steps >= most_steps else Status.TIME_LIMIT
    statuses = paused, Status.CONVERGED, Status.UNBOUNDED, Status.TOO_DENSE, Status.BROKE_DOWN
    return Vertex(statuses[stop], point[: arrays.n_own], point[n_x:], shares, excess, simplex.steps)
