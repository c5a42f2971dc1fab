"""The figures of `Backtest.summary`."""

import math
from typing import NamedTuple

import numpy as np

from cvar_opt._data.measures import cvar
from cvar_opt._data.types import Floats


class Promise(NamedTuple):
    """What a rule's solution said of the loss of one row, or NaN if it said nothing."""

    beta: float = math.nan
    cvar: float = math.nan
    value_at_risk: float = math.nan


NO_PROMISE = Promise()


def wealth_and_drawdown(losses: Floats) -> tuple[Floats, Floats]:
    """Return the wealth after each row, from 1, and the share of its peak that it has lost."""
    wealth = np.maximum(np.cumprod(1 - losses), 0)
    return wealth, 1 - wealth / np.maximum(np.maximum.accumulate(wealth), 1)


def performance(losses: Floats, in_year: float, risk_free: float) -> dict[str, float]:
    """Return the figures that any series of losses has."""
    (wealth, drawdown), (mean, volatility) = wealth_and_drawdown(losses), _annual(losses, in_year)
    with np.errstate(over="ignore"):
        growth = wealth[-1] ** (in_year / len(losses)) - 1
    return {
        "annual return": growth,
        "annual mean": mean,
        "annual volatility": volatility,
        "Sharpe ratio": (mean - risk_free) / (volatility or math.nan),
        "largest drawdown": drawdown.max(),
    }


def against(losses: Floats, benchmark: Floats, in_year: float) -> dict[str, float]:
    """Return the figures of the difference from a benchmark."""
    mean, error = _annual(losses - benchmark, in_year)
    return {"tracking error": error, "information ratio": mean / (error or math.nan)}


def tail(losses: Floats, promises: Floats, beta: float) -> dict[str, float]:
    """Set the tail beside the `Promise` for each row, where that is at this level."""
    from scipy import special  # SciPy is slow to import

    is_promised = promises[:, 0] == beta
    promised = breaches = expected = p_value = math.nan
    if count := np.count_nonzero(is_promised):
        promised, expected = promises[is_promised, 1].mean(), count * (1 - beta)
        breaches = float((losses > promises[:, 2])[is_promised].sum())
        # Kupiec's (1995) likelihood ratio of the share of breaches to the promised share.
        ratio = special.rel_entr([breaches, count - breaches], [expected, count - expected]).sum()
        p_value = special.chdtrc(1, max(2 * ratio, 0))
    return {
        "CVaR promised": promised,
        "CVaR realised": cvar(losses, beta),
        "VaR breaches": breaches,
        "VaR breaches expected": expected,
        "Kupiec p-value": p_value,
    }


def _annual(losses: Floats, in_year: float) -> tuple[float, float]:
    """Return the mean and the standard deviation of the returns."""
    deviation = losses.std(ddof=1) * (np.ptp(losses) > 0) if len(losses) > 1 else math.nan
    return float(-losses.mean() * in_year), float(deviation * math.sqrt(in_year))
