"""The least CDaR of a long-only portfolio."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import cvar_opt as co
from benchmarks.parts import Options
from benchmarks.speed import data
from benchmarks.speed.arrays import Floats
from benchmarks.speed.everyday.portfolios import real_losses

_PATH, _ASSETS = 250, 50
_SECONDS = 1.0  # a solve is repeated for so long, and its median time counts
_AGREE = 1e-6


def by_highs(losses: Floats, beta: float, method: str = "highs-ds") -> float:
    """Solve for the weights, each row's drawdown, its excess over alpha, and alpha."""
    (n, d), eye = losses.shape, sparse.eye_array(len(losses))
    rises = [losses, sparse.eye_array(n, k=-1) - eye, None, None]
    rows = sparse.block_array([rises, [None, eye, -eye, -np.ones((n, 1))]])
    costs = np.concatenate([np.zeros(d + n), np.full(n, 1 / max(n * (1 - beta), 1)), [1]])
    budget = [np.arange(len(costs)) < d]
    return float(linprog(costs, rows, np.zeros(2 * n), budget, [1], method=method).fun)


def ours(losses: Floats, beta: float, paths: Any = None) -> float:
    """Return the certified optimum."""
    solution = co.minimize(co.terms.CDaR(losses, beta, paths=paths), lower=0, budget=1)
    if not solution.certificate.optimal:
        raise RuntimeError(f"not certified: {solution.certificate}")
    return solution.objective


def speed(options: Options) -> pd.DataFrame:
    """Time both in turn on each table, and add up the times of a line's tables."""
    lines = []
    for name, beta, tables in _cases(options.quick):
        times = np.zeros(2)
        for losses in tables:
            calls = (partial(solver, losses, beta) for solver in (ours, by_highs))
            seconds, optima = zip(*(_timed(call, options.quick) for call in calls), strict=True)
            np.testing.assert_allclose(optima[0], optima[1], rtol=_AGREE)
            times += np.array(seconds) / len(tables)
        size = f"{len(tables[0]):,} x {tables[0].shape[1]}"
        shown = (f"{1000 * each:,.0f} ms" for each in times)
        lines.append([name, size, f"{beta:g}", *shown, f"{times[1] / times[0]:.1f}x"])
    return pd.DataFrame(lines, columns=["losses", "size", "level", "ours", "HiGHS", "lead"])


def memory(options: Options) -> pd.DataFrame:
    """Trace the most memory that the solve allocates, beside the size of its data."""
    lines = []
    for n_paths in [4] if options.quick else [125, 250, 500, 1000]:
        losses = data.portfolio(n_paths * _PATH, _ASSETS).losses
        call = partial(ours, losses, 0.95, np.repeat(np.arange(n_paths), _PATH))
        seconds = _timed(call, True)[0]
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = (f"{each / 1e6:,.0f} MB" for each in (losses.nbytes, peak))
        lines.append([f"{n_paths:,}", *sizes, f"{peak / losses.nbytes:.1f}", f"{seconds:.2f} s"])
    return pd.DataFrame(lines, columns=["paths", "data", "peak memory", "over the data", "time"])


def _cases(quick: bool) -> Iterator[tuple[str, float, list[Floats]]]:
    if quick:
        yield "factor", 0.95, [data.portfolio(200, 10).losses]
        return
    real = real_losses()
    windows = [real[end - 1000 : end] for end in range(len(real), 1000, -1000)]
    yield f"real prices, {len(windows)} windows", 0.95, windows
    for beta in (0.95, 1.0, 0.0):
        yield "real prices", beta, [real]
    for n_assets in (100, 500):
        yield "factor", 0.95, [data.portfolio(2500, n_assets).losses]


def _timed(call: Callable[[], float], once: bool) -> tuple[float, float]:
    times: list[float] = []
    while not times or not (once or sum(times) > _SECONDS):
        began, value = time.perf_counter(), call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), value
