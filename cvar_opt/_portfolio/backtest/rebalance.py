"""All that is known at one rebalance, and how a `CVaRPortfolio` inside a user's rule finds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from cvar_opt._data.types import Floats, Mask
from cvar_opt._portfolio.backtest.tables import Table


@dataclass(frozen=True, eq=False)
class Rebalance:
    """A trade at the close of the last of `rows`. Each array has all the table's assets.

    `past` has the losses of those rows, and is not to be written to. A `halted` asset is on offer,
    but has no price at that close. `freed` is the weight that delistings have turned into cash
    since the last trade.
    """

    table: Table
    rows: slice
    past: Floats
    offered: Mask
    halted: Mask
    held: Floats
    freed: float

    @property
    def when(self) -> str:
        """The rebalance's date, for a message."""
        return self.table.when(self.rows.stop)

    @contextmanager
    def in_progress(self) -> Iterator[None]:
        """Make this the `CURRENT` rebalance, while a user's rule runs."""
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)


CURRENT = ContextVar[Rebalance | None]("rebalance", default=None)
