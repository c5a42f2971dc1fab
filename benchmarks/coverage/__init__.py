"""Count how often `cvar_bound` and the intervals of `compare` hold the truth."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, stats

import cvar_opt as co
from benchmarks import report
from cvar_opt._data.types import Floats

BETA, CONFIDENCE = 0.9, 0.95
_GRID = (np.arange(200_000) + 0.5) / 200_000
#: Each distribution is even over these values, so its CVaR is exact. The last is its `max_loss`.
DISTRIBUTIONS = {
    "rare: 1 with a chance of 1%": 1.0 * (_GRID > 0.99),
    "less rare: 1 with a chance of 7%": 1.0 * (_GRID > 0.93),
    "heavy: Pareto of index 1.5, up to 1,000": np.minimum((1 - _GRID) ** (-1 / 1.5), 1000),
    "discrete: Poisson of mean 2": stats.poisson.ppf(_GRID, 2),
    "uniform": _GRID,
}
_SERIES_ROWS, _CORRELATION = 4000, 0.9
_BLOCK_SIZES = None, 20, 100


def bounds(sizes: tuple[int, ...], n_samples: int) -> Iterator[dict[str, Any]]:
    """Yield, for each distribution and size, the coverage and the median bound over the truth."""
    rng = np.random.default_rng(0)
    for name, values in DISTRIBUTIONS.items():
        truth = co.cvar(values, BETA)
        for n_rows in sizes:
            samples = rng.choice(values, (n_rows, n_samples))
            found = co.cvar_bound(samples, BETA, max_loss=values[-1], confidence_level=CONFIDENCE)
            yield {
                "losses": name, "rows": n_rows, "coverage": np.mean(found >= truth),
                "ratio": np.median(found) / truth,
            }  # fmt: skip


def blocks(n_samples: int, n_resamples: int) -> Iterator[dict[str, Any]]:
    """Yield the coverage and the width of the CVaR's interval, on normal AR(1) losses."""
    truth = stats.norm.pdf(stats.norm.ppf(BETA)) / (1 - BETA)
    series = _autoregressive(n_samples)
    for size in _BLOCK_SIZES:
        tables = (co.compare(one, BETA, block_size=size, n_resamples=n_resamples) for one in series)
        low, high = np.array([(one.estimates[-1].low, one.estimates[-1].high) for one in tables]).T
        yield {
            "block_size": str(size),
            "coverage": f"{np.mean((low <= truth) & (truth <= high)):.1%}",
            "mean width": f"{np.mean(high - low):.3f}",
        }


def _autoregressive(n_samples: int) -> Floats:
    shocks = np.random.default_rng(0).normal(size=(n_samples, _SERIES_ROWS))
    shocks[:, 1:] *= np.sqrt(1 - _CORRELATION**2)
    return signal.lfilter([1], [1, -_CORRELATION], shocks)


def main(argv: list[str] | None = None) -> int:
    """Print the tables, and publish a full run's. Return 1 if a bound clearly covers too seldom."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few samples, and record nothing")
    quick = parser.parse_args(argv).quick
    n_samples = 100 if quick else 4000
    found = pd.DataFrame(bounds((50,) if quick else (50, 500, 5000), n_samples))
    cells = found.assign(
        cell=[f"{each.coverage:.1%} ({each.ratio:.2f})" for each in found.itertuples()],
        rows=[f"{each:,} rows" for each in found.rows],
    )
    wide = cells.pivot_table("cell", "losses", "rows", "first", sort=False).reset_index()
    with warnings.catch_warnings(action="error"):
        series = pd.DataFrame(blocks(2, 50) if quick else blocks(400, 400))
    report.show(tables := {"bound": wide, "blocks": series})
    if not quick:
        report.publish("coverage", tables)
    least = stats.binom.ppf(0.001, n_samples, CONFIDENCE) / n_samples
    return int((found.coverage < least).any())
