"""Whom to call, on the bank marketing data, with and without a limit on the calls."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cvar_opt as co
from benchmarks.bank_marketing import CATEGORIES, NUMBERS, call_costs, read_clients
from cvar_opt._data.measures import mean_cvar

BETA, MEAN_WEIGHT, MOST_CALLS = 0.95, 0.9, 0.1
_OBJECTIVE: dict[str, Any] = {"beta": BETA, "mean_weight": MEAN_WEIGHT}
_LIMIT = {"call": (0, MOST_CALLS)}
_FEATURES = NUMBERS + CATEGORIES
_PRICES = ["cost_tn", "cost_fp", "cost_fn", "cost_tp"]  # [refuses, accepts] x [skip, call]

# A fitted rule, and the function from clients to whether each is called.
Fitted = tuple[Any, Callable[[pd.DataFrame], Any]]


def _encoded(model: Any) -> Any:
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(("passthrough", NUMBERS), (categories, CATEGORIES))
    return make_pipeline(encoder, model)


def _boosting() -> Any:
    return _encoded(HistGradientBoostingClassifier(random_state=0))


def _price(clients: pd.DataFrame) -> Any:
    return clients[_PRICES].to_numpy().reshape(-1, 2, 2)


def _from_costs(make: Callable[[], Any], clients: pd.DataFrame) -> Fitted:
    rule = make().fit(clients[_FEATURES], call_costs(clients))
    return rule, lambda new: rule.predict(new[_FEATURES]) == "call"


def _plug_in(clients: pd.DataFrame, rates: Any = None) -> Fitted:
    rule = co.PlugInPolicy(_boosting(), _price, actions=["skip", "call"], rates=rates, **_OBJECTIVE)
    rule.fit(clients[_FEATURES + _PRICES], clients["class"])
    return rule, lambda new: rule.predict(new[_FEATURES + _PRICES]) == "call"


def _likeliest(clients: pd.DataFrame) -> Fitted:
    classifier = _boosting().fit(clients[_FEATURES], clients["class"])

    def calls(new: pd.DataFrame) -> Any:
        order = np.argsort(-classifier.predict_proba(new[_FEATURES])[:, 1], kind="stable")
        return np.argsort(order) < MOST_CALLS * len(new)

    return classifier, calls


MODELS: dict[str, Callable[[pd.DataFrame], Fitted]] = {
    "call_all": lambda _: (None, lambda new: np.ones(len(new), dtype=bool)),
    "policy": partial(_from_costs, lambda: _encoded(co.CVaRPolicy(**_OBJECTIVE))),
    "plug_in": _plug_in,
    "forecast": partial(_from_costs, lambda: co.ForecastPolicy(**_OBJECTIVE)),
    "likeliest": _likeliest,
    "plug_in_limited": partial(_plug_in, rates=_LIMIT),
    "forecast_limited": partial(_from_costs, lambda: co.ForecastPolicy(rates=_LIMIT, **_OBJECTIVE)),
}


def measure(name: str, folder: Path, quick: bool) -> Iterator[dict[str, Any]]:
    """Fit one model on two thirds of the clients, and score it on the rest, for each third."""
    clients = read_clients(folder)
    if quick:
        clients = clients.sample(min(len(clients), 150), random_state=0)
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(clients, clients["class"]))
    for fold, (train, test) in enumerate(folds[:1] if quick else folds):
        start = time.process_time()
        rule, decide = MODELS[name](clients.iloc[train])
        seconds = time.process_time() - start
        calls, costs = decide(clients.iloc[test]), call_costs(clients.iloc[test])
        realised = np.where(calls, costs["call"], costs["skip"])
        yield {
            "problem": "bank",
            "beta": BETA,
            "repeat": fold,
            "objective": mean_cvar(realised, BETA, MEAN_WEIGHT),
            "forecast": getattr(rule, "objective_", np.nan),
            "cpu_seconds": seconds,
            "mean": realised.mean(),
            "called": calls.mean(),
            "gap": getattr(rule, "gap_", np.nan),
        }
