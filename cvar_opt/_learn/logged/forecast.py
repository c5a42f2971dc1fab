"""A forecast of every action's cost from a log, and the forecast that ignores the features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.logged.regimes import ActionForecast, Distribution, Sample, fit_action
from cvar_opt._learn.validation.folds import Splits, deal_folds

#: The levels that cut a cost into scenarios: twentieths, and then ever finer steps into the tail.
_THIN_TAILS = np.outer([1, 0.1, 0.01], [0.075, 0.05, 0.025, 0.01]).ravel()
_CUTS = np.concatenate([np.linspace(0, 0.9, 19), 1 - _THIN_TAILS, [1]])
_GROUP_FOLDS = 3  # each is a whole fit of every action's forecast
_LEAST_FOLD = 5  # rows of an action to train on


@dataclass(frozen=True)
class ByAction:
    """Each action's cost, forecast from its own rows."""

    actions: list[ActionForecast]

    @property
    def n_scenarios(self) -> int:
        """How many each row gets."""
        return sum(len(regime.model.chances) for each in self.actions for regime in each.regimes)

    def scenarios(self, features: Floats, shown: Any) -> tuple[Floats, Floats]:
        """Return the (rows, scenarios, actions) costs and the (rows, scenarios) chances."""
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

    def scenarios(self, n_rows: int) -> tuple[Floats, Floats]:
        """Return the costs and the chances for so many rows."""
        return np.tile(self.costs, (n_rows, 1, 1)), np.tile(self.chances, (n_rows, 1))


def fit_by_action(
    sample: Sample, codes: Indices, propensity: Floats, estimator: Any
) -> tuple[ByAction, list[Distribution]]:
    """Return the forecast, and each action's scenarios for all rows, none from a row's own cost.

    The rows count inversely to their propensity, as the past policy may have gone by more than X.
    """
    weighted, forecasts, held_out = sample._replace(weights=sample.weights / propensity), [], []

    def fit(rows: Indices) -> tuple[ActionForecast, Distribution]:
        part = weighted.take(rows)
        return fit_action(part._replace(weights=part.weights / part.weights.mean()), estimator)

    folds = _shared_folds(sample.groups, codes)
    for action in range(codes.max() + 1):
        forecast, of_own = fit(own := np.flatnonzero(codes == action))
        forecasts.append(forecast)
        parts = [(np.arange(len(codes)), forecast.distribution(sample.features, sample.shown))]
        parts.append((own, of_own))
        for train, test in folds:
            if len(rows := np.intersect1d(own, train)) >= _LEAST_FOLD:
                tested = sample.take(test)
                parts.append((test, fit(rows)[0].distribution(tested.features, tested.shown)))
        held_out.append(_overlaid(parts))
    return ByAction(forecasts), held_out


def _shared_folds(groups: Indices | None, codes: Indices) -> Splits:
    """Return folds of whole groups, if a group's rows of one action can betray its other costs."""
    if groups is None:
        return []
    n_groups, n_pairs = len(np.unique(groups)), len(np.unique(groups * len(codes) + codes))
    if n_groups in (1, n_pairs):
        return []
    return deal_folds(min(_GROUP_FOLDS, n_groups), np.arange(len(codes)), codes, groups)


def _overlaid(parts: list[tuple[Indices, Distribution]]) -> Distribution:
    """Give each row the last distribution listed for it, padded with scenarios of no chance."""
    shape = len(parts[0][0]), max(costs.shape[1] for _, (costs, _) in parts)
    all_costs, all_chances = np.empty(shape), np.empty(shape)
    for rows, (costs, chances) in parts:
        padding = (0, 0), (0, shape[1] - costs.shape[1])
        all_costs[rows], all_chances[rows] = (
            np.pad(costs, padding, "edge"),
            np.pad(chances, padding),
        )
    return all_costs, all_chances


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
