"""Read a benchmark's losses on to the rows of a backtest."""

from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.inputs.frames import row_index
from cvar_opt._data.inputs.labels import in_order_of
from cvar_opt._data.types import Floats
from cvar_opt._portfolio.backtest.tables import Table, read_table


def read_benchmark(benchmark: Any, losses: Any, table: Table, first: int, check: bool) -> Floats:
    """Return its loss on each of the table's rows from the `first` on."""
    given = benchmark.to_frame() if hasattr(benchmark, "to_frame") else benchmark
    if not hasattr(given, "columns") and np.ndim(given) == 1:
        given = as_numbers(given, "benchmark")[:, None]
    try:
        own = read_table(given, check)
    except ValueError as error:
        raise ValueError(f"benchmark must be a series of losses. As such: {error}") from None
    if own.values.shape[1] != 1:
        raise ValueError(
            f"benchmark has {own.values.shape[1]} columns. Pass one series of losses, such as "
            "losses.mean(axis=1) for equal weights that are restored on every row."
        )
    if own.times is not None and table.times is not None:
        values = _by_date(own, table, first)
    elif len(own.values) != len(table.values):
        raise ValueError(
            f"benchmark has {len(own.values):,} rows and losses has {len(table.values):,}. Give "
            "both dates, or give the benchmark a loss for every row of losses."
        )
    else:
        paired = in_order_of(row_index(losses), given, "benchmark")
        is_plain = paired is given
        values = own.values[np.argsort(own.order), 0] if is_plain else np.ravel(paired)
        values = values[table.order][first:]
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise ValueError(
            f"benchmark has no loss for {table.when(first + row)}, which the backtest holds out. "
            "Give it one for every such row. If its market was closed, that loss is 0."
        )
    return values


def _by_date(own: Table, table: Table, first: int) -> Floats:
    """Compound its rows from one row of the table to the next, as it may have more of them."""
    assert own.times is not None
    assert table.times is not None
    ends = np.searchsorted(own.times, table.times[first - 1 :], side="right")
    values = np.where(np.isin(table.times[first:], own.times), own.values[ends[1:] - 1, 0], np.nan)
    for row in np.flatnonzero((np.diff(ends) > 1) & ~np.isnan(values)):
        values[row] = 1 - np.prod(1 - own.values[ends[row] : ends[row + 1]])
    return values
