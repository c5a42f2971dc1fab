"""A 130/30 fund: the best forecast, with caps on variance and on the CVaR behind a benchmark."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.mandates.models import base
from cvar_opt._data.types import Floats
from cvar_opt.terms import Absolute, CVaR, Linear, Quadratic

_BETA, _GROSS, _LOWER = 0.95, 1.6, -0.1
# The caps, as shares of the benchmark's own volatility and CVaR.
_VOLATILITY, _BEHIND = 0.95, 0.3


class LongShort(base.Mandate):
    shape = 10_000, 50
    peers = ("clarabel",)

    def __init__(self, n_rows: int, n_assets: int) -> None:
        rng = np.random.default_rng(2)
        self.losses = base.scenarios(n_rows, n_assets)
        self.index = self.losses @ rng.dirichlet(np.full(n_assets, 2.0))
        self.forecast = rng.normal(0.5, 0.25, n_assets)
        self.covariance = np.cov(self.losses, rowvar=False)
        self.max_variance = _VOLATILITY**2 * float(self.index.var(ddof=1))
        self.max_behind = _BEHIND * base.sorted_cvar(self.index, _BETA)

    def solve(self) -> co.Solution:
        behind = CVaR(co.LinearLoss(self.losses, offset=-self.index), _BETA)
        limits = {
            "gross": Absolute() <= _GROSS,
            "variance": Quadratic(self.covariance) <= self.max_variance,
            "behind": behind <= self.max_behind,
        }
        return co.minimize(Linear(-self.forecast), limits, lower=_LOWER, budget=1, solver="native")

    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        x = cp.Variable(len(self.forecast))
        constraints = [
            cp.sum(x) == 1,
            x >= _LOWER,
            cp.norm1(x) <= _GROSS,
            cp.quad_form(x, self.covariance) <= self.max_variance,
            base.cvxpy_cvar(self.losses @ x - self.index, _BETA) <= self.max_behind,
        ]
        return cp.Problem(cp.Maximize(self.forecast @ x), constraints), x

    def evaluate(self, x: Floats) -> base.Evaluation:
        usage = {
            "gross": np.abs(x).sum() / _GROSS,
            "variance": x @ self.covariance @ x / self.max_variance,
            "behind": base.sorted_cvar(self.losses @ x - self.index, _BETA) / self.max_behind,
        }
        return base.Evaluation(-float(self.forecast @ x), usage, base.box_breach(x, _LOWER))
