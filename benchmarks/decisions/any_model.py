"""`solve_cvxpy` beside ``problem.solve()``, on gross, turnover and tracking-error limits."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from benchmarks.decisions.race import Race
from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.solve import solve_cvxpy
from cvar_opt.datasets import make_scenarios

# Rows and assets. The small models lie on both sides of the size at which merging starts.
_SIZES = (100, 10), (1_000, 20), (4_000, 20), (4_000, 50), (10_000, 50), (100_000, 50)
_QUICK_SIZES = (100, 5), (8_000, 5)


def races(quick: bool) -> Iterator[Race]:
    """Yield a race for each size. Both sides build the model afresh, and use Clarabel."""
    for n_rows, n_assets in _QUICK_SIZES if quick else _SIZES:
        yield _race(make_scenarios(n_rows, n_assets, random_state=0))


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


def _race(losses: Floats) -> Race:
    def ours() -> float:
        problem = mandate(losses)
        solve_cvxpy(problem, solver="CLARABEL")
        return _optimum(problem)

    def as_written() -> float:
        problem = mandate(losses)
        problem.solve(solver="CLARABEL")
        return _optimum(problem)

    name = f"any CVXPY model, {len(losses):,} x {losses.shape[1]}"
    return Race(name, ours, {"as written, on Clarabel": as_written})


def _optimum(problem: cp.Problem) -> float:
    if problem.status != cp.OPTIMAL:
        raise RuntimeError(f"The status is {problem.status!r}.")
    return float(np.asarray(problem.value))
