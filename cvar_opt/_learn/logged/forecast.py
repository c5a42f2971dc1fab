"""A forecast of every action's cost from a log, and the forecast that ignores the features."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.logged.regimes import ActionForecast, Distribution, Sample, fit_action

#: The levels that cut a cost into scenarios: twentieths, and then ever finer steps into the tail.
_THIN_TAILS = np.outer([1, 0.1, 0.01], [0.075, 0.05, 0.025, 0.01]).ravel()
_CUTS = np.concatenate([np.linspace(0, 0.9, 19), 1 - _THIN_TAILS, [1]])


class LogForecast(Protocol):
    """Scenarios for any rows, in the form that a policy decides from."""

    @property
    def n_scenarios(self) -> int:
        """How many each row gets."""

    def scenarios(self, features: Floats, shown: Any) -> tuple[Floats, Floats]:
        """Return the (rows, scenarios, actions) costs and the (rows, scenarios) chances."""


@dataclass(frozen=True)
class ByAction:
    """Each action's cost, forecast from its own rows."""

    actions: list[ActionForecast]

    @property
    def n_scenarios(self) -> int:
        return sum(len(regime.model.chances) for each in self.actions for regime in each.regimes)

    def scenarios(self, features: Floats, shown: Any) -> tuple[Floats, Floats]:
        return side_by_side([each.distribution(features, shown) for each in self.actions])


@dataclass(frozen=True)
class Unconditional:
    """The same scenarios for every row. Its best rule is the best constant action."""

    costs: Floats
    chances: Floats

    @classmethod
    def of(cls, costs: Floats, codes: Indices, weights: Floats) -> "Unconditional":
        """Take each action's logged costs under their importance weights."""
        columns = []
        for action in range(codes.max() + 1):
            own = np.flatnonzero(codes == action)
            own = own[np.argsort(costs[own])]
            p = weights[own] / weights[own].sum()
            levels, sums = (np.append(0, np.cumsum(each)) for each in (p, p * costs[own]))
            columns.append(np.diff(np.interp(_CUTS, levels, sums)) / np.diff(_CUTS))
        return cls(np.column_stack(columns), np.diff(_CUTS))

    def best(self, beta: float, mean_weight: float) -> int:
        """Return the action of least risk."""
        return int(
            np.argmin([mean_cvar(own, beta, mean_weight, self.chances) for own in self.costs.T])
        )

    @property
    def n_scenarios(self) -> int:
        return len(self.chances)

    def scenarios(self, features: Floats, shown: Any) -> tuple[Floats, Floats]:
        return np.tile(self.costs, (len(features), 1, 1)), np.tile(self.chances, (len(features), 1))


def fit_by_action(
    sample: Sample, codes: Indices, propensity: Floats, estimator: Any
) -> tuple[ByAction, list[Distribution]]:
    """Return the forecast, and each action's scenarios for all rows, none from a row's own cost.

    The rows count inversely to their propensity, as the past policy may have gone by more than X.
    """
    forecasts, held_out = [], []
    for action in range(codes.max() + 1):
        own = np.flatnonzero(codes == action)
        weights = sample.weights[own] / propensity[own]
        rows = sample.take(own)._replace(weights=weights / weights.mean())
        forecast, (costs, chances) = fit_action(rows, estimator)
        forecasts.append(forecast)
        held_out.append(every := forecast.distribution(sample.features, sample.shown))
        every[0][own], every[1][own] = costs, chances
    return ByAction(forecasts), held_out


def side_by_side(distributions: list[Distribution]) -> tuple[Floats, Floats]:
    """Return shared scenarios in which every action keeps its own distribution.

    No log shows how the costs of two actions move together, and a rule of one action does not
    depend on that. Here they rise together: each scenario is one quantile of them all.
    """
    orders = [np.argsort(costs, axis=1) for costs, _ in distributions]
    pairs = list(zip(distributions, orders, strict=True))
    levels = np.hstack(
        [np.take_along_axis(own[1], order, 1).cumsum(axis=1) for own, order in pairs]
    )
    merged = np.argsort(levels, axis=1, kind="stable")
    owners = np.repeat(np.arange(len(orders)), [order.shape[1] for order in orders])[merged]
    columns = []
    for action, ((costs, _), order) in enumerate(pairs):
        passed = np.cumsum(is_own := owners == action, axis=1) - is_own
        places = np.take_along_axis(order, np.minimum(passed, order.shape[1] - 1), 1)
        columns.append(np.take_along_axis(costs, places, 1))
    return np.stack(columns, axis=2), np.diff(np.take_along_axis(levels, merged, 1), prepend=0)
