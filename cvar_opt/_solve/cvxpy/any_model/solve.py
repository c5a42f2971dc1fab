"""Any CVXPY model with a CVaR in it, solved on merged rows by the user's own solver."""

import warnings
from typing import Any

import cvxpy as cp
from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS

from cvar_opt._data.errors import ConvergenceWarning, TimeLimitError
from cvar_opt._data.inputs.checks import check_positive
from cvar_opt._solve.cvxpy.any_model.choice import NOT_SETTLED, NOTHING_TO_MERGE, choose
from cvar_opt._solve.cvxpy.any_model.result import CvxpyResult, Outcome, outcome_of, report
from cvar_opt._solve.cvxpy.any_model.rounds import GroupedRounds
from cvar_opt._solve.cvxpy.conic.backend import SolverBackend
from cvar_opt._solve.monitor import start_monitor

# Arguments of `Problem.solve` that change what a solve means.
_OTHER_MODES = "gp", "qcp", "nlp", "requires_grad", "method", "solver_path"


def solve_cvxpy(
    problem: cp.Problem,
    *,
    solver: str | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    verbose: bool = False,
    **options: Any,
) -> CvxpyResult:
    """Solve a CVXPY problem as ``problem.solve()`` does, but faster if it has a CVaR of many rows.

    Each ``cp.cvar``, ``cp.sum_largest``, ``cp.sum_smallest`` and `cvar_expression` of tall losses
    has its rows merged into groups, if they are affine or piecewise linear. That relaxes the model.
    The groups are split until the solver's answer holds on all rows. The problem gets its status
    and value, its variables their values and its constraints their duals, and nothing else in it
    changes.

    Merged or not, the model may be in any units. Each point is checked against the constraints,
    each held to its own size, and is solved again in better units if it fails.

    Parameters
    ----------
    problem : cvxpy.Problem
        Any convex one. Parameters count at their present values.
    solver : str, optional
        One of ``cp.installed_solvers()``. By default it is Clarabel, and CVXPY's choice for an
        integer model.
    tol : float, default 1e-6
        The gap to stop at, relative to the objective, and the most by which a constraint may
        be broken, relative to its size. An integer model stops at the solver's own gap.
    time_limit : float, optional
        In seconds. When it runs out the status is ``"user_limit"``, with the best feasible point.
        CVXPY's compilation and one iteration of the solver cannot be cut short.
    verbose : bool, default False
        Print a line for each round, or the solver's log for a model that is not merged.
    **options
        For the solver, as in ``problem.solve``. They override those that `tol` sets. The solver
        may see the model in other units, so prefer relative options to absolute ones.

    Returns
    -------
    CvxpyResult
        The `status`, the `objective` on all rows, and bounds on the optimum. The bounds rest on
        the solver, and are not a `Certificate`. An infeasible or unbounded model has CVXPY's
        status and infinite value.

    Raises
    ------
    TimeLimitError
        If `time_limit` runs out before there is a feasible point.
    cvxpy.SolverError
        If the solver fails, with its own message if it gave one.

    Warns
    -----
    ConvergenceWarning
        If the solve ends short of `tol`.

    Examples
    --------
    >>> import numpy as np
    >>> losses = np.random.default_rng(0).normal(size=(20_000, 3)) * [1, 2, 3]
    >>> w = cp.Variable(3, nonneg=True)
    >>> limits = [cp.sum(w) == 1, cp.norm(w) <= 0.7]
    >>> result = solve_cvxpy(cp.Problem(cp.Minimize(cp.cvar(losses @ w, 0.95)), limits))
    >>> result.status, round(result.objective, 3), w.value.round(2)
    ('optimal', 1.789, array([0.65, 0.24, 0.11]))
    """
    _check_call(problem, options)
    tol, monitor = check_positive(tol, "tol"), start_monitor(time_limit, verbose)
    backend = SolverBackend(_check_solver(solver), options, tol, monitor)
    backend.check_can_keep_time()
    if not problem.variables():
        value = float(problem.solve())
        return CvxpyResult(problem.status, value, value, value, 0.0, 0, NOTHING_TO_MERGE)
    outcome, count, reason = _solve(problem, backend)
    result = report(problem, outcome, count, reason)
    if result.status not in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
        state = f"a gap of {result.gap:.1e}" if outcome.is_feasible else "no feasible point"
        warnings.warn(
            f"{outcome.solver} stopped short of tol={tol:g}, with the status {result.status!r} "
            f"and {state}. {monitor.remedy}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result


def _solve(problem: cp.Problem, backend: SolverBackend) -> tuple[Outcome, int, str | None]:
    """Return the outcome, the number of rounds, and any reason why it was solved as written."""

    def as_written(reason: str) -> Outcome:
        backend.monitor.say(f"solving the model as written: {reason}")
        return outcome_of(backend.solve(problem), backend.tol)

    template = choose(problem)
    if isinstance(template, str):
        return as_written(template), 0, template
    rounds = GroupedRounds(template, backend)
    try:
        outcome = rounds.run()
    finally:
        for variable in problem.variables():  # a round's point must not pass for an answer
            variable.save_value(None)
    if outcome:
        return outcome, rounds.count, None
    try:
        return as_written(NOT_SETTLED), rounds.count, NOT_SETTLED
    except TimeLimitError:
        return rounds.at_time_limit(), rounds.count, None


def _check_call(problem: Any, options: dict[str, Any]) -> None:
    if not isinstance(problem, cp.Problem):
        raise ValueError(
            f"problem must be a cvxpy.Problem, got {type(problem).__module__}."
            f"{type(problem).__name__}. For a Problem of this package, call solve()."
        )
    for name in (name for name in _OTHER_MODES if name in options):
        raise ValueError(
            f"solve_cvxpy does not take {name}={options[name]!r}. Drop it, or call problem.solve()."
        )
    for parameter in (each for each in problem.parameters() if each.value is None):
        raise cp.error.ParameterError(
            f"The parameter {parameter.name()} has no value. Give it one."
        )


def _check_solver(solver: Any) -> str | None:
    """Return CVXPY's name for a solver. Its list is read, as `installed_solvers` is slow."""
    if solver is None:
        return None
    if not isinstance(solver, str) or solver.upper() not in INSTALLED_SOLVERS:
        raise ValueError(
            f"solver must be None or one of {', '.join(map(repr, INSTALLED_SOLVERS))}; got "
            f"{solver!r}. For another of CVXPY's solvers, install its package."
        )
    return solver.upper()
