"""A backtest with fees and a limit on turnover, beside a CVXPY loop that is compiled once."""

from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.decisions.race import Race
from cvar_opt._data.types import Floats

_BETA, _FEE, _STEP = 0.95, 0.001, 21
_TURNOVER = 0.05  # tight enough to bind at many of the rebalances
_PER_CENT = 100  # general solvers want data near 1
_SOLVERS = ("CLARABEL", "ECOS", "HIGHS")


def races(quick: bool) -> Iterator[Race]:
    """Yield the backtest. Its figures are the optima, each of which rests on all earlier trades."""
    n_rebalances, window, n_assets = (4, 100, 5) if quick else (350, 1000, 20)
    losses = co.datasets.make_scenarios(window + n_rebalances * _STEP, n_assets, random_state=0)
    solvers = [name for name in _SOLVERS if name in cp.installed_solvers()]
    yield Race(
        f"{n_rebalances} rebalances of {window:,} x {n_assets}, with fees and a turnover limit",
        partial(_ours, losses, window),
        {f"CVXPY (DPP), {name}": partial(_in_cvxpy, losses, window, name) for name in solvers},
    )


def _ours(losses: Floats, window: int) -> Floats:
    model = co.CVaRPortfolio(_BETA, fees=_FEE, max_turnover=_TURNOVER, solver="native")
    equal = np.full(losses.shape[1], 1 / losses.shape[1])
    backtest = co.walk_forward(losses, model, window=window, step=_STEP, fees=_FEE, held=equal)
    optima = [each.objective for each in backtest.certificates if each and each.optimal]
    if len(optima) < len(backtest.certificates):
        raise RuntimeError("A rebalance is not certified.")
    return np.array(optima)


def _in_cvxpy(losses: Floats, window: int, solver: str) -> Floats:
    n_assets = losses.shape[1]
    past, held = cp.Parameter((window, n_assets)), cp.Parameter(n_assets)
    x, alpha = cp.Variable(n_assets, nonneg=True), cp.Variable()
    risk = alpha + cp.sum(cp.pos(past @ x - alpha)) / ((1 - _BETA) * window)
    turnover = cp.norm1(x - held)
    problem = cp.Problem(
        cp.Minimize(risk + _PER_CENT * _FEE * turnover), [cp.sum(x) == 1, turnover <= _TURNOVER]
    )
    held.value, optima = np.full(n_assets, 1 / n_assets), []
    for row in range(window, len(losses), _STEP):
        past.value = _PER_CENT * losses[row - window : row]
        optimum = problem.solve(solver=solver, enforce_dpp=True, warm_start=True)
        if problem.status != cp.OPTIMAL:
            raise RuntimeError(f"{solver} ended as {problem.status} at row {row}.")
        optima.append(optimum / _PER_CENT)
        grown = x.value * np.prod(1 - losses[row : row + _STEP], axis=0)
        held.value = grown / grown.sum()
    return np.array(optima)
