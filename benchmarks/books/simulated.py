"""Simulated loans, whose true chances and correlation are known."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cvar_opt as co
from benchmarks.books.known import known_policy, price
from benchmarks.parts import Options
from cvar_opt._data.types import Floats

_TRAINING, _BOOK, _SEEDS, _TRUE_SCENARIOS = 5000, 500, 5, 200_000
_FORECASTS = "true chances", "PlugInPolicy", "ForecastPolicy"
_SIZES = [
    *(("true chances", size, correlation) for size in (1000, 10_000) for correlation in (0, 0.2)),
    *(("ForecastPolicy", 2000, correlation) for correlation in (0, 0.2)),
]


def loans(n_rows: int, rng: np.random.Generator) -> Floats:
    """Return the true chance of default, four features, and the two costs of lending."""
    features, amounts = rng.standard_normal((n_rows, 4)), rng.lognormal(8, 0.7, n_rows)
    chances = special.expit(features @ [0.9, -0.6, 0.4, 0] - 1.6)
    return np.column_stack(
        [chances, features, -rng.uniform(0.1, 0.4, n_rows) * amounts, 0.75 * amounts]
    )


def fitted(forecast: str, n_rows: int, rng: np.random.Generator) -> tuple[Any, slice]:
    """Return a policy, and the columns that it is shown."""
    past = loans(n_rows, rng)
    is_bad, seen = rng.random(n_rows) < past[:, 0], slice(1, None)
    if forecast == "true chances":
        return known_policy(past, is_bad), slice(None)
    if forecast == "ForecastPolicy":
        table = price(past)[np.arange(n_rows), 1 * is_bad]
        return co.ForecastPolicy(mean_weight=1).fit(past[:, seen], table), seen
    model = make_pipeline(make_column_transformer(("passthrough", slice(4))), LogisticRegression())
    return co.PlugInPolicy(model, price, mean_weight=1).fit(past[:, seen], is_bad), seen


def true_totals(book: Floats, correlation: float, count: int, rng: np.random.Generator) -> Floats:
    """Simulate the total cost of some loans, with no code of the package's."""
    totals = []
    for factor in np.array_split(rng.standard_normal((count, 1)), 100):
        shifted = (special.ndtri(book[:, 0]) + np.sqrt(correlation) * factor) / np.sqrt(
            1 - correlation
        )
        is_bad = rng.random(shifted.shape) < special.ndtr(shifted)
        totals.append(np.where(is_bad, book[:, -1], book[:, -2]).sum(axis=1))
    return np.concatenate(totals)


def promise(options: Options) -> pd.DataFrame:
    """Set the CVaR that is promised beside the true CVaR of the same decisions."""
    n_past, size, count = (200, 20, 1000) if options.quick else (_TRAINING, _BOOK, _TRUE_SCENARIOS)
    lines = []
    for forecast in _FORECASTS:
        misses: dict[float, list[float]] = {0.0: [], 0.1: [], 0.3: []}
        for seed in range(1 if options.quick else _SEEDS):
            policy, seen = fitted(forecast, n_past, rng := np.random.default_rng(seed))
            new = loans(size, rng)
            for correlation, found in misses.items():
                book = co.decide_book(policy, new[:, seen], correlation=correlation)
                totals = true_totals(new[book.decisions == 0], correlation, count, rng)
                truth = co.cvar(totals)
                found.append((book.cvar - truth) / (truth - totals.mean() or 1))
        for correlation, found in misses.items():
            lines.append(
                [
                    forecast,
                    f"{correlation:g}",
                    f"{np.mean(found):+.1%}",
                    f"{max(found, key=abs):+.1%}",
                ]
            )
    return pd.DataFrame(lines, columns=["forecast", "correlation", "mean miss", "worst miss"])


def size(options: Options) -> pd.DataFrame:
    """Time large books, each in a process of its own."""
    lines = []
    for forecast, n_rows, correlation in [("true chances", 200, 0)] if options.quick else _SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            cells = pool.submit(_one_book, forecast, n_rows, correlation).result()
        policy = forecast if forecast == "ForecastPolicy" else "PlugInPolicy"
        lines.append([policy, f"{n_rows:,}", f"{correlation:g}", *cells])
    heads = "policy", "applicants", "correlation", "time", "peak memory", "certified", "rounding"
    return pd.DataFrame(lines, columns=list(heads))


def _one_book(forecast: str, n_rows: int, correlation: float) -> list[str]:
    policy, seen = fitted(forecast, _TRAINING, rng := np.random.default_rng(0))
    X, began = loans(n_rows, rng)[:, seen], time.perf_counter()
    book = co.decide_book(policy, X, correlation=correlation)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes, optimal = peak / (1e6 if sys.platform == "darwin" else 1e3), book.certificate.optimal
    rounding = book.gap / (book.cvar - book.mean)
    return [
        f"{seconds:.1f} s",
        f"{megabytes:,.0f} MB",
        "yes" if optimal else "no",
        f"{rounding:.2%}",
    ]
