"""Solve Fortitudo's six problems, and compare the weights with the published ones."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import cvar_opt as co
from benchmarks.mandates.fortitudo_files import ANSWERS, FRONTIER_POINTS, View
from benchmarks.speed.results import Row
from cvar_opt.terms import CVaR, Linear

BETA, CAP, CAP_BEHIND_BENCHMARK = 0.9, 0.10, 0.04
TOLERANCE = 2e-4  # two units in the last of the four decimals that are published
_QUICK_FORECASTS = 2


def run(view: View, problem: str, *, quick: bool) -> Row:
    """Solve one problem for every forecast. The answer is the mean of the optimal weights."""
    forecasts = view.forecasts.iloc[: _QUICK_FORECASTS if quick else None]
    weights, certified = [], []
    began = time.perf_counter()
    for solutions in _solve(view, problem, [forecast for _, forecast in forecasts.iterrows()]):
        weights.append([solution.x for solution in solutions])
        certified += [solution.certificate.optimal for solution in solutions]
    seconds = time.perf_counter() - began

    published = view.answers.loc[ANSWERS[problem]].to_numpy()
    difference = float(np.abs(np.mean(weights, axis=0) - published).max())
    # The mean over some of the forecasts is not what was published.
    compared = len(forecasts) == len(view.forecasts)
    faults = {
        "not certified": not all(certified),
        "differs from the published weights": compared and not difference <= TOLERANCE,
    }
    return {
        "solves": len(certified),
        "certified": sum(certified),
        "difference": difference if compared else np.nan,
        "seconds": seconds,
        "fault": "; ".join(fault for fault, found in faults.items() if found),
    }


def _solve(view: View, problem: str, forecasts: list[Any]) -> Iterator[list[co.Solution]]:
    """Yield each forecast's portfolios. None starts from the answer to another forecast."""
    shared: dict[str, Any] = {"lower": 0.0, "budget": 1.0, "solver": "native"}
    if problem == "frontier":
        shared |= {"n_points": FRONTIER_POINTS, "sample_weight": view.probabilities}
        for forecast in forecasts:
            yield list(co.efficient_frontier(view.losses, BETA, mean=Linear(-forecast), **shared))
        return
    limits = {"risk": CVaR(view.losses, BETA, sample_weight=view.probabilities) <= CAP}
    if problem == "two caps":
        behind = co.LinearLoss(view.losses, offset=-view.losses @ view.benchmark)
        risk = CVaR(behind, BETA, sample_weight=view.probabilities)
        limits["behind the benchmark"] = risk <= CAP_BEHIND_BENCHMARK
    for forecast in forecasts:
        yield [co.minimize(Linear(-forecast), limits, **shared)]
