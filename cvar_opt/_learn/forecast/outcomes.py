"""The outcome of an example is which of its actions are the cheapest. Classify that."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._learn.validation.folds import Splits
from cvar_opt._learn.validation.held_out import held_out_probabilities, tested_rows

_TIE_SHARE = 0.01  # a rarer tie is too rare to classify, and goes to the first of its actions
_INVERSE_RIDGES = np.logspace(-3, 3, 13)  # logistic regression's C
_FIRST_RIDGE = 4  # C = 0.1, from which the search walks downhill
_BOOSTING_ROWS = 200  # trees with 20 rows to a leaf find little in fewer


def find_outcomes(costs: Floats, weights: Floats) -> tuple[Indices, Mask]:
    """Return each row's outcome, and for each outcome which actions are then the cheapest.

    A row of zero weight gets outcome 0.
    """
    counted = weights > 0
    cheapest = (costs == costs.min(axis=1, keepdims=True))[counted]
    _, kinds = np.unique(cheapest, axis=0, return_inverse=True)
    totals = np.bincount(kinds.ravel(), weights[counted])
    rare = totals[kinds.ravel()] < _TIE_SHARE * weights.sum()
    cheapest[rare] = np.eye(costs.shape[1], dtype=bool)[cheapest[rare].argmax(axis=1)]
    others, kinds = np.unique(~cheapest, axis=0, return_inverse=True)
    outcomes = np.zeros(len(costs), np.intp)
    outcomes[counted] = kinds.ravel()
    return outcomes, ~others


def choose_classifier(
    features: Floats, outcomes: Indices, weights: Floats | None, splits: Splits
) -> tuple[Any, Floats]:
    """Return the classifier of least held-out log loss, unfitted, and its held-out probabilities.

    The candidates are logistic regression, gradient boosting, and the mean of the two.
    """
    n, classes, tested = len(outcomes), np.unique(outcomes), tested_rows(splits, len(outcomes))

    def scored(classifier: Any, probabilities: Floats | None = None) -> tuple[float, Any, Floats]:
        if probabilities is None:
            data = features, outcomes, weights, splits, classes
            probabilities = held_out_probabilities(classifier, *data)
        # The floor keeps an outcome that one fold never saw from deciding the choice.
        logs = np.log(probabilities[np.arange(tested.sum()), outcomes[tested]] + 0.1 / n)
        loss = -np.average(logs, weights=None if weights is None else weights[tested])
        return float(loss), classifier, probabilities

    if len(classes) == 1 or not features.shape[1]:
        return scored(DummyClassifier())[1:]
    at = _FIRST_RIDGE
    linear = scored(_logistic(at))
    for step in (1, -1):
        while 0 <= at + step < len(_INVERSE_RIDGES):
            trial = scored(_logistic(at + step))
            if trial[0] >= linear[0]:
                break
            at, linear = at + step, trial
        if at != _FIRST_RIDGE:
            break
    if n < _BOOSTING_ROWS:
        return linear[1:]
    boosted = scored(_boosting(n))
    both = VotingClassifier([("linear", linear[1]), ("boosted", boosted[1])], voting="soft")
    mean = scored(both, (linear[2] + boosted[2]) / 2)
    return min(linear, mean, boosted, key=lambda candidate: candidate[0])[1:]


def _logistic(at: int) -> Any:
    return LogisticRegression(C=float(_INVERSE_RIDGES[at]), max_iter=5000)


def _boosting(n_rows: int) -> Any:
    """More rows bear more and larger trees: 30 of 4 leaves at 1,000, 100 of 15 at 10,000."""
    growth = np.sqrt(n_rows)
    return HistGradientBoostingClassifier(
        max_iter=int(np.clip(growth, 30, 100)),
        max_leaf_nodes=int(np.clip(growth / 6.5, 4, 31)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )
