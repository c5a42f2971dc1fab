"""`walk_forward`: choose weights from the past, hold them through the next rows, and repeat."""

import warnings
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import check_flag
from cvar_opt._data.inputs.names import read_point
from cvar_opt._data.inputs.not_losses import losses_checked
from cvar_opt._data.types import Floats, Mask
from cvar_opt._portfolio.backtest.accounts import (
    MOST_HELD,
    NEGLIGIBLE,
    Period,
    read_fees,
    trade_and_hold,
)
from cvar_opt._portfolio.backtest.benchmark import read_benchmark
from cvar_opt._portfolio.backtest.choosers import Choice
from cvar_opt._portfolio.backtest.failures import Rule
from cvar_opt._portfolio.backtest.history import History
from cvar_opt._portfolio.backtest.progress import Display
from cvar_opt._portfolio.backtest.rebalance import Rebalance
from cvar_opt._portfolio.backtest.result import Backtest, build_backtest
from cvar_opt._portfolio.backtest.tables import Table, read_table


def walk_forward(
    losses: Any,
    choose: Any,
    *,
    window: int,
    step: Any,
    fees: Any = 0.0,
    benchmark: Any = None,
    held: Any = None,
    expanding: bool = False,
    max_gap: int | None = None,
    on_failure: Any = "raise",
    check_input: bool = True,
    verbose: bool = False,
) -> Backtest:
    """Backtest a rule: at every `step`, choose weights from the `window` rows before.

    Between rebalances the holdings drift with prices. Weights are fractions of wealth and may be
    negative; the rest of 1 is cash, which earns and costs nothing.

    Parameters
    ----------
    losses : array-like or DataFrame of shape (n, n_assets)
        Minus the simple returns, **as fractions**, with NaN where an asset has no data. Rows are
        sorted by their dates, which are a pandas index or a column, and may be text or yyyymmdd
        integers. Rows with no dates must be oldest first. For prices, see `losses_from_prices`.
    choose : callable or CVaRPortfolio
        ``choose(past_losses, held)`` returns weights (an array, a dict or a Series), a `Solution`
        or a fitted `CVaRPortfolio`. It gets copies, with only the assets that have a whole window
        of history. Pass `held` on as `warm_start` to save time. A `CVaRPortfolio` is solved at
        each date with the holdings and a warm start, and is itself left as it is. Any limit of its
        `subject_to` that is built on later rows is cut to the window.
    window : int
        The rows that `choose` sees.
    step : int, str or list of dates
        The rows from one rebalance to the next; or a pandas offset alias, such as "ME" or "W-FRI",
        to trade at the close of the last row of each such period; or dates, to trade at the last
        close on or before each. Dates before the first whole window are passed over.
    fees : float, array-like, dict or Series, default 0
        The cost of a trade as a fraction of its size, so 0.001 is ten basis points. It is paid
        out of wealth as the period begins, the first purchase included.
    benchmark : Series, array-like of shape (n,) or Backtest, optional
        Losses to compare with, such as an index's or another backtest's. It is matched by date if
        it has dates, and must then cover every held-out row.
    held : array-like, dict or Series, optional
        The weights before the first rebalance, as fractions of wealth. By default, all is cash.
    expanding : bool, default False
        Show `choose` all the history that the assets on offer share, of at least `window` rows.
    max_gap : int, optional
        The most missing rows in a row to take as a halt. A halted asset cannot be traded: its
        holding stays, and takes the move when trading resumes. One more missing row ends the
        asset's history, and a holding in it becomes cash at its last value, with no fee. By default
        a gap inside a history is an error, and the first NaN after one ends it.
    on_failure : "raise", "hold", callable or CVaRPortfolio, default "raise"
        What to do at a date where `choose` raises an error: stop, make no trade, or ask this second
        rule. An error that points to a fault in the code, such as a ``TypeError`` or a
        ``KeyError``, always stops the backtest.
    check_input : bool, default True
        Refuse `losses` that look like dates, prices, per cent or codes for missing data, and a
        `held` of over 10 times the wealth, which looks like per cent or currency.
    verbose : bool, default False
        Print progress.

    Returns
    -------
    Backtest
        It has `losses` and `holdings` for each held-out row, at `dates`; `weights`, `turnover`,
        `fees` and `certificates` for each rebalance, at `rebalance_dates`; `names`; `ruined`; and
        `events`, the halts, the holdings that became cash and the failed rebalances. For a pandas
        input the figures are Series and DataFrames. Its ``summary()`` is a table of annual figures.

    Raises
    ------
    Exception
        Whatever stopped `choose`, such as an `InfeasibleError`. Its attribute ``backtest`` has the
        result up to that date.

    Warns
    -----
    UserWarning
        If the portfolio loses everything. The backtest ends with that row.

    Examples
    --------
    >>> losses = [[0.0, 0.0], [-0.5, 0.5], [0.2, 0.0], [0.0, 0.1]]
    >>> backtest = walk_forward(losses, lambda past, held: [0.5, 0.5], window=1, step=2)
    >>> backtest.losses.round(4), backtest.turnover.round(4)
    (array([0.  , 0.15, 0.05]), array([1.    , 0.4118]))
    """
    table = read_table(losses, check_flag(check_input, "check_input"))
    history = History.read(table, window, expanding, max_gap)
    starts = history.rebalances(step, table)
    if benchmark is not None:
        benchmark = read_benchmark(benchmark, losses, table, starts[0], check_input)
    rates, rule = _read_rates(fees, table), Rule(choose, on_failure, table)
    held, freed = _read_held(held, table, history.offered(starts[0]), check_input), 0.0
    choices: list[Choice] = []
    periods: list[Period] = []
    progress = Display(table, starts, verbose)
    so_far = partial(
        build_backtest, table, history.halted, starts, choices, periods, rule.failures, benchmark
    )
    try:
        with losses_checked():
            for row, stop in pairwise([*starts, len(table.values)]):
                offered, ahead = history.offered(row), slice(row, stop)
                rows, halted = history.past(row, offered), offered & history.halted[row - 1]
                at = Rebalance(table, rows, history.losses[rows], offered, halted, held, freed)
                choices.append(choice := rule(at))
                coming, listed = history.losses[ahead], history.listed[ahead]
                period = trade_and_hold(held, choice.weights, rates, coming, halted, listed)
                periods.append(period)
                progress.done(row)
                if period.held is None:
                    _warn_of_ruin(table.when(row + len(period.losses) - 1), choice.weights)
                    break
                held, freed = period.held, period.freed + freed * (period.turnover <= NEGLIGIBLE)
        rule.check_has_worked()
    except BaseException as error:  # Ctrl-C keeps the work too
        vars(error)["backtest"] = so_far()
        raise
    return so_far()


