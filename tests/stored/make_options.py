"""Store estimators with their rarer options: ``python -m tests.stored.make_options 1.1``.

Such options put other classes into a pickle. It uses public names alone, so that it can be run on
the release itself, and it refuses to overwrite a folder.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import cvar_opt as co
from cvar_opt import imbalanced, terms

STORED = Path(__file__).parent


def examples():
    """Return the features, a table of them with a category, labels, and costs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = np.where(X[:, 0] + 0.5 * X[:, 1] > rng.normal(size=60), "bad", "good")
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.where(X[:, 1] > 0, "up", "down"))
    return X, table, y, co.cost_table(y, [[3, 0], [0, 1]]) * (1 + np.abs(X[:, 1:]))


def fitted_estimators():
    """Return each estimator, with the input that it predicts on."""
    X, table, y, costs = examples()
    network = imbalanced.ExpectedCostMLP(hidden_layer_sizes=(4,), n_epochs=10, learning_rate=0.1)
    prices, groups, frame = [[3, 0], [0, 1]], table["kind"], table[["a", "b"]]
    worst = co.MaxLoss(X, co.LinearLoss(-X, offset=X[:, 0]))
    limits = {
        "maximum": terms.CVaR(worst + 2 * co.MaxLoss(X, 0.5 * X), 0.5) <= 9,
        "sparse": terms.CVaR(sparse.csr_array(X), 0.5) <= 9,
        "weighted": terms.CVaR(X, 0.5, sample_weight=1 + np.arange(60)) <= 9,
        "return": terms.Mean(X) >= -9,
    }
    hinges = [
        terms.CVaR(loss(X[:, :1], costs), 0.5) <= 99
        for loss in (co.MarginLoss, co.SimplexHingeLoss)
    ]
    named = {"named": terms.CVaR(frame, 0.5) + terms.Absolute({"a": 1}) <= 9}
    return {
        "portfolio-losses": (co.CVaRPortfolio(0.8, subject_to=limits).fit(X), X),
        "portfolio-hinges": (co.CVaRPortfolio(0.8, subject_to=hinges).fit(X), X),
        "portfolio-named": (co.CVaRPortfolio(0.8, subject_to=named).fit(frame), frame),
        "policy-selected": (co.CVaRPolicy(0.2, cv=2).fit(frame, costs), frame),
        "policy-sparse": (co.CVaRPolicy(0.2, l2=0.01).fit(sparse.csr_array(X), costs), X),
        "regressor-rbf": (co.CVaRRegressor(0.5, l2=0.01, kernel="rbf").fit(X, costs[:, 0]), X),
        "ensemble-folds": (co.CVaREnsemble(beta=0.2, n_rounds=2, cv=2).fit(X, costs), X),
        "plug-in-capped": (
            co.PlugInPolicy(network, prices, beta=0.2, max_cvar={0.5: 3}, max_mean=2).fit(X, y),
            X,
        ),
        "plug-in-groups": (
            co.PlugInPolicy(network, prices, beta=0.2, allocate=True, max_rate_gap=0.2).fit(
                X, y, groups=groups
            ),
            X,
        ),
        "forecast-table": (co.ForecastPolicy(beta=0.2, cv=2).fit(table, costs), table),
        "forecast-shares": (
            co.ForecastPolicy(network, beta=0.5, cv=2, allocate=True, max_mean=2).fit(X, costs),
            X,
        ),
    }


def predict(name, model, X):
    """Return a stored estimator's predictions."""
    extra = {"groups": examples()[1]["kind"]} if name == "plug-in-groups" else {}
    return np.asarray(model.predict(X, **extra))


def main():
    folder = STORED / f"{sys.argv[1]}-options"
    with warnings.catch_warnings(action="ignore"):
        fitted = fitted_estimators()
    folder.mkdir()
    for name, (model, X) in fitted.items():
        stored = model, predict(name, model, X).tolist()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))


if __name__ == "__main__":
    main()
