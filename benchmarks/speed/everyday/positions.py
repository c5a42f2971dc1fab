"""Short positions under a gross limit, and limits on the number of assets."""

from functools import partial
from typing import Any

import numpy as np

import cvar_opt as co
from benchmarks.speed.adapters.integer_program import by_highs
from benchmarks.speed.everyday.portfolios import real_losses
from benchmarks.speed.everyday.work import Options, Work, certified
from cvar_opt.datasets import make_scenarios
from cvar_opt.terms import Absolute, CVaR, Linear

_BY_HAND = "ours, split into long and short by hand"
_PATIENCE = 30.0  # seconds, for a release that finds no proof


def few_stocks(options: Options) -> Work:
    """At most 6 of the 20 real stocks, in each of the last three windows."""
    losses, n_rows = real_losses(), 100 if options.quick else 2500
    windows = np.split(losses[-3 * n_rows :], 3)
    return Work(
        f"at most 6 of 20 real stocks, 3 windows of {n_rows:,} rows",
        lambda: [certified(co.minimize_cvar(each, max_assets=6).certificate) for each in windows],
        {"HiGHS, integer program": lambda: [by_highs(each, 0.95, 6).objective for each in windows]},
    )


def long_short(options: Options) -> Work:
    """130/30 with no bounds, on a year of days."""
    losses = make_scenarios(250, 20 if options.quick else 1000, random_state=0)
    both, signs = np.hstack([losses, -losses]), np.repeat([1.0, -1.0], losses.shape[1])
    return Work(
        "130/30 under a gross limit, {} x {:,}".format(*losses.shape),
        lambda: _optimum(CVaR(losses), [Absolute() <= 1.6], budget=1),
        {_BY_HAND: lambda: _optimum(CVaR(both), [Linear(1) <= 1.6, Linear(signs) == 1], lower=0)},
    )


def neutral(options: Options) -> Work:
    """Market neutral, with a forecast of the returns."""
    losses = make_scenarios(*((200, 20) if options.quick else (5000, 2000)), random_state=0)
    forecast = np.random.default_rng(0).normal(0, 2e-3, losses.shape[1])
    both, signs = np.hstack([losses, -losses]), np.repeat([1.0, -1.0], losses.shape[1])

    def by_hand() -> float:
        objective = 0.1 * CVaR(both) - Linear(signs * np.tile(forecast, 2))
        return _optimum(objective, [Linear(1) <= 2, Linear(signs) == 0], lower=0)

    return Work(
        "market neutral under a gross limit, {:,} x {:,}".format(*losses.shape),
        lambda: _optimum(0.1 * CVaR(losses) - Linear(forecast), [Absolute() <= 2], budget=0),
        {_BY_HAND: by_hand},
    )


def too_few_for_turnover(options: Options) -> Work:
    """Selling 20 of 30 equal holdings is a turnover of 4/3, and 0.5 is allowed."""
    losses, limits = make_scenarios(500, 30, random_state=0), [Absolute(center=1 / 30) <= 0.5]
    title = "proof that 10 of 30 assets cannot meet a turnover limit"
    return Work(title, partial(_is_infeasible, losses, limits, 10))


def too_few_for_sectors(options: Options) -> Work:
    """Five assets cannot meet floors in six sectors."""
    floors = [Linear(1.0 * (np.arange(60) % 6 == sector)) >= 0.05 for sector in range(6)]
    title = "proof that 5 of 60 assets cannot cover six sectors"
    return Work(title, partial(_is_infeasible, make_scenarios(500, 60, random_state=0), floors, 5))


def _optimum(objective: Any, limits: list[Any], **options: Any) -> float:
    return certified(co.minimize(objective, limits, **options).certificate)


def _is_infeasible(losses: Any, limits: list[Any], most: int) -> float:
    """Return 1 for a proof, and 0 if the time runs out."""
    try:
        co.minimize(CVaR(losses), limits, lower=0, budget=1, max_assets=most, time_limit=_PATIENCE)
    except co.InfeasibleError:
        return 1.0
    except co.TimeLimitError:
        return 0.0
    raise RuntimeError("An infeasible problem was solved.")
