"""CVXPY on a general solver at its default accuracy, with the program written by hand."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from benchmarks.speed.arrays import Floats
from benchmarks.speed.tasks import Answer, Learning, Portfolio

Model = tuple[cp.Expression, list[Any], cp.Variable]


def solve(task: Portfolio | Learning, threads: int, *, solver: str) -> Answer:
    """Build, compile and solve the program."""
    objective, constraints, x = _portfolio(task) if isinstance(task, Portfolio) else _rule(task)
    options = {"CLARABEL": {"max_threads": threads}, "HIGHS": {"threads": threads}}
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver=solver, **options.get(solver, {}))
    if x.value is None:
        raise RuntimeError(f"no point, status {problem.status}")
    point = None if x.value is None else np.asarray(x.value, dtype=np.float64)
    return Answer(point, columns={"note": "" if problem.status == "optimal" else problem.status})


def _cvar(losses: cp.Expression, beta: float) -> cp.Expression:
    alpha = cp.Variable()
    return alpha + cp.sum(cp.pos(losses - alpha)) / ((1 - beta) * losses.size)


def _portfolio(task: Portfolio) -> Model:
    x = cp.Variable(task.losses.shape[1])
    (lower, upper), (low, matrix, high) = task.bounds(), task.linear_rows()
    constraints: list[Any] = [matrix[low == high] @ x == high[low == high]]
    if (low < high).any():
        constraints.append(matrix[low < high] @ x <= high[low < high])
    if np.isfinite(lower).all():
        constraints.append(x >= lower)
    if np.isfinite(upper).all():
        constraints.append(x <= upper)
    losses = task.losses @ x
    if caps := task.limits.get("max_cvar"):
        # Naming the losses keeps the dense table to one appearance.
        constraints.append((named := cp.Variable(losses.size)) == losses)
        losses = named
        constraints += [_cvar(losses, level) <= cap for level, cap in caps.items()]
    return _cvar(losses, task.beta), constraints, x


def _rule(task: Learning) -> Model:
    least, regrets, unit = task.regrets()
    design = sparse.csr_array(np.column_stack([task.features(), np.ones(len(least))]))
    x = cp.Variable((design.shape[1], regrets.shape[1]))
    hinges = _margin if task.surrogate == "margin" else _simplex_hinge
    excess, constraints = hinges(design, regrets / unit, x)
    losses = least / unit + excess
    objective = (1 - task.mean_weight) * _cvar(losses, task.beta) + task.l2 * cp.sum_squares(x[:-1])
    if task.mean_weight:
        objective += task.mean_weight * cp.sum(losses) / len(least)
    return objective, [*constraints, cp.sum(x, axis=1) == 0], x


def _simplex_hinge(design: Any, regrets: Floats, x: cp.Variable) -> tuple[Any, list[Any]]:
    """Give a hinge only to each action that has a regret."""
    total, constraints = 0, []
    for action, column in enumerate(regrets.T):
        rows = np.flatnonzero(column)
        hinge = cp.Variable(len(rows), nonneg=True)
        constraints.append(hinge >= design[rows] @ x[:, action] + 1 / regrets.shape[1])
        total = total + sparse.diags_array(column, format="csc")[:, rows] @ hinge
    return total, constraints


def _margin(design: Any, regrets: Floats, x: cp.Variable) -> tuple[Any, list[Any]]:
    """Give each row one variable, above the margin of each action that has a regret."""
    worst = cp.Variable(len(regrets), nonneg=True)
    if regrets.shape[1] == 2:
        # The columns of x are opposite, so the features need appear only once.
        signed = regrets[:, 1] - regrets[:, 0]
        return worst, [worst >= np.abs(signed) + cp.multiply(2 * signed, design @ x[:, 1])]
    constraints = []
    patterns, pattern_of = np.unique(regrets == 0, axis=0, return_inverse=True)
    for index, cheapest in enumerate(patterns):
        rows = np.flatnonzero(pattern_of.ravel() == index)
        for action in np.flatnonzero(~cheapest):
            # A variable for the difference of two columns halves the entries in each row.
            lead = cp.Variable(x.shape[0])
            constraints.append(lead == x[:, action] - x @ (cheapest / cheapest.sum()))
            constraints.append(
                worst[rows] >= cp.multiply(regrets[rows, action], 1 + design[rows] @ lead)
            )
    return worst, constraints
