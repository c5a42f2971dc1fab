"""Each piece of work, by the name that ``--only`` matches."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from benchmarks.speed.everyday import portfolios, positions, specialists
from benchmarks.speed.everyday.work import Options, Work, take_turn

WORKS: dict[str, Callable[[Options], Work]] = {
    "factor-100x10": partial(portfolios.factor, 100, 10),
    "factor-1e3x20": partial(portfolios.factor, 1000, 20),
    "real-windows": portfolios.real_windows,
    "frontier": portfolios.frontier,
    "upper-bounds": portfolios.upper_bounds,
    "one-cap": portfolios.one_cap,
    "fortitudo": portfolios.fortitudo_caps,
    "book": portfolios.book,
    "few-stocks": positions.few_stocks,
    "long-short": positions.long_short,
    "neutral": positions.neutral,
    "infeasible-turnover": positions.too_few_for_turnover,
    "infeasible-sectors": positions.too_few_for_sectors,
    "quantile-5e3x10": partial(specialists.quantile_regression, 5000, 10),
    "quantile-1e5x10": partial(specialists.quantile_regression, 100_000, 10),
    "quantile-1e5x50": partial(specialists.quantile_regression, 100_000, 50),
    "quantile-1e6x10": partial(specialists.quantile_regression, 1_000_000, 10),
    "quadratic-1e3": partial(specialists.quadratic_portfolio, 1000),
    "quadratic-1e4": partial(specialists.quadratic_portfolio, 10_000),
}


@lru_cache(maxsize=1)
def make(name: str, options: Options) -> Work:
    """Draw or load the inputs of one. It raises `ImportError` if it needs a missing package."""
    return WORKS[name](options)


def our_turn(name: str, options: Options) -> tuple[float, Any]:
    """Take a turn with whichever release this process has imported."""
    return take_turn(make(name, options).ours)
