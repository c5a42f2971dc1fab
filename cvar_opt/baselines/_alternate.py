"""MetaRisk with an exact x-step, on any `Problem`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from cvar_opt._data.inputs.checks import check_count, check_positive
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem, check_problem
from cvar_opt._solve.monitor import Progress
from cvar_opt._solve.solution.solution import Solution
from cvar_opt._solve.solve import solution_at, solve
from cvar_opt.baselines._alternation import (
    Round,
    StopReason,
    check_level,
    run_from,
    starting_values,
)

_FURTHER_STARTS = 9  # as many as a scan of MetaRisk


@dataclass(frozen=True, eq=False, repr=False)
class AlternatingSolution(Solution):
    """The best round of `alternate`, with the path that led to it.

    Attributes
    ----------
    rounds : tuple of Round
        The ``alpha`` that each round held fixed, and the ``objective`` and ``value_at_risk`` of
        the x that it found. The rounds from all starts are there, each with its ``start``.
    path : ndarray of shape (n_rounds, n_variables)
        Each round's x.
    stop_reason : {"converged", "cycle", "max_iter"}
        Why the best run ended. Converged means that it stopped moving, not that it is optimal.
    """

    rounds: tuple[Round, ...] = field(kw_only=True)
    path: Floats = field(kw_only=True)
    stop_reason: StopReason = field(kw_only=True)


def alternate(
    problem: Problem,
    *,
    start: float | Sequence[float] | str = 0.0,
    max_iter: int = 100,
    solver: str = "auto",
    tol: float = 1e-7,
) -> AlternatingSolution:
    """Minimise F(x, alpha) over x and over alpha in turn, each exactly.

    The objective never rises. F has kinks, though, so the descent can stop above the optimum that
    `solve` finds by moving both at once. Constraints, CVaR caps included, hold in every round.

    Parameters
    ----------
    problem : Problem
        Its `beta` must be below 1.
    start : float, list of float or "scan", default=0.0
        The first alpha, in the units of the losses. A list runs from each value and keeps the best.
        "scan" runs from 0, and then from nine even steps around that run's VaR, up to its CVaR.
    max_iter : int, default=100
        The most rounds from one start.
    solver : str, default="auto"
        The solver of each x-step, as in `solve`.
    tol : float, default=1e-7
        The tolerance of each x-step and of the certificate. The rounds end when the objective or
        alpha moves by at most this fraction of the distance between the objective and the VaR.

    Returns
    -------
    AlternatingSolution
        A `Solution` that also has `rounds`, `path` and `stop_reason`. Its certificate uses the
        x-step's multipliers, so the gap is a true but loose bound on the excess over the optimum.
        To measure the excess, subtract ``solve(problem).objective``.

    Examples
    --------
    >>> from cvar_opt import Problem, solve
    >>> problem = Problem([[1, 0], [1, 0], [1, 0], [1, 0], [0, 3]], 0.6, lower=0, budget=1)
    >>> stalled = alternate(problem)
    >>> round(stalled.objective, 4), stalled.stop_reason, stalled.certificate.optimal
    (1.5, 'converged', False)
    >>> round(solve(problem).objective, 4)
    0.75
    """
    check_problem(problem)
    check_level(problem._at_alpha(0.0).beta)  # which also refuses an objective with no CVaR
    limits = check_count(max_iter, "max_iter"), check_positive(tol, "tol")
    path, history, began = [], [], time.perf_counter()

    def x_step(alpha: float, last: Solution | None) -> tuple[Solution, float, float]:
        warm_start = None if last is None else last.x
        step = solve(problem._at_alpha(alpha), solver=solver, tol=tol, warm_start=warm_start)
        here = solution_at(problem, step.x, step.multipliers, solver=step.solver, tol=tol)
        path.append(here.x)
        bound = here.certificate.lower_bound
        history.append(Progress(time.perf_counter() - began, here.objective, bound))
        return here, here.value_at_risk, here.objective

    starts = starting_values(start, np.zeros(1), None)  # a scan has no losses to go by yet
    runs = [run_from(each, x_step, *limits, exact=True) for each in starts]
    if isinstance(start, str):
        first = runs[0].rule
        further = np.linspace(2 * first.value_at_risk - first.cvar, first.cvar, _FURTHER_STARTS)
        runs += [
            run_from(each, x_step, *limits, exact=True) for each in np.unique(further).tolist()
        ]
    run = min(runs, key=lambda each: each.best.objective)
    rounds = tuple(entry for each in runs for entry in each.rounds)
    best = {item.name: getattr(run.rule, item.name) for item in fields(Solution)}
    best["history"] = tuple(history)
    return AlternatingSolution(
        **best, rounds=rounds, path=np.array(path), stop_reason=run.stop_reason
    )
