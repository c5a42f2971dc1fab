"""The record of what a backtest met that its figures do not show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._portfolio.backtest.accounts import Period
from cvar_opt._portfolio.backtest.tables import Table


@dataclass(frozen=True)
class Event:
    """A halt, a holding that became cash, or a failed rebalance.

    Attributes
    ----------
    date : label
        The halt's first missing row, the row with which the asset's history ended, or the
        rebalance's date. Rows with no labels go by their position.
    kind : {"halt", "cash", "failure"}
    asset : label or None
        The asset's name, or else its column. A failure has None.
    weight : float or None
        The fraction of wealth that was in the asset. A failure has None.
    detail : str
        How long the halt lasted, where the data ended, or the rule's error.
    """

    date: Any
    kind: str
    asset: Any
    weight: float | None
    detail: str


def halts(table: Table, halted: Mask, first: int, holdings: Floats) -> Iterator[tuple[int, Event]]:
    """Yield, with its row, each halt that is on at the first trade or begins in a row held."""
    if not halted.any():
        return
    edges = np.diff(halted[: first + len(holdings)].T, prepend=False, append=False)
    for (column, start), (_, stop) in np.argwhere(edges).reshape(-1, 2, 2).tolist():
        if stop >= first and len(holdings):
            weight = float(holdings[max(start - first, 0), column])
            detail = f"no price for {stop - start:,} row{'s' * (stop - start > 1)}"
            yield start, Event(table.dates[start], "halt", table.assets[column], weight, detail)


def endings(
    table: Table, starts: Sequence[int], periods: Sequence[Period]
) -> Iterator[tuple[int, Event]]:
    """Yield, with its row, each holding that became cash."""
    for start, period in zip(starts, periods, strict=False):
        for offset, column, weight in period.ended:
            row = start + offset
            last = np.flatnonzero(~np.isnan(table.values[:row, column]))[-1]
            detail = f"became cash at its last price, of {table.when(last)}"
            yield row, Event(table.dates[row], "cash", table.assets[column], weight, detail)
