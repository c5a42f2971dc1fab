"""Small portfolios, frontiers and caps."""

from functools import partial
from typing import Any

import numpy as np

import cvar_opt as co
from benchmarks.mandates import fortitudo
from benchmarks.mandates.fortitudo_files import load_views
from benchmarks.speed import data
from benchmarks.speed.adapters import cutting_planes, dual_lp, worst_rows
from benchmarks.speed.arrays import Floats
from benchmarks.speed.book import credit_book
from benchmarks.speed.everyday.work import Options, Work, certified
from benchmarks.speed.tasks import Portfolio
from cvar_opt.terms import CVaR, Linear

_BETA, _WINDOW, _FRONTIER_POINTS = 0.95, 1000, 100
_DUAL_LP = "HiGHS, dual LP"


def real_losses() -> Floats:
    """Return the daily losses, in per cent, of the 20 stocks in skfolio's S&P 500 data set."""
    from skfolio.datasets import load_sp500_dataset

    prices = load_sp500_dataset().to_numpy()
    return np.ascontiguousarray(100 * (1 - prices[1:] / prices[:-1]))


def factor(n_rows: int, n_assets: int, options: Options) -> Work:
    """The least CVaR of factor losses."""
    return _least_cvar(
        f"{n_rows:,} x {n_assets}, factor losses", [data.portfolio(n_rows, n_assets)]
    )


def real_windows(options: Options) -> Work:
    """The same on each of the windows into which the real prices divide."""
    losses = real_losses()
    ends = range(len(losses), _WINDOW, -_WINDOW)
    tasks = [Portfolio(losses[end - _WINDOW : end], _BETA, {}) for end in ends]
    return _least_cvar(f"{len(tasks)} windows of real prices, {_WINDOW:,} x 20", tasks)


def upper_bounds(options: Options) -> Work:
    """The same with at most 5% in any of 50 assets."""
    task = data.portfolio(200 if options.quick else 10_000, 50, twist=data.upper_bounds)
    work = _least_cvar(f"{len(task.losses):,} x 50, at most 5% in each", [task])
    return Work(work.title, work.ours, {"cutting planes": partial(_by, cutting_planes, [task])})


def frontier(options: Options) -> Work:
    """A whole frontier, beside the peer's time for its first point alone."""
    task = Portfolio(real_losses()[-_WINDOW:], _BETA, {})

    def ours() -> float:
        points = co.efficient_frontier(task.losses, _BETA, n_points=_FRONTIER_POINTS)
        return min(certified(point.certificate) for point in points)

    title = f"a frontier of {_FRONTIER_POINTS} points on the last such window"
    return Work(title, ours, {f"{_DUAL_LP}, one point": partial(_by, dual_lp, [task])})


def one_cap(options: Options) -> Work:
    """The best return, with the CVaR capped halfway from its least to that of the best asset."""
    losses = data.portfolio(1000, 20).losses
    means = losses.mean(axis=0)
    cap = (co.minimize_cvar(losses, _BETA).cvar + co.cvar(losses[:, means.argmin()], _BETA)) / 2

    def ours() -> float:
        solution = co.minimize(Linear(means), [CVaR(losses, _BETA) <= cap], lower=0, budget=1)
        return certified(solution.certificate)

    return Work("the best return under a CVaR cap, 1,000 x 20", ours)


def fortitudo_caps(options: Options) -> Work:
    """Fortitudo's problems with one cap and with two, in both views."""
    assert options.data is not None
    views = load_views(options.data)

    def ours() -> list[int]:
        problems = [(view, name) for view in views for name in ("cap", "two caps")]
        rows = [fortitudo.run(*each, quick=options.quick) for each in problems]
        if faults := [row["fault"] for row in rows if row["fault"]]:
            raise RuntimeError(faults[0])
        return [row["certified"] for row in rows]

    return Work("Fortitudo's 400 capped solves, 10,000 x 10", ours)


def book(options: Options) -> Work:
    """The most margin under three caps."""
    task = credit_book(*((500, 20) if options.quick else (20_000, 500)))
    return Work(
        "a credit book under three caps, {:,} x {}".format(*task.table.shape),
        lambda: certified(co.solve(task.problem()).certificate),
        {"HiGHS, worst rows": lambda: -task.margins @ np.asarray(worst_rows.solve(task, 1).x)},
    )


def _least_cvar(title: str, tasks: list[Portfolio]) -> Work:
    def ours() -> list[float]:
        solutions = (co.minimize_cvar(task.losses, task.beta, **task.limits) for task in tasks)
        return [certified(solution.certificate) for solution in solutions]

    return Work(title, ours, {_DUAL_LP: partial(_by, dual_lp, tasks)})


def _by(peer: Any, tasks: list[Portfolio]) -> list[float]:
    """Return the CVaR of each of a peer's answers, by a sort that adds little to its time."""
    figures = []
    for task in tasks:
        losses = np.sort(task.losses @ peer.solve(task, 1).x)
        figures.append(losses[round(task.beta * len(losses)) :].mean())
    return figures