def _warn_of_ruin(when: str, weights: Floats) -> None:
    warnings.warn(
        f"The portfolio lost everything at {when}, so the backtest ends there. Its absolute "
        f"weights summed to {np.abs(weights).sum():.4g} times its wealth. Give weights as "
        "fractions, and limit the leverage or the largest position.",
        UserWarning,
        stacklevel=3,
    )


def _read_rates(fees: Any, table: Table) -> Floats:
    rates = read_fees(fees, table.assets)
    if rates.max() >= 1:
        raise ValueError(
            f"fees must be below 1, as fractions of a trade, got {rates.max():g}. For ten basis "
            "points, pass 0.001."
        )
    return rates


def _read_held(held: Any, table: Table, offered: Mask, check_input: bool) -> Floats:
    weights = np.zeros(len(offered)) if held is None else read_point(held, "held", table.assets)
    if check_input and (gross := np.abs(weights).sum()) > MOST_HELD:
        raise ValueError(
            f"held has positions of {gross:g} times the wealth, as if they were in per cent or in "
            "currency. Pass fractions: divide them by 100, or by the wealth. If the leverage is "
            "real, pass check_input=False."
        )
    for column in np.flatnonzero((weights != 0) & ~offered)[:1]:
        raise ValueError(
            f"held has {weights[column]:g} in the asset {table.assets[column]!r}, which lacks a "
            "whole window of history at the first rebalance. Leave it out, or start losses later."
        )
    return weights
