"""Portfolios: least CVaR over weights on assets."""

from typing import Any

import numpy as np

from cvar_opt._data.inputs.names import is_named, per_variable
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.risk.atoms import Sample
from cvar_opt._solve.solution.solution import Solution
from cvar_opt._solve.solve import solve_by, start_monitor


def minimize_cvar(
    losses: Any,
    beta: float = 0.95,
    *,
    sample_weight: Any = None,
    names: Any = None,
    mean_weight: float = 0.0,
    l2: Any = 0.0,
    lower: Any = 0.0,
    upper: Any = None,
    budget: float | None = 1.0,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    max_mean: float | None = None,
    max_cvar: Any = None,
    max_assets: int | None = None,
    min_position: Any = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    warm_start: Any = None,
    verbose: bool = False,
) -> Solution:
    """Find the weights x that minimise the CVaR of ``losses @ x``, and certify them.

    The objective is ``mean_weight * mean + (1 - mean_weight) * CVaR_beta + l2 * ||x||^2``. By
    default the weights are not negative and sum to 1.

    Parameters
    ----------
    losses : array-like of shape (scenarios, assets), or a loss such as LinearLoss
        Larger is worse, so pass ``-returns``. A DataFrame's columns name the assets. Float32,
        memory-mapped, Dask and GPU arrays are used where they lie.
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 the mean and 1 the maximum.
    sample_weight : array-like of shape (scenarios,), optional
        Relative probabilities. A Series is matched to a DataFrame's rows by its index. Rows of zero
        weight are ignored.
    names : sequence of length assets, optional
        The assets' names, for a matrix that cannot carry them: an array, a memory map, or a sparse,
        Dask or GPU array. The matrix is not copied.
    mean_weight : float, default 0
        The mean's share of the objective, from 0 to 1.
    l2 : float or one for each asset, default 0
        The ridge, in the units of the losses.
    lower, upper : float, array-like, dict, Series or None, default 0 and None
        Bounds on the weights; None is no bound. A dict or a Series goes by name, and the assets
        that it leaves out keep the default.
    budget : float or None, default 1
        The sum of the weights.
    A_ub, b_ub, A_eq, b_eq : array-like, optional
        ``A_ub @ x <= b_ub`` and ``A_eq @ x == b_eq``. A DataFrame's columns are matched by name.
    max_mean : float, optional
        A cap on the mean loss: minus the least expected return.
    max_cvar : dict, optional
        Caps on CVaR, as ``{level: cap}``.
    max_assets : int, optional
        The most assets to hold.
    min_position : float, array-like, dict or Series, optional
        Each weight is zero or at least this large, long or short. Either of these two calls for
        a search, which can take long: see `time_limit`.
    solver, tol, time_limit, warm_start, verbose
        As in `solve`, which also lists the errors.

    Returns
    -------
    Solution
        That of `solve`, for the `Problem` that these arguments state.

    Examples
    --------
    >>> solution = minimize_cvar([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75)
    >>> solution.x.round(4), round(solution.cvar, 4), solution.certificate.optimal
    (array([0.3333, 0.6667]), 1.3333, True)
    """
    monitor = start_monitor(time_limit, verbose)
    problem = portfolio_problem(
        losses, beta, sample_weight=sample_weight, names=names, mean_weight=mean_weight, l2=l2,
        lower=lower, upper=upper, budget=budget, A_ub=A_ub, b_ub=b_ub, A_eq=A_eq, b_eq=b_eq,
        max_mean=max_mean, max_cvar=max_cvar, max_assets=max_assets, min_position=min_position,
    )  # fmt: skip
    return solve_by(problem, solver, tol, monitor, warm_start)[0]


def portfolio_problem(
    losses: Any, beta: float, *, sample_weight: Any, lower: Any, names: Any = None, **options: Any
) -> Problem:
    """Build a `Problem` in which the assets that `lower` does not name stay long only."""
    sample = Sample(losses, sample_weight, names)
    if is_named(lower):
        assets = sample.loss._variables
        named = per_variable(dict.fromkeys(lower.keys(), 1), "lower", assets, 0.0) > 0
        lower = np.where(named, per_variable(lower, "lower", assets, -np.inf), 0.0)
    return Problem(sample, beta, lower=lower, **options)
