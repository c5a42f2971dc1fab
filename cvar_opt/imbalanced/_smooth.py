"""Class weights that hold up on new rows.

An exact search fits the luck of single rows, most of all in the rare classes that matter. Here each
row is shared among the classes that nearly win it, so the score is smooth, and the weights are
pulled towards 1/prior: the best weights for the mean recall if the probabilities are calibrated.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from cvar_opt._data.types import Floats, Indices
from cvar_opt.imbalanced._costs import weight_costs
from cvar_opt.imbalanced._metrics import Metric
from cvar_opt.imbalanced._probabilities import LabelledProbabilities

# The pull on a class's log weight is this over its number of rows, so that evidence overrides it.
_PULL = 0.3
_FLOOR = 1e-12
_STEPS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_MAX_PASSES = 10


def smooth_search(sample: LabelledProbabilities, metric: Metric) -> Floats:
    """Return the class weights, as a cost matrix, with the best penalised smooth score.

    The log weights are ``(1 + tilt) * log(1 / prior) + shift``. The one ``tilt`` is shared, so
    that little evidence is needed to notice that a model has balanced the classes already.
    """
    balanced = np.log(sample.support.max() / sample.support)
    smooth_score = _smooth_score(sample, metric)

    def log_weights(point: Floats) -> Floats:
        return (1 + point[-1] / 2) * balanced + point[:-1]

    def objective(point: Floats) -> float:
        tilt, shift = point[-1] / 2, point[:-1]
        pull = _PULL * np.mean((tilt**2 + shift**2) / sample.support)
        return smooth_score(log_weights(point)) - pull

    axes = np.concatenate([[sample.n_classes], sample.class_order])
    best = log_weights(_compass_search(objective, axes))
    return weight_costs(np.exp(best - best.min()))


def _smooth_score(sample: LabelledProbabilities, metric: Metric) -> Callable[[Floats], float]:
    """Return the metric of the shared-out rows as a function of log weights, in units of skill."""
    n_rows, n_classes = sample.proba.shape
    # Blur leaks a common class into the rare classes' columns. Recalls hardly notice, but it biases
    # precisions and counts. It narrows as the rare classes grow, like a kernel's bandwidth.
    least = 2 if metric.recalls_only else 8
    sharpness = np.clip(least * (100 * np.mean(1 / sample.support)) ** -0.2, least, 16)
    powers = np.maximum(sample.proba / sample.proba.max(axis=1, keepdims=True), _FLOOR) ** sharpness
    membership = csr_array((sample.weight, (sample.y, np.arange(n_rows))))
    # Half a hit and half a miss for each class lift G-mean off its plateau at 0.
    padding = np.where(np.eye(n_classes), 0.5, 0.5 / (n_classes - 1))
    unit = _skill(sample.support, metric)

    def score(log_weights: Floats) -> float:
        scale = np.exp(sharpness * (log_weights - log_weights.max()))
        shares = powers / (powers @ scale)[:, None]
        return metric.score(membership @ shares * scale + padding) / unit

    return score


def _skill(support: Floats, metric: Metric) -> float:
    """Return the score of perfect decisions less that of guesses, to free the pull from units."""
    guesses = np.outer(support, np.full(len(support), 1 / len(support)))
    span = abs(metric.score(np.diag(support)) - metric.score(guesses))
    return span if 0 < span < np.inf else 1.0


def _compass_search(objective: Callable[[Floats], float], axes: Indices) -> Floats:
    """Climb from 0 along each axis in turn, with ever smaller steps. Needs no derivatives."""
    point = np.zeros(len(axes))
    best = objective(point)
    for step in _STEPS:
        for _ in range(_MAX_PASSES):
            before = best
            for axis in axes:
                for move in (step, -step):
                    trial = point.copy()
                    trial[axis] += move
                    value = objective(trial)
                    if value > best + 1e-12:
                        point, best = trial, value
                        break
            if best == before:
                break
    return point
