"""Calibrate a classifier's probabilities on held-out rows, and test whether that is needed."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, log_softmax, softmax

from cvar_opt._data.types import Floats, Indices

_PRIOR = 1.0  # the precision of a normal prior on each parameter: the identity, give or take 1
_MOST_REPEATS = 10  # on average; one very light row must not make the others seem countless
_FALSE_ALARM = 1e-3  # the chance of calibrating a forecast that was right
_OVERFIT = 1.25  # held-out over training log loss; a deep forest's is about 4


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
