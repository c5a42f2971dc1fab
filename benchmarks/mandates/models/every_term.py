"""A long-short rebalance with every kind of term, on more scenarios than a peer can take."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.mandates.models import base
from cvar_opt._data.types import Floats
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

_BETAS, _BETA_BEHIND = (0.95, 0.99), 0.9
_TURNOVER, _GROSS, _LOWER = 0.6, 1.1, -0.1
# The caps, as shares of the index's own volatility, CVaR and mean return.
_VOLATILITY, _BEHIND, _RETURN = 0.82, 0.25, 1.2


class EveryTerm(base.Mandate):
    shape = 1_000_000, 50
    peers = ()

    def __init__(self, n_rows: int, n_assets: int) -> None:
        rng = np.random.default_rng(5)
        self.losses = base.scenarios(n_rows, n_assets)
        self.held = rng.dirichlet(np.full(n_assets, 2.0))
        self.index = self.losses.mean(axis=1)
        self.forecast = rng.normal(0.5, 0.25, n_assets)
        self.fees, self.impact = rng.uniform(0.05, 0.3, n_assets), rng.uniform(0.5, 2, n_assets)
        self.covariance = np.cov(self.losses, rowvar=False)
        self.max_variance = _VOLATILITY**2 * float(self.index.var(ddof=1))
        self.max_behind = _BEHIND * base.sorted_cvar(self.index, _BETA_BEHIND)
        self.max_mean = _RETURN * float(self.index.mean())

    def solve(self) -> co.Solution:
        objective = (
            0.5 * CVaR(self.losses, _BETAS[0])
            + 0.5 * CVaR(self.losses, _BETAS[1])
            + Linear(-self.forecast)
            + Absolute(self.fees, center=self.held)
            + Quadratic(self.impact, center=self.held)
        )
        behind = CVaR(co.LinearLoss(self.losses, offset=-self.index), _BETA_BEHIND)
        limits = {
            "turnover": Absolute(center=self.held) <= _TURNOVER,
            "gross": Absolute() <= _GROSS,
            "variance": Quadratic(self.covariance) <= self.max_variance,
            "behind": behind <= self.max_behind,
            "mean": Mean(self.losses) <= self.max_mean,
        }
        return co.minimize(objective, limits, lower=_LOWER, budget=1, solver="native")

    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        x, losses = cp.Variable(len(self.held)), cp.Variable(len(self.index))
        trades = x - self.held
        objective = (
            0.5 * base.cvxpy_cvar(losses, _BETAS[0])
            + 0.5 * base.cvxpy_cvar(losses, _BETAS[1])
            - self.forecast @ x
            + self.fees @ cp.abs(trades)
            + self.impact @ cp.square(trades)
        )
        constraints = [
            losses == self.losses @ x,
            cp.sum(x) == 1,
            x >= _LOWER,
            cp.norm1(trades) <= _TURNOVER,
            cp.norm1(x) <= _GROSS,
            cp.quad_form(x, self.covariance) <= self.max_variance,
            base.cvxpy_cvar(losses - self.index, _BETA_BEHIND) <= self.max_behind,
            self.losses.mean(axis=0) @ x <= self.max_mean,
        ]
        return cp.Problem(cp.Minimize(objective), constraints), x

    def evaluate(self, x: Floats) -> base.Evaluation:
        losses, trades = self.losses @ x, x - self.held
        risk = np.mean([base.sorted_cvar(losses, beta) for beta in _BETAS])
        costs = self.fees @ np.abs(trades) + self.impact @ trades**2
        usage = {
            "turnover": np.abs(trades).sum() / _TURNOVER,
            "gross": np.abs(x).sum() / _GROSS,
            "variance": x @ self.covariance @ x / self.max_variance,
            "behind": base.sorted_cvar(losses - self.index, _BETA_BEHIND) / self.max_behind,
            "mean": 1 + (losses.mean() - self.max_mean) / abs(self.max_mean),  # of either sign
        }
        objective = float(risk + costs - self.forecast @ x)
        return base.Evaluation(objective, usage, base.box_breach(x, _LOWER))
