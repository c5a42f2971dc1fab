"""How good the rules and intervals are on simulated parcels, whose costs are all known."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import cvar_opt as co
from benchmarks.logged.shipping import parcels
from benchmarks.parts import Options

_SIZES = {2000: 20, 20_000: 6}  # the rows of a log, and how many logs
_SIMULATIONS, _RESAMPLES = {2000: 600, 20_000: 300}, 500
_NEW_ROWS, _TRUE_ROWS, _NEW_SEED = 50_000, 2_000_000, 10**6
_NAMES = "always post", "always courier", "always insure", "a learned rule"


def rules(options: Options) -> pd.DataFrame:
    """Set the rule from each log beside the best constant, and the rule from the whole table."""
    lines = []
    for n_rows, n_logs in ({300: 1} if options.quick else _SIZES).items():
        runs = Parallel(options.jobs)(
            delayed(_risks)(n_rows, seed, options.quick) for seed in range(n_logs)
        )
        constant, logged, whole = np.mean(runs, axis=0)
        cells = [f"{each:.1f}" for each in (constant, logged, np.max(runs, axis=0)[1], whole)]
        lines.append(
            [f"{n_rows:,}", n_logs, *cells, f"{(constant - logged) / (constant - whole):.0%}"]
        )
    heads = "rows", "logs", "best constant", "from the log", "from the worst log"
    return pd.DataFrame(lines, columns=[*heads, "from the whole table", "gap closed"])


def _risks(n_rows: int, seed: int, quick: bool) -> list[float]:
    past, new = parcels(n_rows, seed), parcels(500 if quick else _NEW_ROWS, _NEW_SEED)
    with warnings.catch_warnings(action="ignore", category=co.ConstantRuleWarning):
        policies = [co.ForecastPolicy().fit(past.X, y) for y in (past.logged, past.table)]
    return [
        float(np.min(co.cvar(new.table))),
        *(-each.score(new.X, new.table) for each in policies),
    ]


def coverage(options: Options) -> pd.DataFrame:
    """Count how often the interval from a fresh log holds a fixed rule's true CVaR."""
    past, truth = parcels(2000, 0), parcels(2000 if options.quick else _TRUE_ROWS, _NEW_SEED)
    with warnings.catch_warnings(action="ignore", category=co.ConstantRuleWarning):
        policy = co.ForecastPolicy().fit(past.X, past.logged)
    true = np.append(co.cvar(truth.table), -policy.score(truth.X, truth.table))
    lines = []
    for n_rows, count in ({2000: 2} if options.quick else _SIMULATIONS).items():
        runs = Parallel(options.jobs)(
            delayed(_intervals)(policy, n_rows, 1 + seed) for seed in range(count)
        )
        for name, value, (low, high, rows) in zip(
            _NAMES, true, np.transpose(runs, (1, 2, 0)), strict=True
        ):
            covered = np.mean((low <= value) & (value <= high))
            figures = f"{value:.1f}", f"{np.median(rows):.0f}", f"{np.median(high - low):.1f}"
            lines.append([f"{n_rows:,}", name, *figures, f"{covered:.1%}"])
    heads = "rows", "rule", "true CVaR", "tail rows", "median width", "coverage"
    return pd.DataFrame(lines, columns=list(heads))


def _intervals(policy: Any, n_rows: int, seed: int) -> list[tuple[float, float, float]]:
    X, _, logged = parcels(n_rows, seed)
    weights = dict(zip(_NAMES, map(logged.weights, [0, 1, 2, policy.predict(X)]), strict=True))
    with warnings.catch_warnings(action="ignore"):  # of a thin tail, which the table shows
        table = co.compare(logged, sample_weight=weights, n_resamples=_RESAMPLES)
    return [(e.low, e.high, e.tail_rows) for e in table.estimates if e.measure == "cvar"]
