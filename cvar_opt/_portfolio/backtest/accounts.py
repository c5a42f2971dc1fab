"""What a portfolio pays to trade, and what becomes of it when it is left alone.

Weights are fractions of wealth, and the rest of 1 is cash that earns nothing. Between trades the
number of shares is fixed, so each position compounds with its asset and the cash stays as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import check_number
from cvar_opt._data.inputs.names import per_variable
from cvar_opt._data.types import Floats, Mask

NEGLIGIBLE = 1e-7  # of wealth: the default tol, to which weights meet their bounds and budget
MOST_HELD = 10  # times the wealth: few books have more leverage, and most in per cent do


@dataclass(frozen=True, eq=False)
class Period:
    """One trade, and the rows until the next. `holdings` has the weights as each row begins.

    `held` has them after the last row, or is None if that row ended in ruin. `ended` has the row,
    the column and the weight of each holding that became cash. `freed` is their size at the end.
    """

    turnover: float
    fee: float
    losses: Floats
    holdings: Floats
    held: Floats | None
    ended: list[tuple[int, int, float]]
    freed: float


def read_fees(fees: Any, assets: Sequence[Any]) -> Floats:
    """Return each asset's cost of trading one unit of weight."""
    rates = per_variable(fees, "fees", assets, 0.0)
    check_number(rates.min(), "fees", minimum=0)
    return rates


def around_halts(weights: Floats, held: Floats, halted: Mask) -> Floats:
    """Return what can be done of a trade while some assets are halted.

    Their holdings stay. If the purchases then need more borrowing than the rule meant to do, all
    are cut in proportion.
    """
    possible = np.where(halted, held, weights)
    purchases = np.maximum(possible - held, 0)
    shortfall = possible.sum() - max(weights.sum(), 1)
    if shortfall > 0 and purchases.any():
        possible -= purchases * min(shortfall / purchases.sum(), 1)
    return possible


def trade_and_hold(
    held: Floats, weights: Floats, fees: Floats, losses: Floats, halted: Mask, listed: Mask
) -> Period:
    """Trade from `held` to `weights`, and keep those shares through some rows of losses.

    A holding becomes cash with the first row in which its asset is not `listed`.
    """
    trades = np.abs(weights - held)
    fee = float(fees @ trades)
    invested = max(1 - fee, 0.0)
    if fee and invested and halted.any():
        weights = _after_fee(weights, halted, invested)
    kept = None if listed.all() else np.logical_and.accumulate(listed, axis=0)
    losses = losses if kept is None else losses * kept
    positions = np.cumprod(np.vstack([weights, 1 - losses]), axis=0)
    wealth = 1 + (positions - weights).sum(axis=1)
    ruined = invested * wealth[1:] <= NEGLIGIBLE * wealth[:-1]
    n_rows = 1 + int(np.argmax(ruined)) if ruined.any() else len(losses)
    holdings = positions[:n_rows] / wealth[:n_rows, None]
    lost = (holdings * losses[:n_rows]).sum(axis=1)
    lost[0] = fee + invested * lost[0]
    after = None if ruined.any() else positions[-1] / wealth[-1]
    ended, freed = [], 0.0
    if kept is not None:
        holdings[1:] *= kept[: n_rows - 1]
        for row, column in np.argwhere(~kept[:n_rows] & (np.abs(holdings) > NEGLIGIBLE)).tolist():
            ended.append((row, column, float(holdings[row, column])))
        if after is not None:
            freed, after = float(np.abs(after[~kept[-1]]).sum()), np.where(kept[-1], after, 0.0)
    return Period(float(trades.sum()), fee, lost, holdings, after, ended, freed)


def _after_fee(weights: Floats, halted: Mask, invested: float) -> Floats:
    """Return weights of what the fee leaves. No halted share is sold to pay it: the others are."""
    after = np.where(halted, weights / invested, weights)
    longs = np.where(halted, 0.0, np.maximum(weights, 0))
    if longs.any():
        after -= longs * min((after - weights).sum() / longs.sum(), 1)
    return after
