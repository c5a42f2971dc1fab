"""The simplex hinge: a convex bound on the cost of splitting each example over the actions."""

import numpy as np

from cvar_opt._data.public import public
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.hinge import HingeLoss


@public("cvar_opt")
class SimplexHingeLoss(HingeLoss):
    """The losses ``m_i + sum_k r_ik * max(f_ik, 0)``.

    Here ``m_i`` is example i's least cost, ``r_ik = costs[i, k] - m_i`` are its regrets, and
    ``f_i`` are linear scores that sum to 1. Where the scores are shares, this is what the shares
    cost. Elsewhere it is at least the cost of the nearest shares.

    Parameters
    ----------
    features : array-like or sparse matrix of shape (n, d)
        Used as they are, so centre any that lie far from 0, such as timestamps.
        An intercept, which no scalar ridge touches, is added. A sparse matrix stays sparse.
    costs : array-like of shape (n, K)
        What each action costs for each example.

    Examples
    --------
    >>> loss = SimplexHingeLoss([[1.0], [-1.0]], [[0, 4], [3, 1]])
    >>> loss([0, 0])  # equal shares
    array([2., 2.])
    """

    def _pieces(self, regrets: Floats, others: Indices) -> tuple[Floats, Floats]:
        regret = np.take_along_axis(regrets, others, axis=0)
        slopes = self._scores_of(others)
        slopes *= regret[:, None]
        return regret[:, None] / len(regrets), slopes[:, None]
