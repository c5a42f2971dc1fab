"""A classifier's probabilities on rows that it was not fitted on, and their calibration."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import issparse
from scipy.special import log_softmax, softmax
from sklearn.utils import _safe_indexing, get_tags

from cvar_opt._checks import Floats, Indices, Mask, check_count, check_floats
from cvar_opt._estimators.base import check_some_split
from cvar_opt._estimators.learners import fit_clone
from cvar_opt._estimators.splitting import Splits, deal_folds, splitter_folds

_PRIOR = 1.0  # the precision of a normal prior on each parameter: the identity, give or take 1
_MOST_REPEATS = 10  # on average; one very light row must not make the others seem countless
# A forecast is far from the outcomes if it is out by this factor, and by this many standard errors.
_FAR_FACTOR, _FAR_ERRORS = 1.5, 5.0


def row_keys(X: Any) -> list[NDArray[Any]]:
    """Return keys that sort the rows of X by their content, whatever a classifier takes as X."""
    if issparse(X):
        return [X @ np.random.default_rng(0).random(X.shape[1])]
    table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    try:
        return list(table.astype(float).reshape(len(table), -1).T)
    except (TypeError, ValueError):
        return [np.array([repr(row) for row in table.tolist()], dtype=object)]


def make_splits(
    cv: Any, X: Any, labels: NDArray[Any], order: Indices, groups: Any, codes: Indices | None
) -> Splits:
    """Return the folds of `cv`, as positions in `order`, which lists the rows that count.

    A splitter gets the user's `groups`. A number of folds is stratified by the labels, and keeps
    together the rows that have the same one of `codes`.
    """
    places = np.arange(len(order))
    if isinstance(cv, numbers.Real):
        n_folds = check_count(cv, "cv", minimum=2)
        strata = np.unique(labels[order], return_inverse=True)[1]
        splits = deal_folds(n_folds, places, strata, None if codes is None else codes[order])
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of splits, got {cv!r}."
        )
    else:
        splits = [
            (places[np.isin(order, train)], places[np.isin(order, test)])
            for train, test in splitter_folds(cv, X, labels, groups)
        ]
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    check_some_split(splits)
    return splits


def tested_rows(splits: Splits, n_rows: int) -> Mask:
    """Tell which rows some fold holds out. A split in time never holds out the first ones."""
    return np.isin(np.arange(n_rows), np.concatenate([test for _, test in splits]))


def held_out_probabilities(
    classifier: Any,
    X: Any,
    labels: NDArray[Any],
    weights: Floats | None,
    splits: Splits,
    classes: NDArray[Any],
) -> Floats:
    """Return the probabilities of `classes` for the tested rows, averaged over their folds."""
    if get_tags(classifier).input_tags.pairwise:
        raise ValueError("cv cannot split a precomputed kernel. Give the classifier features.")
    totals = np.zeros((len(labels), len(classes)))
    position = {label: at for at, label in enumerate(classes.tolist())}
    for train, test in splits:
        seen, probabilities = np.unique(labels[train]), np.ones((len(test), 1))
        if len(seen) > 1:
            given = None if weights is None else weights[train]
            model = fit_clone(classifier, _safe_indexing(X, train), labels[train], given)
            seen, probabilities = model.classes_, probabilities_of(model, _safe_indexing(X, test))
        columns = np.array([position[label] for label in np.asarray(seen).tolist()])
        totals[test[:, None], columns] += probabilities
    totals = totals[tested_rows(splits, len(labels))]
    return totals / totals.sum(axis=1, keepdims=True)


def probabilities_of(classifier: Any, X: Any) -> Floats:
    """Return a fitted classifier's probabilities, checked."""
    return check_floats(classifier.predict_proba(X), "predict_proba(X)", (2,))


def fit_calibration(probabilities: Floats, outcomes: Indices, weights: Floats) -> Floats:
    """Return the floor, power and offsets for `calibrate` that have the least log loss.

    The power mends a classifier that is too sure or too shy, and the offsets one that was fitted
    with class weights. scikit-learn's calibrators do one or the other, and hide the folds.
    """
    n, n_classes = probabilities.shape
    # The lightest row counts once, so that whole weights act as repeats.
    weights = weights / max(weights.min(), weights.mean() / _MOST_REPEATS)
    floor = 0.1 / weights.sum()  # so many rows cannot tell a probability this small from 0
    logs = np.log(probabilities + floor)
    happened, identity = np.eye(n_classes)[outcomes], np.append(1.0, np.zeros(n_classes))

    def loss(point: Floats) -> tuple[float, Floats]:
        fitted, away = log_softmax(point[0] * logs + point[1:], axis=1), point - identity
        errors = weights[:, None] * (np.exp(fitted) - happened)
        value = _PRIOR * away @ away / 2 - weights @ fitted[np.arange(n), outcomes]
        return value, _PRIOR * away + np.append((errors * logs).sum(), errors.sum(axis=0))

    bounds = [(0, None)] + [(None, None)] * n_classes
    return np.append(floor, minimize(loss, identity, jac=True, bounds=bounds).x)


def calibrate(probabilities: Floats, calibration: Floats) -> Floats:
    """Return ``softmax(power * log(probabilities + floor) + offsets)``."""
    floor, power, offsets = calibration[0], calibration[1], calibration[2:]
    return softmax(power * np.log(probabilities + floor) + offsets, axis=1)


def find_misfit(
    probabilities: Floats, outcomes: Indices, weights: Floats, classes: list[Any]
) -> str | None:
    """Say how the forecast is far from the outcomes, or return None if it is not."""
    p, happened = weights / weights.sum(), np.eye(len(classes))[outcomes]
    forecast, seen = p @ probabilities, p @ happened
    variances = np.maximum(
        p**2 @ (probabilities * (1 - probabilities)), p**2 @ happened * (1 - seen)
    )
    for at in np.argsort(seen):
        if _is_far(forecast[at], seen[at], variances[at]):
            return (
                f"it gives the outcome {classes[at]!r} a mean probability of {forecast[at]:.3g}, "
                f"and its rate is {seen[at]:.3g}, as happens with class weights"
            )
    # The Brier score that each outcome would give the forecast.
    scores = 1 - 2 * probabilities + (probabilities**2).sum(axis=1, keepdims=True)
    expected = (probabilities * scores).sum(axis=1)
    variance = p**2 @ (probabilities * (scores - expected[:, None]) ** 2).sum(axis=1)
    forecast_score, score = p @ expected, p @ (happened * scores).sum(axis=1)
    # A Brier score is a square, so its root is what must be out by the factor.
    if _is_far(forecast_score, score, variance, _FAR_FACTOR**2):
        return (
            f"it expects a Brier score of {forecast_score:.3g} and has {score:.3g}, "
            "as happens when a classifier memorises its rows or is too sure or too shy"
        )
    return None


def _is_far(first: float, second: float, variance: float, factor: float = _FAR_FACTOR) -> bool:
    low, high = sorted([first, second])
    return high > factor * low and high - low > _FAR_ERRORS * np.sqrt(variance) > 0
