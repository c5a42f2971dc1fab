"""Fortitudo's frontiers, stated so that release 1.0 can trace them too."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import cvar_opt as co
from benchmarks.mandates.fortitudo_files import FRONTIER_POINTS, load_views
from benchmarks.speed.arrays import Floats
from benchmarks.speed.tasks import Answer, Portfolio

_BETA, _FORECASTS = 0.9, 10


@dataclass(frozen=True)
class Forecasts(Portfolio):
    """A frontier of CVaR against each forecast of the returns."""

    forecasts: Floats = field(default_factory=lambda: np.empty((0, 0)))


def fortitudo(folder: Path) -> Forecasts:
    """Read the scenarios of equal probability, and the first of their forecasts."""
    view = load_views(folder)[0]
    return Forecasts(view.losses.to_numpy(), _BETA, {}, view.forecasts.to_numpy()[:_FORECASTS])


def frontiers(task: Forecasts, threads: int) -> Answer:
    """Trace them all."""
    trace = _by_terms if "terms" in co.__all__ else _by_rows
    solutions = (each for forecast in task.forecasts for each in trace(task, forecast))
    return Answer(certificates=tuple(each.certificate for each in solutions))


def _by_terms(task: Forecasts, forecast: Floats) -> Iterator[co.Solution]:
    mean = co.terms.Linear(-forecast)
    yield from co.efficient_frontier(
        task.losses, task.beta, n_points=FRONTIER_POINTS, mean=mean, solver="native"
    )


def _by_rows(task: Forecasts, forecast: Floats) -> Iterator[co.Solution]:
    yield (last := co.minimize_cvar(task.losses, task.beta, solver="native"))
    for floor in np.linspace(forecast @ last.x, forecast.max(), FRONTIER_POINTS)[1:]:
        last = co.minimize_cvar(
            task.losses,
            task.beta,
            A_ub=[-forecast],
            b_ub=[-floor],
            solver="native",
            warm_start=last,
        )
        yield last
