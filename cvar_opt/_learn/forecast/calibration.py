"""A classifier's probabilities on rows that it was not fitted on, and their calibration."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import issparse
from scipy.special import chdtri, log_softmax, softmax
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags

from cvar_opt._data.inputs.checks import check_count, check_floats
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._learn.base.cost_table import check_some_split
from cvar_opt._learn.base.learners import fit_clone
from cvar_opt._learn.validation.folds import Splits, deal_folds, splitter_folds

_PRIOR = 1.0  # the precision of a normal prior on each parameter: the identity, give or take 1
_MOST_REPEATS = 10  # on average; one very light row must not make the others seem countless
_FOLDS = 5
_FALSE_ALARM = 1e-3  # the chance of calibrating a forecast that was right
_OVERFIT = 1.25  # held-out over training log loss; a deep forest's is about 4
_MOST_COUNT = 1e6  # in units of the least weight; beyond it that weight is a trace, not one row
_WHOLE = 1e-3  # how near to a whole number a count in float32, or in other units, comes


def content_order(X: Any, labels: NDArray[Any], weights: Floats, codes: Indices | None) -> Indices:
    """Return the rows of positive weight, in an order that does not depend on the one given."""
    counted = np.flatnonzero(weights)
    keys = [*([] if codes is None else [codes]), weights, *_row_keys(X), labels]
    return counted[np.lexsort(_ranks(key[counted] for key in keys))]


def _ranks(keys: Iterable[NDArray[Any]]) -> list[Indices]:
    return [np.unique(key, return_inverse=True)[1] for key in keys]


def _row_keys(X: Any) -> list[NDArray[Any]]:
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
            for train, test in splitter_folds(cv, X, labels, groups, may_mix=codes is None)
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


def trial_probabilities(
    classifier: Any,
    X: Any,
    labels: NDArray[Any],
    weights: Floats | None,
    codes: Indices | None,
    classes: NDArray[Any],
    trained: Floats,
) -> tuple[Mask, Floats]:
    """Return the rows that default folds could hold out, and their probabilities.

    The user did not ask for these folds, so one that the classifier cannot handle is left out.
    An encoder, for instance, may refuse a rare category that only the held-out rows have.
    """
    n_rows = len(labels)
    n_folds = _FOLDS if codes is None else min(_FOLDS, len(np.unique(codes)))
    if isinstance(classifier, FrozenEstimator) or (codes is None and _is_tally(X, labels, weights)):
        return np.ones(n_rows, bool), trained
    splits = deal_folds(max(n_folds, 2), np.arange(n_rows), _ranks([labels])[0], codes)
    tested, held, failure = np.zeros(n_rows, bool), np.zeros_like(trained), None
    for train, test in splits:
        try:
            held[test] = held_out_probabilities(
                classifier, X, labels, weights, [(train, test)], classes
            )
            tested[test] = True
        except ValueError as error:
            failure = error
    if not tested.any():
        raise ValueError(
            f"The classifier could not be tested on held-out folds: {failure} If you trust its "
            "probabilities on its own training rows, pass cv=False."
        ) from failure
    return tested, held[tested]


def _is_tally(X: Any, labels: NDArray[Any], weights: Floats | None) -> bool:
    """Tell whether the rows are a frequency table: each X once for each outcome, with a count.

    No classifier can memorise such a row's outcome, and holding it out leaves only the opposite.
    """
    if weights is None or np.ptp(weights) == 0:
        return False
    _, kinds = np.unique(np.column_stack(_ranks(_row_keys(X))), axis=0, return_inverse=True)
    cells = np.unique(np.column_stack([kinds.ravel(), *_ranks([labels])]), axis=0)
    n_outcomes = np.bincount(cells[:, 0])[kinds.ravel()]
    return len(cells) == len(labels) and bool(np.average(n_outcomes > 1, weights=weights) > 0.5)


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


def is_misleading(trained: Floats, held: Floats, outcomes: Indices, weights: Floats) -> bool:
    """Tell whether probabilities are clearly miscalibrated, or clearly better on training rows.

    `trained` and `held` are for the same rows, from fits with and without them. "Clearly" is a
    likelihood-ratio test, with a degree of freedom for each parameter of the calibration.
    """
    p = weights / weights.sum()
    n_rows = 1 / (p @ p)

    def log_loss(probabilities: Floats) -> float:
        return -n_rows * p @ np.log(probabilities[np.arange(len(p)), outcomes] + 0.1 / n_rows)

    critical, loss = chdtri(held.shape[1], _FALSE_ALARM) / 2, log_loss(held)
    calibrated = calibrate(held, fit_calibration(held, outcomes, weights))
    return loss - min(log_loss(calibrated), _OVERFIT * log_loss(trained)) > critical


def unitless(weights: Floats) -> Floats:
    """Return weights in the one scale on which a classifier's ridge has its usual strength.

    Whole multiples of the least weight count as repeats of a row. Any others get a mean of 1.
    """
    counted = weights[weights > 0]
    counts = weights / counted.min()
    if counts.max() <= _MOST_COUNT and np.abs(counts - counts.round()).max() <= _WHOLE:
        return counts.round()
    return weights / counted.mean()
