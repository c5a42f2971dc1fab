"""Künzi-Bay and Mayer's cutting planes, on a HiGHS model that keeps its basis."""

import math

import numpy as np

from benchmarks.speed.adapters import highs
from benchmarks.speed.arrays import Floats
from benchmarks.speed.tasks import Answer, Portfolio

_GAP = 1e-6


def solve(task: Portfolio, threads: int) -> Answer:
    """Minimise t over (x, t), adding the cut ``t >= mean of the tail's rows @ x`` at each x."""
    d, caps = task.losses.shape[1], task.limits.get("max_cvar", {})
    (lower, upper), (low, matrix, high) = task.bounds(), task.linear_rows()
    model = highs.new_model(threads, presolve="off", primal_feasibility_tolerance=1e-9)
    model.addVars(d + 1, np.append(lower, -np.inf), np.append(upper, np.inf))
    model.changeColCost(d, 1.0)
    model.addRows(len(low), low, high, *highs.packed(matrix))
    columns = np.arange(d + 1, dtype=np.int32)

    x, bound = np.full(d, 1 / d), -np.inf
    best_x, best = x, np.inf
    while True:
        losses = task.losses @ x
        feasible = bound > -np.inf  # the first x did not come from the model
        for level, cap in caps.items():
            cut = _tail_mean(task.losses, losses, level)
            # A breach also buys some objective, so it gets a tenth of the gap.
            if cut @ x > cap + 0.1 * _GAP * abs(cap):
                model.addRow(-np.inf, cap, d, columns[:d], cut)
                feasible = False
        cut = _tail_mean(task.losses, losses, task.beta)
        if feasible and cut @ x < best:
            best_x, best = x, float(cut @ x)
        if best - bound <= _GAP * min(abs(best), abs(bound)) < np.inf:
            return Answer(best_x)
        model.addRow(-np.inf, 0.0, d + 1, columns, np.append(cut, -1.0))
        point = np.array(highs.run(model).col_value)
        x, bound = point[:d], point[d]


def _tail_mean(table: Floats, losses: Floats, beta: float) -> Floats:
    """Return the mean row of the tail, counting a fraction of the row on its edge."""
    size = (1 - beta) * len(losses)
    edge = len(losses) - math.ceil(size)
    rows = np.argpartition(losses, edge)[edge:]
    weights = np.ones(len(rows))
    weights[0] -= len(rows) - size
    return weights @ table.take(rows, axis=0) / size
