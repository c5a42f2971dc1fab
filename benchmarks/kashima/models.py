"""The models of the tables. Each is fitted, and has its settings chosen, on training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvar_opt as co
from benchmarks.kashima.splits import LEVELS, REPEATS, Training
from cvar_opt._data.types import Floats
from cvar_opt.baselines import BoostingAllocator, CostSensitivePerceptron, MetaRisk
from cvar_opt.datasets import load_german_credit

_RATES = [0.1, 0.3, 1.0]
_PERCEPTRONS: dict[str, Any] = {
    "synthetic": {"learning_rate": _RATES},
    "german": [
        # The paper's width of 50 on the features as they are, and three widths after scaling.
        {"kernel": ["rbf"], "gamma": [1 / 50**2], "standardize": [False], "learning_rate": _RATES},
        {"kernel": ["rbf"], "gamma": [0.1 / 24, 0.3 / 24, 1 / 24], "learning_rate": _RATES},
    ],
}
_BIN_LEVELS = [0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98]


@dataclass(frozen=True)
class Model:
    """A row of the tables: ``fit(training, beta)`` is called at each of `levels`."""

    label: str
    decision: str
    fit: Callable[[Training, float], Any]
    levels: tuple[float, ...] = LEVELS
    datasets: tuple[str, ...] = tuple(REPEATS)


@dataclass(frozen=True)
class Vetoed:
    """A lending rule that declines wherever it forecasts that lending costs more on average."""

    rule: co.ForecastPolicy

    def predict(self, X: Floats) -> Any:
        approve, decline = self.rule.explain(X).mean.T
        decisions = self.rule.predict(X)
        decisions[approve >= decline] = [0.0, 1.0] if self.rule.allocate else 1
        return decisions


@cache
def _perceptron(data: Training) -> CostSensitivePerceptron:
    """Choose the settings of least held-out mean cost, which the paper then reuses everywhere."""
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(CostSensitivePerceptron(), _PERCEPTRONS[data.dataset], cv=folds)
    return search.fit(data.X, data.costs).best_estimator_


def _around_perceptron(wrapper: Any, data: Training, beta: float, **options: Any) -> Any:
    return wrapper(clone(_perceptron(data)), beta=beta, **options).fit(data.X, data.costs)


def _from_costs(rule: Any, data: Training, beta: float, **options: Any) -> Any:
    return rule(beta=beta, **options).fit(data.X, data.costs)


_forecast = cache(partial(_from_costs, co.ForecastPolicy))  # fitted once, with and without a veto


def _vetoed(decision: str) -> Model:
    def fit(data: Training, beta: float) -> Vetoed:
        return Vetoed(_forecast(data, beta, allocate=decision == "shares"))

    return Model("ForecastPolicy, veto", decision, fit, datasets=("german",))


def _always(column: int, data: Training, beta: float) -> Any:
    return DummyClassifier().fit(data.X[:1], [column])


def _plug_in(data: Training, beta: float, *, allocate: bool, C: float | None = None) -> Any:
    labels, price = _outcomes(data)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=C or _inverse_ridge(data)))
    return co.PlugInPolicy(classifier, price, beta=beta, allocate=allocate).fit(data.X, labels)


@cache
def _inverse_ridge(data: Training) -> float:
    """Choose logistic regression's C by held-out log loss."""
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": np.logspace(-3, 1, 9)},
        scoring="neg_log_loss",
    )
    return search.fit(data.X, _outcomes(data)[0]).best_params_["logisticregression__C"]


@cache
def _outcomes(data: Training) -> tuple[Any, Callable[[Floats], Floats]]:
    """Return each row's outcome, and the function that prices every outcome for new rows."""
    if data.dataset == "german":
        return data.labels, load_german_credit().price
    # The synthetic data has no classes, so bins of its noisy cost stand in for them.
    noisy = data.costs[:, 1]
    labels = np.searchsorted(np.quantile(noisy, _BIN_LEVELS), noisy)
    means = np.bincount(labels, noisy) / np.bincount(labels)

    def price(X: Floats) -> Floats:
        return np.stack(np.broadcast_arrays(0.1 * (X[:, :1] + 5), means), axis=-1)

    return labels, price


_ONCE = (0.0,)
MODELS = {
    "always_first": Model("Always {first}", "action", partial(_always, 0), _ONCE),
    "always_second": Model("Always {second}", "action", partial(_always, 1), _ONCE),
    "perceptron": Model("Perceptron", "action", lambda data, _: _perceptron(data), _ONCE),
    "meta_risk": Model("MetaRisk", "action", partial(_around_perceptron, MetaRisk)),
    "meta_risk_scan": Model(
        "MetaRisk, scan", "action", partial(_around_perceptron, MetaRisk, start="scan")
    ),
    "policy": Model("CVaRPolicy", "action", partial(_from_costs, co.CVaRPolicy)),
    "forecast": Model("ForecastPolicy", "action", partial(_forecast, allocate=False)),
    "forecast_veto": _vetoed("action"),
    "plug_in": Model("PlugInPolicy", "action", partial(_plug_in, allocate=False)),
    "plug_in_untuned": Model(
        "PlugInPolicy, C = 1", "action", partial(_plug_in, allocate=False, C=1)
    ),
    "constant_shares": Model(
        "Constant shares", "shares", partial(_from_costs, co.CVaREnsemble, n_rounds=0)
    ),
    "boosting": Model(
        "BoostingAllocator", "shares", partial(_around_perceptron, BoostingAllocator)
    ),
    "allocator": Model("CVaRAllocator", "shares", partial(_from_costs, co.CVaRAllocator)),
    "ensemble": Model("CVaREnsemble", "shares", partial(_from_costs, co.CVaREnsemble)),
    "forecast_shares": Model("ForecastPolicy", "shares", partial(_forecast, allocate=True)),
    "forecast_shares_veto": _vetoed("shares"),
    "plug_in_shares": Model("PlugInPolicy", "shares", partial(_plug_in, allocate=True)),
    "plug_in_shares_untuned": Model(
        "PlugInPolicy, C = 1", "shares", partial(_plug_in, allocate=True, C=1)
    ),
}
