"""What `walk_forward` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._certify.certificate import Certificate
from cvar_opt._data.readers.dated import format_date
from cvar_opt._data.types import Mask
from cvar_opt._portfolio.backtest.accounts import Period
from cvar_opt._portfolio.backtest.choosers import Choice
from cvar_opt._portfolio.backtest.events import Event, endings, halts
from cvar_opt._portfolio.backtest.tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What a rule held and lost on rows that it had not seen. All figures are fractions of wealth.

    For a pandas input the first five are Series and DataFrames by date, and otherwise arrays.
    A rebalance has the date of the first row through which its weights are held.

    Attributes
    ----------
    losses : shape (n_rows,)
        The portfolio's loss on each held-out row, after fees. ``cumprod(1 - losses)`` is wealth.
    holdings : shape (n_rows, n_assets)
        The weights as each row begins, which drift between rebalances.
    weights : shape (n_rebalances, n_assets)
        The weights chosen. An asset that was not on offer has 0.
    turnover, fees : shape (n_rebalances,)
        The buys and sales together, and what they cost.
    certificates : tuple of Certificate or None
        One for each rebalance, or None where bare weights were chosen, or a halt changed them.
    dates, rebalance_dates : shape (n_rows,) and (n_rebalances,)
        The rows' labels, or their positions in the input if they have none.
    names : tuple or None
        The assets' names, if they have any.
    ruined : bool
        Whether the portfolio lost everything. If so, that row is the last.
    events : tuple of Event
        By date, each halt, each holding that became cash, and each failed rebalance.
        ``pandas.DataFrame(backtest.events)`` makes a table of them.
    """

    losses: Any
    holdings: Any
    weights: Any
    turnover: Any
    fees: Any
    certificates: tuple[Certificate | None, ...]
    dates: Any
    rebalance_dates: Any
    names: tuple[Any, ...] | None
    ruined: bool
    events: tuple[Event, ...] = ()

    def __repr__(self) -> str:
        events = f", events={len(self.events)}" * bool(self.events)
        if not len(self.dates):
            return f"Backtest(rows=0, rebalances=0{events})"
        n_certified = sum(each is not None and each.optimal for each in self.certificates)
        return (
            f"Backtest({format_date(self.dates[0])} to {format_date(self.dates[-1])}, "
            f"rows={len(self.dates)}, rebalances={len(self.certificates)}, "
            f"certified={n_certified}, mean_loss={self.losses.mean():.3g}, "
            f"mean_turnover={self.turnover.mean():.3g}, total_fees={self.fees.sum():.3g}"
            f"{events}{', ruined=True' if self.ruined else ''})"
        )


def build_backtest(
    table: Table,
    halted: Mask,
    starts: Sequence[int],
    choices: Sequence[Choice],
    periods: Sequence[Period],
    failures: Sequence[tuple[int, Event]],
) -> Backtest:
    """Join the periods so far, of which there may be none, and label them as the table was."""
    no_rows = table.values[:0]
    losses = np.concatenate([no_rows[:, 0], *(period.losses for period in periods)])
    holdings = np.vstack([no_rows, *(period.holdings for period in periods)])
    weights = np.vstack([no_rows, *(choice.weights for choice in choices[: len(periods)])])
    rows = slice(starts[0], starts[0] + len(losses))
    trades = np.array(starts[: len(periods)], dtype=np.intp)
    events = [
        *failures,
        *halts(table, halted, starts[0], holdings),
        *endings(table, starts, periods),
    ]
    return Backtest(
        losses=table.by_date(losses, rows, "loss"),
        holdings=table.by_date(holdings, rows, "holdings"),
        weights=table.by_date(weights, trades, "weights"),
        turnover=table.by_date(np.array([each.turnover for each in periods]), trades, "turnover"),
        fees=table.by_date(np.array([each.fee for each in periods]), trades, "fees"),
        certificates=tuple(choice.certificate for choice in choices[: len(periods)]),
        dates=table.dates[rows],
        rebalance_dates=table.dates[trades],
        names=table.names,
        ruined=bool(periods) and periods[-1].held is None,
        events=tuple(event for _, event in sorted(events, key=lambda each: each[0])),
    )
