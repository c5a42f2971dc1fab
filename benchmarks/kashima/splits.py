"""The training and test rows of each repeat."""

from dataclasses import dataclass
from typing import Any

from sklearn.model_selection import StratifiedKFold

from cvar_opt._data.types import Floats
from cvar_opt.datasets import load_german_credit, make_synthetic

LEVELS = (0.8, 0.9, 0.95, 0.99)
TESTED = (0.0, *LEVELS)  # the CVaR at 0 is the mean
COLUMNS = [f"{kind}_{level:g}" for level in TESTED for kind in ("cvar", "se")]
REPEATS = {"synthetic": 50, "german": 20}


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model may see."""

    dataset: str
    X: Floats
    costs: Floats
    labels: Any = None


@dataclass(frozen=True)
class Split:
    """Training rows, and the test rows that judge what was learned from them."""

    training: Training
    X: Floats
    costs: Floats


def make_splits(dataset: str, repeat: int, *, quick: bool = False) -> list[Split]:
    """Return one draw of the synthetic data, or the three folds of one shuffle of German Credit."""
    if dataset == "synthetic":
        X, costs = make_synthetic(600 if quick else 30_300, random_state=repeat)
        return [Split(Training(dataset, X[:300], costs[:300]), X[300:], costs[300:])]
    credit = load_german_credit()
    rows = slice(150 if quick else None)
    X, costs, labels = credit.data[rows], credit.costs[rows], credit.target[rows]
    folds = StratifiedKFold(3, shuffle=True, random_state=repeat).split(X, labels)
    splits = [Split(Training(dataset, X[a], costs[a], labels[a]), X[b], costs[b]) for a, b in folds]
    return splits[:1] if quick else splits
