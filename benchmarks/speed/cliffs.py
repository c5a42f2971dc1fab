"""Inputs on which a solver can be far slower than on a benign problem of the same size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.speed.tasks import Answer, Portfolio
from cvar_opt import TimeLimitError, UnboundedError, cvar
from cvar_opt.datasets import make_scenarios


@dataclass(frozen=True)
class Cliff(Portfolio):
    """A portfolio that only we solve. It counts as certified if it has a right ending."""

    endings: tuple[str, ...] = ("optimal",)

    def answer(self) -> Answer:
        """Solve, and say how that ended."""
        try:
            ending = "optimal" if self.solve(self.losses).optimal else "not optimal"
        except UnboundedError:
            ending = "unbounded"
        except TimeLimitError:
            ending = "not optimal"
        return Answer(columns={"certified": ending in self.endings, "note": ending})


def benign(n_rows: int, n_assets: int, **limits: Any) -> Cliff:
    """Draw factor scenarios."""
    return Cliff(make_scenarios(n_rows, n_assets, random_state=0), limits=limits)


def defaults(n_rows: int, n_assets: int) -> Cliff:
    """Keep 85% of the margin of loans whose losses are nearly all zero."""
    rng = np.random.default_rng(0)
    chances, sizes = rng.uniform(2e-4, 0.02, n_assets), rng.lognormal(0, 1, n_assets)
    losses = (rng.random((n_rows, n_assets)) < chances * rng.gamma(1, 1, (n_rows, 1))) * sizes
    margins = sizes * chances * rng.uniform(1, 3, n_assets)
    floor = {"A_ub": -margins[None], "b_ub": [-0.85 * margins.sum()]}
    return Cliff(losses, 0.99, {"upper": 1.0, "budget": None} | floor)


def many_limits(n_rows: int, n_assets: int, *, for_asset: int) -> Cliff:
    """Cap the weight of many random tenths of the assets."""
    members = 1.0 * (np.random.default_rng(0).random((for_asset * n_assets, n_assets)) < 0.1)
    return benign(n_rows, n_assets, A_ub=members, b_ub=1.5 * members.mean(axis=1) + 0.01)


def ten_caps(n_rows: int, n_assets: int) -> Cliff:
    """Minimise the mean, with ten CVaRs capped at 0.9 of what equal weights have."""
    task = benign(n_rows, n_assets)
    equal = task.losses.mean(axis=1)
    caps = {level: 0.9 * cvar(equal, level) for level in np.linspace(0.5, 0.99, 10).tolist()}
    return replace(task, limits={"mean_weight": 1.0, "max_cvar": caps})


def importance(n_rows: int, n_assets: int) -> Cliff:
    """Draw a common shock four deviations out, and weigh the rows to undo that."""
    shocks = np.random.default_rng(0).normal(size=n_rows) + 4
    task = benign(n_rows, n_assets, sample_weight=np.exp(-4 * shocks))
    return replace(task, losses=task.losses + 0.01 * shocks[:, None])


def arbitrage(n_rows: int, n_assets: int) -> Cliff:
    """Allow short sales, with one asset that always loses less than another."""
    task = benign(n_rows, n_assets, lower=None)
    task.losses[:, 1] = task.losses[:, 0] - 0.001
    return replace(task, endings=("unbounded",))


def all_tied(n_rows: int, n_assets: int) -> Cliff:
    """Let long and short positions cancel, so that every row ties at the optimum, x = 0."""
    return benign(n_rows, n_assets, lower=None, budget=0.0)


def one_second(n_rows: int, n_assets: int) -> Cliff:
    """Give a slow solve a time limit."""
    task = benign(n_rows, n_assets, lower=None, time_limit=1.0)
    return replace(task, endings=("optimal", "not optimal"))
