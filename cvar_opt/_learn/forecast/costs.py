"""The costs of the examples of one outcome: a regression, plus a few scaled residuals."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.features.encoding import shorten_tails
from cvar_opt._learn.forecast.extrapolation import Extrapolation, fit_extrapolation
from cvar_opt._learn.forecast.regression import (
    CURVED,
    LINEAR,
    Regression,
    add_trees,
    fit_polynomial,
)
from cvar_opt._learn.forecast.stepwise import stepwise_slopes

_SIZE_FLOOR = 0.3  # of the mean size: residuals near 0 would otherwise rule its logarithm
_LARGEST_FEW = 5  # enough for a mean, and few enough to be in the tail of 50 rows
_DECIMALS = 9  # residuals of size 1 that agree to here are one point to cluster


@dataclass(frozen=True)
class CostModel:
    """Scenario j costs ``centre(x) + size(x) * residuals[j]``, with a regression for each action.

    `log_size_range` and `cost_range` hold a lower and an upper row. All this describes the range
    of the training rows, and each action's entry in `extrapolations` takes it beyond.
    """

    centres: list[Regression]
    log_sizes: list[Regression]
    log_size_range: Floats
    cost_range: Floats
    residuals: Floats
    chances: Floats
    extrapolations: tuple[Extrapolation, ...] = ()

    def centre(self, features: Floats) -> Floats:
        """Return the expected cost of each action, at the point in range nearest to each row."""
        return np.column_stack([each.predict(features) for each in self.centres])

    def scenarios(self, features: Floats, centres: Floats) -> Floats:
        """Return costs of shape (n, scenarios, actions) around the given centres."""
        if not self.extrapolations:  # a pickle of release 1.1
            return np.clip(centres[:, None] + self._deviations(features), *self.cost_range)
        deviations = self._deviations(shorten_tails(features))
        costs = np.clip(centres, *self.cost_range)[:, None] + deviations
        for action, each in enumerate(self.extrapolations):
            costs[:, :, action] = each.extend(features, costs[:, :, action], self.chances)
        return costs

    def _deviations(self, features: Floats) -> Floats:
        logs = np.column_stack([each.predict(features) for each in self.log_sizes])
        return np.exp(np.clip(logs, *self.log_size_range))[:, None] * self.residuals


def fit_cost_model(
    features: Floats, costs: Floats, weights: Floats, groups: Indices | None, n_scenarios: int
) -> tuple[CostModel, Floats]:
    """Return the model of these rows, and their held-out centres."""
    p, short = weights / weights.sum(), shorten_tails(features)
    centres, log_sizes, extrapolations = [], [], []
    residuals, logs = np.empty_like(costs), np.empty_like(costs)
    for action, target in enumerate(costs.T):
        centre, left = fit_polynomial(features, target, weights, CURVED, groups)
        # Least squares would follow the few largest amounts, whose costs are the noisiest.
        precise = weights / _relative_sizes(features, left, p) ** 2
        if (precise != weights).any():
            centre, left = fit_polynomial(features, target, precise, CURVED, groups)
        centre, left = add_trees(centre, features, left, weights, groups)
        log_size = _fit_log_size(short, left, weights, groups)
        residuals[:, action], logs[:, action] = left, log_size.predict(short)
        edge_sizes = _sizes_at_edges(log_size, p @ short) / (p @ np.exp(logs[:, action]))
        centres.append(centre)
        log_sizes.append(log_size)
        extrapolations.append(
            fit_extrapolation(
                centre, features, target, left, edge_sizes, p, precise / precise.sum()
            )
        )
    points, chances = _cluster(residuals / np.exp(logs), p @ np.abs(residuals), p, n_scenarios)
    points, chances = _add_unseen(points, chances, residuals / np.exp(logs), p)
    # Within the features' range a forecast may leave that of the costs seen, by at most its width.
    low, high = costs.min(axis=0), costs.max(axis=0)
    cost_range = np.array([2 * low - high, 2 * high - low])
    log_size_range = np.array([logs.min(axis=0), logs.max(axis=0)])
    model = CostModel(
        centres, log_sizes, log_size_range, cost_range, points, chances, tuple(extrapolations)
    )
    return model, costs - residuals


def _relative_sizes(features: Floats, residuals: Floats, p: Floats) -> Floats:
    """Return a straight line through the sizes of the residuals, as a multiple of their mean."""
    sizes = np.abs(residuals) / (p @ np.abs(residuals) or 1.0)
    return np.maximum(
        1 + (features - p @ features) @ stepwise_slopes(features, sizes, p), _SIZE_FLOOR
    )


def _fit_log_size(
    features: Floats, residuals: Floats, weights: Floats, groups: Indices | None
) -> Regression:
    floor = _SIZE_FLOOR * np.average(np.abs(residuals), weights=weights) or 1.0
    return fit_polynomial(features, np.log(np.abs(residuals) + floor), weights, LINEAR, groups)[0]


def _sizes_at_edges(log_size: Regression, means: Floats) -> Floats:
    """Return the size at both edges of each feature, with the other features at their means."""
    moved = np.eye(len(means), dtype=bool)
    return np.exp([log_size.predict(np.where(moved, edge, means)) for edge in log_size.box])


def _add_unseen(
    points: Floats, chances: Floats, residuals: Floats, p: Floats
) -> tuple[Floats, Floats]:
    """Add a scenario beyond the largest residuals: a new one tops all n with chance 1 / (n + 1).

    It tops them by the mean excess of the largest few, as it would in an exponential tail.
    """
    if len(residuals) <= _LARGEST_FEW or not residuals.any():
        return points, chances
    top = np.sort(residuals, axis=0)[-_LARGEST_FEW - 1 :]
    beyond, chance = top[-1] + top[1:].mean(axis=0) - top[0], 1 / (1 / (p @ p) + 1)
    return np.vstack([points, beyond]), np.append((1 - chance) * chances, chance)


def _cluster(residuals: Floats, sizes: Floats, p: Floats, count: int) -> tuple[Floats, Floats]:
    """Return at most `count` points, of mean 0 and the residuals' variance, and their chances."""
    if not sizes.any():
        return np.zeros((1, len(sizes))), np.ones(1)
    # An action counts in the distance by the size of its errors in cost.
    scaled = np.round(residuals * sizes / sizes.max(), _DECIMALS)
    distinct, labels = np.unique(scaled, axis=0, return_inverse=True)
    if len(distinct) > count:
        labels = KMeans(count, n_init=1, random_state=0).fit(scaled, sample_weight=p).labels_
    members = p * (labels.ravel() == np.unique(labels)[:, None])
    chances, mean = members.sum(axis=1), p @ residuals
    points = members @ (residuals - mean) / chances[:, None]
    # The means of clusters vary less than their members, which would thin the tail.
    kept, whole = chances @ points**2, p @ (residuals - mean) ** 2
    stretch = np.sqrt(np.divide(whole, kept, out=np.ones_like(kept), where=kept > 0))
    return points * stretch, chances
