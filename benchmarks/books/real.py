"""Books of real examples, decided from held-out chances and judged on what really happened."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvar_opt as co
from benchmarks.bank_marketing import CATEGORIES, NUMBERS, read_clients
from benchmarks.books.known import known_policy
from benchmarks.parts import Options
from cvar_opt._data.types import Floats, Indices, Mask

_BETA, _BOOKS, _SCENARIOS, _SIZE = 0.95, 1000, 2000, 100
_MEAN_WEIGHTS = 0.1, 0.3, 0.5, 0.7, 0.9
_CUT_OFFS = 100  # quantiles of the chance, and of the size


def german(options: Options) -> pd.DataFrame:
    """Loans that earn 10% a year, or lose 75%."""
    credit, raw = (co.datasets.load_german_credit(money=True, raw=each) for each in (False, True))
    bad, good = credit.price(raw.data)[:, :, 0].T
    return _frontier(credit.data, credit.target == "bad", good, bad, bad, options)


def bank(options: Options) -> pd.DataFrame:
    """Calls that cost 1, and earn a client's value if the offer is taken."""
    assert options.data is not None
    table = read_clients(options.data)
    X = pd.get_dummies(table[NUMBERS + CATEGORIES], columns=CATEGORIES, dtype=float)
    value, wasted = table["cost_fn"].to_numpy(), table["cost_fp"].to_numpy()
    taken = table["cost_tp"].to_numpy() - value
    return _frontier(X, (table["class"] == 0).to_numpy(), taken, wasted, value, options)


def _frontier(
    X: Any, is_bad: Mask, good: Floats, bad: Floats, sizes: Floats, options: Options
) -> pd.DataFrame:
    """Accepting costs `good` or `bad`, by the outcome. Declining costs nothing."""
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(model, X, is_bad, cv=folds, method="predict_proba")[:, 1]
    rows, costs = np.column_stack([chances, good, bad]), np.where(is_bad, bad, good)
    rng, pays = np.random.default_rng(0), chances * bad + (1 - chances) * good < 0
    books = np.array(
        [rng.choice(len(rows), _SIZE, replace=False) for _ in range(4 if options.quick else _BOOKS)]
    )

    def figures(accepted: Mask) -> tuple[float, float]:
        totals = (costs[books] * accepted).sum(axis=1)
        return -float(totals.mean()), float(co.cvar(totals, _BETA))

    levels = np.linspace(0, 1, _CUT_OFFS + 1)
    rules = [key <= cut for key in (chances, sizes) for cut in np.quantile(key, levels)]
    cut_offs = np.array([figures((each & also)[books]) for each in rules for also in (True, pays)])
    (most_profit, its_cvar), policy = figures(pays[books]), known_policy(rows, is_bad)
    lines = [["least mean", f"{most_profit:,.1f}", f"{its_cvar:,.1f}", "100%", "100%", ""]]
    decided = Parallel(options.jobs)(
        delayed(_accepted)(policy, rows, books, weight) for weight in _MEAN_WEIGHTS
    )
    for weight, (profit, tail) in zip(_MEAN_WEIGHTS, map(figures, decided), strict=True):
        rivals = cut_offs[cut_offs[:, 0] >= profit, 1]
        rival = f"{rivals.min():,.1f}" if len(rivals) else "none earns as much"
        shares = f"{profit / most_profit:.0%}", f"{tail / its_cvar:.0%}"
        lines.append([f"mean_weight={weight}", f"{profit:,.1f}", f"{tail:,.1f}", *shares, rival])
    heads = "rule", "mean profit", "CVaR of the loss", "share of the profit", "share of the CVaR"
    return pd.DataFrame(lines, columns=[*heads, "least CVaR of a cut-off that earns as much"])


def _accepted(policy: Any, rows: Floats, books: Indices, mean_weight: float) -> Mask:
    options: dict[str, Any] = {"mean_weight": mean_weight, "n_scenarios": _SCENARIOS}
    return np.array(
        [co.decide_book(policy, rows[book], **options).decisions == 0 for book in books]
    )
