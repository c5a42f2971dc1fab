"""The margin loss: a convex bound on the cost of taking the action with the highest score."""

import numpy as np

from cvar_opt._data.public import public
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.hinge import HingeLoss


@public("cvar_opt")
class MarginLoss(HingeLoss):
    """The losses ``m_i + max_k r_ik * (1 + f_ik - f_i*)``.

    Here ``m_i`` is example i's least cost, ``r_ik = costs[i, k] - m_i`` are its regrets, ``f_i``
    are linear scores that sum to 1, and ``f_i*`` is the mean score of its cheapest actions. The
    loss is at least the cost of the action with the highest score.

    Parameters
    ----------
    features : array-like or sparse matrix of shape (n, d)
        Used as they are, so centre any that lie far from 0, such as timestamps.
        An intercept, which no scalar ridge touches, is added. A sparse matrix stays sparse.
    costs : array-like of shape (n, K)
        What each action costs for each example.

    Examples
    --------
    >>> loss = MarginLoss([[1.0], [-1.0]], [[0, 4], [3, 1]])
    >>> loss([0, 0])  # equal scores: the costliest action may be taken
    array([4., 3.])
    """

    def _pieces(self, regrets: Floats, others: Indices) -> tuple[Floats, Floats]:
        regret = np.take_along_axis(regrets, others, axis=0)
        cheapest = regrets == 0
        target = self._basis.T @ (cheapest / cheapest.sum(axis=0))
        slopes = self._scores_of(others)
        slopes -= target
        slopes *= regret[:, None]
        return regret[None], slopes[None]
