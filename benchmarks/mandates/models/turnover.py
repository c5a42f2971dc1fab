"""Rebalance a long-only portfolio: least CVaR plus fees, under a limit on turnover."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.mandates.models import base
from cvar_opt._data.types import Floats
from cvar_opt.terms import Absolute, CVaR

_BETA, _TURNOVER = 0.95, 0.2


class Turnover(base.Mandate):
    shape = 2520, 300

    def __init__(self, n_rows: int, n_assets: int) -> None:
        rng = np.random.default_rng(1)
        self.losses = base.scenarios(n_rows, n_assets)
        self.held = rng.dirichlet(np.full(n_assets, 2.0))
        self.fees = rng.uniform(0.05, 0.3, n_assets)

    def solve(self) -> co.Solution:
        objective = CVaR(self.losses, _BETA) + Absolute(self.fees, center=self.held)
        limits = {"turnover": Absolute(center=self.held) <= _TURNOVER}
        return co.minimize(objective, limits, lower=0, budget=1, solver="native")

    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        x = cp.Variable(len(self.held), nonneg=True)
        trades = cp.abs(x - self.held)
        objective = base.cvxpy_cvar(self.losses @ x, _BETA) + self.fees @ trades
        return cp.Problem(cp.Minimize(objective), [cp.sum(x) == 1, cp.sum(trades) <= _TURNOVER]), x

    def evaluate(self, x: Floats) -> base.Evaluation:
        trades = np.abs(x - self.held)
        objective = base.sorted_cvar(self.losses @ x, _BETA) + float(self.fees @ trades)
        usage = {"turnover": trades.sum() / _TURNOVER}
        return base.Evaluation(objective, usage, base.box_breach(x, 0))
