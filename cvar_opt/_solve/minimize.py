"""`minimize`: any sum of terms, under limits on terms."""

from typing import Any

from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.algebra import Expression
from cvar_opt._solve.monitor import start_monitor
from cvar_opt._solve.solution.solution import Solution
from cvar_opt._solve.solve import solve_once


def minimize(
    objective: Expression,
    subject_to: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    budget: float | None = None,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    max_assets: int | None = None,
    min_position: Any = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    warm_start: Any = None,
    verbose: bool = False,
) -> Solution:
    """Minimise a sum of terms under limits on terms, and certify the answer.

    Unlike `minimize_cvar`, it has no bound and no budget unless they are given.

    Parameters
    ----------
    objective : a term or a sum of terms
        From `cvar_opt.terms`. Variables are matched by name wherever terms have names.
    subject_to : list or dict of limits, optional
        Each is ``terms <= number``, or ``>=`` or ``==`` for linear terms. A dict's keys, or a
        list's positions, name the limits in `shadow_prices` and in errors.
    lower, upper : float, array-like, dict or Series, optional
        Bounds. A dict or a Series goes by name, and leaves the other variables unbounded.
    budget : float, optional
        The sum of x.
    A_ub, b_ub, A_eq, b_eq : array-like, optional
        ``A_ub @ x <= b_ub`` and ``A_eq @ x == b_eq``. A DataFrame's columns are matched by name.
    max_assets : int, optional
        The most variables that may be other than zero.
    min_position : float, array-like, dict or Series, optional
        Each variable is zero or at least this large, long or short. Either of these two calls for
        a search, which can take long: see `time_limit`.
    solver, tol, time_limit, warm_start, verbose
        As in `solve`, which also lists the errors.

    Returns
    -------
    Solution
        That of `solve`, for the problem that `Problem.from_terms` states.

    Examples
    --------
    >>> from cvar_opt.terms import Absolute, CVaR
    >>> risk, turnover = CVaR([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75), Absolute(center=[1, 0])
    >>> solution = minimize(risk, {"turnover": turnover <= 1}, lower=0, budget=1)
    >>> solution.x.round(4), round(solution.shadow_prices["turnover"], 4)
    (array([0.5, 0.5]), -2.0)
    """
    monitor = start_monitor(time_limit, verbose)
    problem = Problem.from_terms(
        objective, subject_to, lower=lower, upper=upper, budget=budget,
        A_ub=A_ub, b_ub=b_ub, A_eq=A_eq, b_eq=b_eq,
        max_assets=max_assets, min_position=min_position,
    )  # fmt: skip
    return solve_once(problem, solver, tol, monitor, warm_start)
