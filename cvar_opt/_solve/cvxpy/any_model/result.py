"""What `solve_cvxpy` returns, and what it leaves in the problem."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
from cvxpy.reductions.solution import Solution

from cvar_opt._solve.cvxpy.any_model.atoms import has_unevaluated
from cvar_opt._solve.cvxpy.conic.backend import Answer


@dataclass(frozen=True)
class CvxpyResult:
    """How a CVXPY problem was solved. Its bounds rest on the solver, so it is not a `Certificate`.

    Attributes
    ----------
    status : str
        ``problem.status``. It is the solver's word, lowered to ``"optimal_inaccurate"`` if the
        point fails the check on all rows. For an integer model, ``"optimal"`` means that the
        solver reached its own gap.
    objective : float
        The objective on all rows, infinite if there is no optimum.
    lower_bound, upper_bound : float
        The optimum lies between them. One is the objective at a feasible point. The other is the
        solver's dual objective or the bound of its integer search: that is the lower one for
        ``Minimize``, and the upper one for ``Maximize``. Either is infinite if there is none.
    gap : float
        Their difference.
    rounds : int
        The number of problems that were solved on fewer rows.
    as_written : str or None
        Why the model was solved on all its rows, or None if they were merged.
    """

    status: str
    objective: float
    lower_bound: float
    upper_bound: float
    gap: float
    rounds: int
    as_written: str | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a solve ended. `value` and `bound` are of minus the objective, for ``Maximize``."""

    status: str
    solution: Solution
    solver: str
    value: float
    bound: float
    is_feasible: bool


def outcome_of(answer: Answer, tol: float) -> Outcome:
    """Return the outcome of a solve whose answer holds for the model itself."""
    status, solution, solver = answer.status, answer.solution(), answer.program.solver
    if point := answer.point:
        return Outcome(status, solution, solver, point.value, point.bound, answer.is_feasible(tol))
    value = math.inf if status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE) else -math.inf
    bound = math.inf if status == cp.INFEASIBLE else -math.inf
    return Outcome(status, solution, solver, value, bound, status == cp.UNBOUNDED)


def report(
    problem: cp.Problem, outcome: Outcome, rounds: int, as_written: str | None
) -> CvxpyResult:
    """Leave the problem as ``problem.solve()`` would, and describe the outcome."""
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    _unpack(problem, outcome, sign)
    value: Any = sign * outcome.value if has_unevaluated(problem.objective.expr) else problem.value
    attained = sign * float(value) if outcome.is_feasible else math.inf
    lower, upper = sorted([sign * min(outcome.bound, attained), sign * attained])
    gap = 0.0 if lower == upper else upper - lower  # they may be the same infinity
    return CvxpyResult(outcome.status, float(value), lower, upper, gap, rounds, as_written)


def _unpack(problem: cp.Problem, outcome: Outcome, sign: int) -> None:
    """Set the values, the duals, the status and the solver's statistics, by CVXPY's own methods."""
    found = outcome.solution
    # `unpack_results` alone sets the statistics, but it warns of some statuses in its own words.
    chain: Any = SimpleNamespace(
        invert=lambda *_: Solution(cp.INFEASIBLE, math.inf, {}, {}, found.attr),
        solver=SimpleNamespace(name=lambda: outcome.solver),
    )
    problem.unpack_results(None, chain, [])
    value, duals = sign * outcome.value, found.dual_vars or {}
    problem.unpack(Solution(outcome.status, value, found.primal_vars, duals, found.attr))
