"""The best long-only forecast, with a cap on the CVaR under each of four rival risk models."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.mandates.models import base
from cvar_opt._data.types import Floats
from cvar_opt.terms import CVaR, Linear

_BETA, _MODELS = 0.95, 4
_CAP = 0.9  # as a share of the CVaR of equal weights, under the same model


class FourCaps(base.Mandate):
    shape = 10_000, 50

    def __init__(self, n_rows: int, n_assets: int) -> None:
        matrices = [base.scenarios(n_rows, n_assets, seed) for seed in range(_MODELS)]
        self.models = {
            f"model {place}": (losses, _CAP * base.sorted_cvar(losses.mean(axis=1), _BETA))
            for place, losses in enumerate(matrices)
        }
        self.forecast = np.random.default_rng(4).normal(0.5, 0.25, n_assets)

    def solve(self) -> co.Solution:
        limits = {name: CVaR(losses, _BETA) <= cap for name, (losses, cap) in self.models.items()}
        return co.minimize(Linear(-self.forecast), limits, lower=0, budget=1, solver="native")

    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        x = cp.Variable(len(self.forecast), nonneg=True)
        caps = [base.cvxpy_cvar(losses @ x, _BETA) <= cap for losses, cap in self.models.values()]
        return cp.Problem(cp.Maximize(self.forecast @ x), [cp.sum(x) == 1, *caps]), x

    def evaluate(self, x: Floats) -> base.Evaluation:
        usage = {
            name: base.sorted_cvar(losses @ x, _BETA) / cap
            for name, (losses, cap) in self.models.items()
        }
        return base.Evaluation(-float(self.forecast @ x), usage, base.box_breach(x, 0))
