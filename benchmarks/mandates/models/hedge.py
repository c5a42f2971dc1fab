"""Hedge a fixed book with other instruments: least CVaR plus fees, with no bounds and no budget."""

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.mandates.models import base
from cvar_opt._data.types import Floats
from cvar_opt.terms import Absolute, CVaR

_BETA, _BOOK_ASSETS = 0.95, 20


class Hedge(base.Mandate):
    shape = 20_000, 30

    def __init__(self, n_rows: int, n_assets: int) -> None:
        rng = np.random.default_rng(3)
        market = base.scenarios(n_rows, n_assets + _BOOK_ASSETS)
        self.losses = market[:, :n_assets].copy()
        self.book = market[:, n_assets:] @ rng.dirichlet(np.full(_BOOK_ASSETS, 2.0))
        self.fees = rng.uniform(0.02, 0.1, n_assets)

    def solve(self) -> co.Solution:
        risk = CVaR(co.LinearLoss(self.losses, offset=self.book), _BETA)
        return co.minimize(risk + Absolute(self.fees), solver="native")

    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        x = cp.Variable(len(self.fees))
        risk = base.cvxpy_cvar(self.losses @ x + self.book, _BETA)
        return cp.Problem(cp.Minimize(risk + self.fees @ cp.abs(x))), x

    def evaluate(self, x: Floats) -> base.Evaluation:
        risk = base.sorted_cvar(self.losses @ x + self.book, _BETA)
        return base.Evaluation(risk + float(self.fees @ np.abs(x)), {})
