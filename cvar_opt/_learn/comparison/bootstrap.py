"""The paired bootstrap of the mean, VaR and CVaR: a resample only reweights the sorted rows."""

import numpy as np
from scipy.stats import bootstrap

from cvar_opt._data.types import Floats, Indices

BATCH_ENTRIES = 250_000  # rows times resamples at a time: small enough to stay in the cache


class Measures:
    """Every rule's mean, and VaR and CVaR at each level, on any resample of the rows."""

    def __init__(self, table: Floats, weights: Floats, levels: list[float]) -> None:
        self.table, self.weights, self.levels = table, weights, levels
        self.orders = [np.argsort(-column, kind="stable") for column in table.T]
        # Nearly every resample finds its tail among these first rows of each order.
        enough = 1.25 * (1 - min(levels)) * weights.sum()
        self.heads = [
            order[: np.searchsorted(np.cumsum(weights[order]), enough) + 100]
            for order in self.orders
        ]

    def __call__(self, rows: Indices) -> Floats:
        """Return (measures, rules, resamples) from (resamples, n) row numbers."""
        n_rows = len(self.table)
        weights = np.array([np.bincount(each, minlength=n_rows) for each in rows]) * self.weights
        total = weights.sum(axis=1)
        tails = [self._tails(rule, weights, total) for rule in range(self.table.shape[1])]
        return np.concatenate([[(weights @ self.table).T / total], np.stack(tails, axis=1)])

    def _tails(self, rule: int, all_weights: Floats, total: Floats) -> Floats:
        # The slack is that of value_at_risk: 1 - 0.9 is just under 0.1.
        shares = [(1 - level) * (1 + 1e-13) + 2e-16 * (level < 1) for level in self.levels]
        masses = np.outer(shares, total)
        for order in (self.heads[rule], self.orders[rule]):
            weights = all_weights.take(order, axis=1)
            passed = np.cumsum(weights, axis=1)
            if (passed[:, -1] > masses.max(axis=0)).all():
                break
        costs, figures = self.table[order, rule], []
        for level, mass in zip(self.levels, masses, strict=True):
            # At level 0 the tail is all the rows, and the VaR is the last cost that was drawn.
            reached = (passed > mass[:, None]) | (passed == passed[:, -1:])
            var = costs[reached.argmax(axis=1)]
            excess = np.einsum("bi,bi->b", weights, np.maximum(costs - var[:, None], 0))
            figures += [var, var if level == 1 else var + excess / (total * (1 - level))]
        return np.array(figures)


def in_blocks(rows: Indices, size: int) -> Indices:
    """Take the first rows of each resample as the starts of blocks, which wrap round the end."""
    n_rows = rows.shape[1]
    blocks = rows[:, : -(-n_rows // size), None] + np.arange(size)
    return blocks.reshape(len(rows), -1)[:, :n_rows] % n_rows if size > 1 else rows


def intervals(
    measures: Measures,
    baseline: int,
    confidence_level: float,
    n_resamples: int,
    block_size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the low and high ends, each of shape (2, measures, rules): values and differences."""

    def statistic(rows: Indices, axis: int) -> Floats:
        values = measures(in_blocks(np.atleast_2d(rows), block_size))
        both = np.array([values, values - values[:, [baseline]]])
        return both if rows.ndim == 2 else both[..., 0]

    n_rows = len(measures.table)
    # Resampling row numbers pairs the rules. BCa's jackknife would take time quadratic in the
    # rows, and is undefined where ties make the VaR constant.
    ends = bootstrap(
        (np.arange(n_rows),),
        statistic,
        n_resamples=n_resamples,
        batch=max(BATCH_ENTRIES // n_rows, 1),
        vectorized=True,
        confidence_level=confidence_level,
        method="percentile",
        rng=rng,
    ).confidence_interval
    return ends.low, ends.high
