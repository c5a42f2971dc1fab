"""Use the method of multipliers where it is quicker than the interior point."""

from itertools import chain, repeat
from typing import NamedTuple

from scipy import sparse

from cvar_opt._data.errors import InfeasibleError
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem
from cvar_opt._solve.diagnosis import solve_watching
from cvar_opt._solve.first_order.augmented_lagrangian import (
    AugmentedLagrangian,
    Iterate,
    RidgeProblem,
)
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solution.solution import Solution
from cvar_opt._solve.solve import read_start, solution_at
from cvar_opt._solve.workspace import Workspace

ROUGH_TOL = 1e-4  # far below the noise of a held-out risk

# All measured on generated one-hot columns and on tables of 10 to 30 actions.
_ROUGH_SIDE = 500  # of the Newton matrix: from here on, a rough answer comes sooner without it
_ROUGH_ROW_WORK = 1e6  # rows times scores cubed, the work of each row's own block: likewise
_FEW_SCORES = 6  # with no more, screening the rows keeps that work small
LARGE_SIDE = 1000  # from here on, with sparse features, even a certified answer comes sooner
_SIDE_OF_A_STEP = 100  # a whole interior-point solve costs about (side / this)**3 small steps
_ENTRIES_OF_A_STEP = 200_000  # the products with this many entries double a step's cost
# The (penalty, steps) of each round that follows a rough answer. The last repeats.
_FINAL = (12.0, 50), (25.0, 100), (50.0, 200), (100.0, 400)


class RoughPoint(NamedTuple):
    """A nearly optimal x. An `iterate` holds its multipliers, which suit only the same rows."""

    x: Floats
    iterate: Iterate | None = None


def solve_roughly(
    problem: RidgeProblem | Problem, solver: str, start: RoughPoint | None, clock: Monitor
) -> RoughPoint | None:
    """Return a nearly optimal point, or None if no feasible one was found in time.

    Unlike `solve`, this proves nothing and never warns of an open gap.
    """
    guess = None if start is None else start.x
    if isinstance(problem, RidgeProblem):
        if solver == "auto" and _is_quicker_roughly(problem):
            last = start.iterate if start else None
            iterate = AugmentedLagrangian(problem).roughly(last or guess, clock)
            return None if clock.expired else RoughPoint(iterate.x, iterate)
        problem = problem.as_problem()
    x = solve_by_general_solver(problem, solver, guess, clock)
    return None if x is None else RoughPoint(x)


def solve_by_general_solver(
    problem: Problem, solver: str, start: Floats | None, clock: Monitor
) -> Floats | None:
    """Return the x of `solve_roughly`, from a solver that takes any convex problem."""
    problem = problem._afresh()
    workspace = Workspace(problem._model, solver, ROUGH_TOL, clock.auxiliary())
    try:
        verdict = solve_watching(workspace, problem, read_start(problem, start, workspace.settings))
    except InfeasibleError:
        return None
    return verdict.point.x if verdict and verdict.feasible and not clock.expired else None


def solve_large_sparse(
    problem: RidgeProblem, solver: str, tol: float, clock: Monitor
) -> Solution | None:
    """Return the judge's verdict on a large sparse problem, or None for any other.

    It stops when that is optimal, or after as much work as the interior point would need.
    """
    if solver != "auto" or not sparse.issparse(problem.features):
        return None
    if (side := _newton_side(problem)) <= LARGE_SIDE:
        return None
    method, judged = AugmentedLagrangian(problem), problem.as_problem()
    entries = problem.features.nnz * method.rows.n_scores + method.rows.slopes.size
    budget = (side / _SIDE_OF_A_STEP) ** 3 / (1 + entries / _ENTRIES_OF_A_STEP)
    iterate, rounds = method.roughly(None, clock), chain(_FINAL, repeat(_FINAL[-1]))
    while True:
        penalty, steps = next(rounds)
        iterate, budget = method.round(iterate, penalty, steps, clock), budget - steps
        multipliers = method.multipliers(iterate)
        found = solution_at(judged, iterate.x, multipliers, solver="native", tol=tol)
        clock.say(f"method of multipliers: relative gap {found.certificate.relative_gap:.1e}")
        if found.certificate.optimal or budget <= 0 or clock.expired:
            return found


def _is_quicker_roughly(problem: RidgeProblem) -> bool:
    n_rows, n_scores = problem.features.shape[0], problem.loss._rows.n_scores
    has_large_blocks = n_scores > _FEW_SCORES and n_rows * n_scores**3 > _ROUGH_ROW_WORK
    return has_large_blocks or _newton_side(problem) > _ROUGH_SIDE


def _newton_side(problem: RidgeProblem) -> int:
    return min(problem.features.shape) * problem.loss._rows.n_scores
