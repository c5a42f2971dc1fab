"""`solve` and `certify`: a solver proposes a point and multipliers, and the judge decides."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from cvar_opt._certify.certificate import Certificate
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict, judge
from cvar_opt._certify.multipliers import (
    Multipliers,
    export,
    leaves_gaps,
    overlay,
    with_fitted_prices,
)
from cvar_opt._certify.point import Point
from cvar_opt._data.errors import ConvergenceWarning, SolveError, TimeLimitError
from cvar_opt._data.inputs.checks import check_positive
from cvar_opt._data.inputs.names import read_point
from cvar_opt._model.problem import Problem, check_problem
from cvar_opt._solve.branch_and_bound.verdict import judge_by_tree, solve_by_search
from cvar_opt._solve.diagnosis import check_bounds, diagnose
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.native import solve_native
from cvar_opt._solve.solution.solution import Solution, build_solution
from cvar_opt._solve.start import Start
from cvar_opt._solve.workspace import propose, second_opinion

# These need no look at CVXPY, which is slow to import.
_KNOWN_SOLVERS = ("auto", "native", "clarabel", "ecos", "osqp", "highs")
WARM_COARSENESS = 4.0  # a similar problem's solution is about as good as a quarter sample's


def solve(
    problem: Problem,
    *,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    warm_start: Any = None,
    verbose: bool = False,
) -> Solution:
    """Solve a `Problem`, and certify the answer.

    Parameters
    ----------
    problem : Problem
    solver : str, default "auto"
        "native", or any solver that CVXPY has installed, such as "clarabel", "highs", "scs",
        "gurobi" or "mosek", in any letter case. "auto" runs the native solver, and then Clarabel if
        that did not certify and the problem is small enough.
    tol : float, default 1e-7
        The most relative gap and violation that count as optimal.
    time_limit : float, optional
        Seconds after which to stop and return the best feasible point, with a valid bound. With a
        solver of CVXPY's that takes no limit, such as ECOS, giving one is a ``ValueError``.
    warm_start : Solution or array-like of shape (d,), optional
        A guess for the native solver, such as the solution of a similar problem.
    verbose : bool, default False
        Print progress.

    Returns
    -------
    Solution
        If it is feasible but misses `tol`, ``certificate.optimal`` is false and a
        `ConvergenceWarning` is given.

    Raises
    ------
    InfeasibleError, UnboundedError, TimeLimitError
        Each names the cause. A plain `SolveError` means that the solver found no feasible point
        and nothing proves that there is none.

    Examples
    --------
    >>> problem = Problem([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, lower=0, budget=1)
    >>> solve(problem).x.round(4)
    array([0.3333, 0.6667])
    """
    monitor = start_monitor(time_limit, verbose)
    solution = solve_by(_afresh(problem), solver, tol, monitor, warm_start)[0]
    return replace(solution, problem=problem)


def certify(problem: Problem, x: Any, multipliers: Any = None, *, tol: float = 1e-7) -> Certificate:
    """Check a point against a proven lower bound, in NumPy and on all rows.

    The multipliers are first repaired to exact feasibility, so the bound is valid whatever they
    are. Poor ones only make it loose.

    Parameters
    ----------
    problem : Problem
    x : array-like of shape (d,), or a dict or Series by name
        The point to check, from any source.
    multipliers : Multipliers or array-like of shape (n,), optional
        A solution's `multipliers`, or tail weights alone. The native solver proposes any that are
        missing. They are checked like any others, and with none given, the gap is x's true excess.
        Under `max_assets` or `min_position` it takes a whole search to propose them.
    tol : float, default 1e-7
        The most relative gap and violation that count as optimal.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> problem = Problem([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, lower=0, budget=1)
    >>> certify(problem, [1 / 3, 2 / 3], [1 / 3, 2 / 3, 0, 0]).optimal
    True
    >>> round(certify(problem, [0.5, 0.5]).gap, 4)
    0.6667
    """
    return _judge(_afresh(problem), x, multipliers, tol).certificate


def solution_at(problem: Problem, x: Any, multipliers: Any, *, solver: str, tol: float) -> Solution:
    """Certify a point that some other method found, and report it like any solution."""
    solution = build_solution(problem, _judge(problem._afresh(), x, multipliers, tol), solver)
    tree = {name: getattr(multipliers, name, None) for name in ("branches", "leaves")}
    return replace(solution, multipliers=replace(solution.multipliers, **tree))


def check_solver(solver: Any) -> str:
    """Return a solver's name in lower case."""
    if isinstance(solver, str) and solver.lower() in _KNOWN_SOLVERS:
        return solver.lower()
    import cvxpy as cp

    names = ["auto", "native", *(name.lower() for name in cp.installed_solvers())]
    if not isinstance(solver, str) or solver.lower() not in names:
        raise ValueError(
            f"solver must be one of {', '.join(map(repr, names))}; got {solver!r}. For another of "
            "CVXPY's solvers, install its package."
        )
    return solver.lower()


def start_monitor(time_limit: Any, verbose: bool) -> Monitor:
    """Start the clock."""
    return Monitor(
        None if time_limit is None else check_positive(time_limit, "time_limit"), verbose
    )


def solve_by(
    problem: Problem, solver: str, tol: float, monitor: Monitor, warm_start: Any, warn: bool = True
) -> tuple[Solution, Point]:
    """Do the work of `solve` against a clock that is already running. Return the losses too.

    A solve on the way to another need not `warn`: only the last gap concerns the user.
    """
    solver, tol = check_solver(solver), check_positive(tol, "tol")
    start, name = read_start(problem, warm_start), "native" if solver == "auto" else solver
    check_bounds(problem)
    monitor.history.clear()
    if problem._model.positions is not None:
        return solve_by_search(problem, solver, tol, monitor, start.x if start else None, warn)
    monitor.on_suspicion(lambda so_far: diagnose(problem, so_far, monitor, early=True))
    best = propose(problem._model, name, tol, monitor, start)
    monitor.on_suspicion(None)
    if not (best and best.certificate.optimal) and not monitor.expired:
        diagnose(problem, best, monitor)
        second = second_opinion(problem._model, solver, tol, monitor)
        if second is not None and second.better_than(best):
            best, name = second, "clarabel"
    if best is None or not best.feasible:
        raise _no_point(best, name, monitor)
    if warn and not best.certificate.optimal:
        warnings.warn(
            f"The {name} solver stopped at a relative gap of {best.certificate.relative_gap:.1e}, "
            f"above tol={tol:g}. The point is feasible and its lower bound is valid. "
            + _remedy(best, monitor),
            ConvergenceWarning,
            stacklevel=3,
        )
    return build_solution(problem, best, name, tuple(monitor.history)), best.point


def _judge(problem: Problem, x: Any, given: Any, tol: float) -> Verdict:
    """Fill in what multipliers are missing: from the point, and failing that from a solve."""
    tol, model, verdict = check_positive(tol, "tol"), problem._model, None
    point = Point(model, read_point(x, "x", problem._variables.keys))
    if not (given is None or isinstance(given, Multipliers)):
        given = Multipliers(tail_weights=given)
    if model.positions is not None:
        return judge_by_tree(problem, point, given or Multipliers(), tol)
    if given is not None:
        exact = Dual.read_off(point, model.used)
        dual = overlay(problem, exact, given)
        verdict = judge(
            point, with_fitted_prices(point, dual) if given.linear is None else dual, tol
        )
        if verdict.certificate.optimal or not leaves_gaps(
            problem, given, export(problem, point, exact)
        ):
            return verdict
    if (model.constraints.lower > model.constraints.upper).any():
        check_bounds(problem)
    proposed = solve_native(model, tol / 10, None, Monitor()).dual
    second = judge(point, overlay(problem, proposed, given or Multipliers()), tol)
    return second if verdict is None or second.tighter_than(verdict) else verdict


def _afresh(problem: Any) -> Problem:
    check_problem(problem)
    for expression in (problem.terms, *(each.limit.term for each in problem._limits)):
        for _, atom in expression._parts:
            atom._check_unchanged()
    return problem._afresh()


def read_start(problem: Problem, guess: Any) -> Start | None:
    if guess is None or isinstance(guess, Start):
        return guess
    coarseness = WARM_COARSENESS
    if isinstance(guess, Solution):
        if problem._risk and guess.problem._risk:
            coarseness = max(problem.loss.n_rows / guess.problem.loss.n_rows, coarseness)
        held, by_name = guess.weights, problem.names and guess.names
        guess = [held.get(name, 0.0) for name in problem.names or ()] if by_name else guess.x
    return Start(
        read_point(guess, "warm_start", problem._variables.keys), coarseness, doubtful=True
    )


def _remedy(best: Verdict, monitor: Monitor) -> str:
    """Say what would let a solve that stopped short finish."""
    is_open = np.isinf(best.point.model.constraints.implied_box).any()
    if monitor.expired or not is_open or not best.point.model.penalized.all():
        return monitor.remedy
    return (
        "Some variables have no bound, and that makes a proof hard where columns repeat or nearly "
        "repeat one another, as in an option chain. Set lower and upper, or add a small ridge."
    )


def _no_point(best: Verdict | None, solver: str, monitor: Monitor) -> SolveError:
    if monitor.expired:
        return TimeLimitError(
            f"time_limit={monitor.time_limit:g} ran out before a feasible point was found. "
            "Raise it."
        )
    if best is None:
        return SolveError(
            f"The {solver} solver failed without giving a point, and nothing proves the problem "
            "infeasible or unbounded. Try solver='auto'."
        )
    return SolveError(
        f"The {solver} solver found no feasible point (the nearest has a violation of "
        f"{best.certificate.violation:.1e}), and no proof that there is none. Try another solver, "
        "a larger tol, or slightly looser limits."
    )
