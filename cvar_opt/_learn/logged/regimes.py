"""The distribution of one action's cost, from the rows on which that action was taken.

A tail usually comes from a second regime, such as a lost parcel or a default. A regression of the
cost, or of its excess, sees only a few noisy spikes of that. So a classifier forecasts the regime,
and each regime has a regression of its own, on the costs or on their logarithms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._learn.base.inputs import take_rows
from cvar_opt._learn.base.learners import check_classifier, fit_clone
from cvar_opt._learn.forecast.calibration import calibrate, fit_calibration
from cvar_opt._learn.forecast.costs import CostModel, fit_cost_model
from cvar_opt._learn.forecast.outcomes import choose_classifier
from cvar_opt._learn.forecast.regression import on_grid
from cvar_opt._learn.validation.folds import deal_folds
from cvar_opt._learn.validation.held_out import held_out_probabilities, probabilities_of

_SCENARIOS = 12  # for each regime, as for an outcome of a cost table
_FOLDS = 5
_LEAST_REGIME = 5  # rows: one for each fold
_LOG_MARGIN = 0.25  # of the way from the least cost to the median: how far under it the logs begin
_GROWTH = 2.0  # in logs, beyond the largest cost seen. From there the costs go on in a line

#: The costs and the chances of some rows' scenarios, each (rows, scenarios).
Distribution = tuple[Floats, Floats]


class Sample(NamedTuple):
    """Some rows: their `features`, what the classifier is `shown`, and the logged `costs`."""

    features: Floats
    shown: Any
    costs: Floats
    weights: Floats
    groups: Indices | None

    def take(self, rows: Indices) -> "Sample":
        """Return some of the rows."""
        shown, groups = _safe_indexing(self.shown, rows), take_rows(self.groups, rows)
        return Sample(self.features[rows], shown, self.costs[rows], self.weights[rows], groups)


@dataclass(frozen=True)
class Regime:
    """A model of ``(cost - origin) / unit``, or of its logarithm if `highest_log` is a number."""

    model: CostModel
    origin: float
    unit: float
    highest_log: float | None

    def costs(self, features: Floats, centres: Floats | None = None) -> Floats:
        """Return the (rows, scenarios) costs, around held-out `centres` if there are any."""
        centres = self.model.centre(features) if centres is None else centres
        values = self.model.scenarios(features, centres)[:, :, 0]
        if self.highest_log is not None:
            inside = np.minimum(values, self.highest_log)
            values = np.exp(inside) * (1 + values - inside)
        return self.origin + self.unit * values


@dataclass(frozen=True)
class ActionForecast:
    """One regime, or two and the calibrated classifier that tells their chances."""

    regimes: list[Regime]
    classifier: Any = None
    calibration: Floats | None = None

    def distribution(self, features: Floats, shown: Any) -> Distribution:
        """Return the scenarios of some rows."""
        chances = np.ones((len(features), 1))
        if self.calibration is not None:
            chances = calibrate(probabilities_of(self.classifier, shown), self.calibration)
        costs = np.hstack([regime.costs(features) for regime in self.regimes])
        return costs, _by_scenario(self.regimes, chances)


def fit_action(sample: Sample, estimator: Any) -> tuple[ActionForecast, Distribution]:
    """Return the forecast whose held-out scenarios score best, and those scenarios."""
    regime, costs = _fit_regime(sample)
    fits = [(ActionForecast([regime]), (costs, _by_scenario([regime], np.ones((len(costs), 1)))))]
    fits += [_fit_two(sample, is_high, estimator) for is_high in _divisions(sample.costs)]
    return min(fits, key=lambda fit: ranked_probability_score(fit[1], sample))


def ranked_probability_score(distribution: Distribution, sample: Sample) -> float:
    """Return the mean CRPS, a proper score of a whole distribution (Gneiting and Raftery, 2007)."""
    order = np.argsort(distribution[0], axis=1)
    costs, chances = (np.take_along_axis(each, order, 1) for each in distribution)
    levels, errors = np.cumsum(chances, axis=1) - chances / 2, sample.costs[:, None] - costs
    return 2 * float(sample.weights @ (chances * errors * (levels - (errors < 0))).sum(axis=1))


def _divisions(costs: Floats) -> Iterator[Mask]:
    """Yield ways to mark the costly regime: at the clearest gap, and between gains and losses."""
    distances = np.abs(costs - np.median(costs))
    if not distances.any():
        return
    usual = np.median(distances) or distances[distances > 0].min()
    # Otsu's threshold, on a scale that is linear among the usual costs and logarithmic beyond.
    scaled = np.arcsinh((costs - np.median(costs)) / usual)
    ranked, counts = np.sort(scaled), np.arange(1, len(costs))
    between = np.cumsum(ranked - ranked.mean())[:-1] ** 2 / (counts * counts[::-1])
    at_gap, is_loss = scaled > ranked[np.argmax(between * (np.diff(ranked) > 0))], costs > 0
    for is_high in [at_gap, *[is_loss] * (not np.array_equal(at_gap, is_loss))]:
        if _LEAST_REGIME <= np.count_nonzero(is_high) <= len(costs) - _LEAST_REGIME:
            yield is_high


def _fit_two(sample: Sample, is_high: Mask, estimator: Any) -> tuple[ActionForecast, Distribution]:
    labels, rows = is_high.astype(np.intp), np.arange(len(is_high))
    n_groups = len(rows) if sample.groups is None else len(np.unique(sample.groups))
    groups = sample.groups if n_groups > 1 else None
    splits = deal_folds(max(min(_FOLDS, n_groups), 2), rows, labels, groups)
    given = None if np.ptp(sample.weights) == 0 else sample.weights
    shown = on_grid(sample.shown) if estimator is None and given is not None else sample.shown
    if estimator is None:
        estimator, raw = choose_classifier(shown, labels, given, splits)
    else:
        check_classifier(estimator, weighted=given is not None, why="A log's rows have weights")
        raw = held_out_probabilities(estimator, shown, labels, given, splits, np.arange(2))
    calibration, regimes, columns = fit_calibration(raw, labels, sample.weights), [], []
    for own in (rows[~is_high], rows[is_high]):
        regime, held_out = _fit_regime(sample.take(own))
        regimes.append(regime)
        columns.append(regime.costs(sample.features))
        columns[-1][own] = held_out
    forecast = ActionForecast(regimes, fit_clone(estimator, shown, labels, given), calibration)
    return forecast, (np.hstack(columns), _by_scenario(regimes, calibrate(raw, calibration)))


def _fit_regime(sample: Sample) -> tuple[Regime, Floats]:
    """Return the better of a model of the costs and one of their logs, with its held-out costs."""
    least, median = float(sample.costs.min()), float(np.median(sample.costs))
    fits = [_fit_on_scale(sample, 0.0, float(np.ptp(sample.costs)) or 1.0, False)]
    if least < median < sample.costs.mean():  # so the costs lean to the right
        origin = least - _LOG_MARGIN * (median - least)
        fits.append(_fit_on_scale(sample, origin, median - origin, True))

    def score(fit: tuple[Regime, Floats]) -> float:
        chances = np.broadcast_to(fit[0].model.chances, fit[1].shape)
        return ranked_probability_score((fit[1], chances), sample)

    return min(fits, key=score)


def _fit_on_scale(sample: Sample, origin: float, unit: float, logs: bool) -> tuple[Regime, Floats]:
    values = (sample.costs[:, None] - origin) / unit
    values = np.log(values) if logs else values
    model, centres = fit_cost_model(
        sample.features, values, sample.weights, sample.groups, _SCENARIOS
    )
    regime = Regime(model, origin, unit, float(values.max()) + _GROWTH if logs else None)
    return regime, regime.costs(sample.features, centres)


def _by_scenario(regimes: list[Regime], chances: Floats) -> Floats:
    pairs = zip(regimes, chances.T, strict=True)
    return np.hstack([np.outer(own, regime.model.chances) for regime, own in pairs])
