"""The progress display of a backtest: a line now and then, which also suits a log file."""

from bisect import bisect

from cvar_opt._portfolio.backtest.tables import Table
from cvar_opt._solve.monitor import Monitor

_PAUSE = 1.0  # seconds between lines: slow enough to read, and often enough to show life


class Display:
    """Prints the first and the last rebalance, and one a second in between."""

    def __init__(self, table: Table, starts: list[int], verbose: bool) -> None:
        self.table, self.starts = table, starts
        self.monitor, self.next_line = Monitor(verbose=verbose), 0.0

    def done(self, row: int) -> None:
        """Note that the rebalance at this row is made."""
        count, total, seconds = bisect(self.starts, row), len(self.starts), self.monitor.seconds
        if not self.monitor.verbose or (seconds < self.next_line and count < total):
            return
        self.next_line = seconds + _PAUSE
        left = f", about {seconds * (total - count) / count:,.0f} s left" if count < total else ""
        self.monitor.say(f"rebalance {count:,} of {total:,}, at {self.table.when(row)}{left}")
