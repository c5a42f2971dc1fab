"""Euclidean projection on the simplex, which also turns the scores of actions into shares."""

import numpy as np

from cvar_opt._data.types import Floats


def project_on_simplex(scores: Floats) -> Floats:
    """Return the nearest shares to each row: ``max(scores - t, 0)``, with t making the sum 1.

    Examples
    --------
    >>> project_on_simplex(np.array([[0.9, 0.5, -0.4]]))
    array([[0.7, 0.3, 0. ]])
    """
    # Far from the training rows the scores are large, and the 1 would be lost in rounding.
    scores = scores - scores.max(axis=1, keepdims=True)
    # If the j best actions shared everything, t would be (their sum - 1) / j. The largest is right.
    excess = np.cumsum(-np.sort(-scores, axis=1), axis=1) - 1
    threshold = (excess / np.arange(1, scores.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(scores - threshold, 0.0)
