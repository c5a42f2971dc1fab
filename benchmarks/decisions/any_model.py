"""`solve_cvxpy` beside ``problem.solve()``, on a mandate's limits and on losses with a kink."""

from collections.abc import Callable, Iterator

import cvxpy as cp
import numpy as np

from benchmarks.decisions.race import Race
from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.solve import solve_cvxpy
from cvar_opt.datasets import make_scenarios

# Rows and assets. The small models lie on both sides of the size at which merging starts.
_SIZES = (100, 10), (1_000, 20), (4_000, 20), (4_000, 50), (7_900, 100), (10_000, 50), (100_000, 50)
_QUICK_SIZES = (100, 5), (8_000, 5)
_KINKED_SIZE, _QUICK_KINKED_SIZE = (20_000, 20), (3_000, 5)


def races(quick: bool) -> Iterator[Race]:
    """Yield a race for each size. Both sides build the model afresh, and use Clarabel."""
    for n_rows, n_assets in _QUICK_SIZES if quick else _SIZES:
        yield _race("any CVXPY model", mandate, n_rows, n_assets)
    size = _QUICK_KINKED_SIZE if quick else _KINKED_SIZE
    yield _race("CVXPY model with a kink", with_shortfall, *size)


def mandate(losses: Floats) -> cp.Problem:
    """Return the least CVaR of a long-short book that starts from equal weights, its benchmark."""
    n_assets = losses.shape[1]
    held, w = np.full(n_assets, 1 / n_assets), cp.Variable(n_assets)
    root = np.linalg.cholesky(np.cov(losses, rowvar=False)).T
    limits = [
        cp.sum(w) == 1,
        cp.norm1(w) <= 1.3,
        cp.norm1(w - held) <= 1.0,
        cp.norm(root @ (w - held)) <= 0.004,
    ]
    return cp.Problem(cp.Minimize(cp.cvar(losses @ w, 0.95)), limits)


def with_shortfall(losses: Floats) -> cp.Problem:
    """Return the least CVaR of a loss, with a penalty where the gain misses a random payout."""
    payouts = np.random.default_rng(0).normal(0, 0.01, len(losses))
    w = cp.Variable(losses.shape[1], nonneg=True)
    total = losses @ w + 3 * cp.pos(payouts + losses @ w)
    return cp.Problem(cp.Minimize(cp.cvar(total, 0.95)), [cp.sum(w) == 1])


def _race(work: str, model: Callable[[Floats], cp.Problem], n_rows: int, n_assets: int) -> Race:
    losses = make_scenarios(n_rows, n_assets, random_state=0)

    def ours() -> float:
        problem = model(losses)
        solve_cvxpy(problem, solver="CLARABEL")
        return _optimum(problem)

    def as_written() -> float:
        problem = model(losses)
        problem.solve(solver="CLARABEL")
        return _optimum(problem)

    name = f"{work}, {n_rows:,} x {n_assets}"
    return Race(name, ours, {"as written, on Clarabel": as_written})


def _optimum(problem: cp.Problem) -> float:
    if problem.status != cp.OPTIMAL:
        raise RuntimeError(f"The status is {problem.status!r}.")
    return float(np.asarray(problem.value))
