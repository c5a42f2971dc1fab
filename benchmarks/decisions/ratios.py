"""The best ratio and risk parity, beside CVXPY.

Each has two peers: the model as it is usually written, and its dual, which has only a row for each
asset and is several times as fast. Each gets the fastest of Clarabel, HiGHS, ECOS and SCS, at a
tolerance that reaches six digits.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.decisions.race import Race
from cvar_opt._data.types import Floats
from cvar_opt._portfolio.parity import risk_parity
from cvar_opt._portfolio.ratio.maximize import maximize_ratio

_BETA = 0.95
# At its default of 1e-8, Clarabel's parity weights are out by 2e-5.
_CLARABEL = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
_SCS = dict.fromkeys(("eps_abs", "eps_rel"), 1e-7)


def races(quick: bool) -> Iterator[Race]:
    """Yield both decisions, on assets that share factors and on independent ones."""
    shape = (300, 5) if quick else (10_000, 50)
    for kind in ("factor", "independent"):
        losses = co.datasets.make_scenarios(*shape, kind=kind, random_state=0)
        size = f"{shape[0]:,} x {shape[1]}, {kind}"
        peers = {"CVXPY, Clarabel": _ratio_primal, "CVXPY's dual, HiGHS": _ratio_dual}
        yield Race(
            f"best ratio, {size}",
            partial(_our_ratio, losses),
            {name: partial(peer, losses) for name, peer in peers.items()},
        )
        peers = {"CVXPY, Clarabel": _parity_primal, "CVXPY's dual, SCS": _parity_dual}
        yield Race(
            f"risk parity, {size}",
            partial(_our_parity, losses),
            {name: partial(peer, losses) for name, peer in peers.items()},
        )


def _our_ratio(losses: Floats) -> Floats:
    solution = maximize_ratio(losses, _BETA)
    _check(solution)
    return np.array([solution.ratio])


def _our_parity(losses: Floats) -> Floats:
    solution = risk_parity(losses, _BETA)
    _check(solution)
    return solution.x


def _check(solution: co.Solution) -> None:
    if not solution.certificate.optimal:
        raise RuntimeError(f"Not certified: {solution.certificate}")


def _ratio_primal(losses: Floats) -> Floats:
    """Charnes and Cooper's form: the least CVaR for a fixed return."""
    losses = losses / losses.std()
    returns, y = -losses.mean(axis=0), cp.Variable(losses.shape[1], nonneg=True)
    least = _solve(cp.Minimize(_cvar(losses, y)), [returns @ y == returns.max()], "CLARABEL")
    return np.array([returns.max() / least])


def _ratio_dual(losses: Floats) -> Floats:
    """The most that tail weights can make every asset lose, for each unit of its return."""
    n_tail = (1 - _BETA) * len(losses)
    q, price = cp.Variable(len(losses), bounds=[0, 1 / n_tail]), cp.Variable()
    constraints = [losses.T @ q >= price * -losses.mean(axis=0), cp.sum(q) == 1]
    return np.array([1 / _solve(cp.Maximize(price), constraints, "HIGHS")])


def _parity_primal(losses: Floats) -> Floats:
    y = cp.Variable(losses.shape[1])
    objective = _cvar(losses / losses.std(), y) - cp.mean(cp.log(y))
    _solve(cp.Minimize(objective), [], "CLARABEL", **_CLARABEL)
    return _normalized(y.value)


def _parity_dual(losses: Floats) -> Floats:
    """Each weight is in inverse proportion to the asset's mean loss under the best tail weights."""
    n_tail = (1 - _BETA) * len(losses)
    shares, slopes = cp.Variable(len(losses), bounds=[0, 1]), cp.Variable(losses.shape[1])
    scaled = losses.T / (n_tail * losses.std())
    constraints = [slopes == scaled @ shares, cp.sum(shares) / n_tail == 1]
    _solve(cp.Maximize(cp.sum(cp.log(slopes))), constraints, "SCS", **_SCS)
    return _normalized(1 / np.asarray(slopes.value))


def _cvar(losses: Floats, y: cp.Variable) -> cp.Expression:
    alpha = cp.Variable()
    return alpha + cp.mean(cp.pos(losses @ y - alpha)) / (1 - _BETA)


def _solve(objective: Any, constraints: list[Any], solver: str, **options: float) -> float:
    problem = cp.Problem(objective, constraints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the race measures how accurate the answer is
        problem.solve(solver=solver, **options)
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise RuntimeError(f"{solver} ended with the status {problem.status!r}.")
    return float(np.asarray(problem.value))


def _normalized(y: Any) -> Floats:
    return np.asarray(y / y.sum())
