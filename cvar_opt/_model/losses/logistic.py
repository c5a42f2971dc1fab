"""The logistic loss: a smooth bound on the cost of taking the action with the highest score."""

import math

import numpy as np

from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.hinge import HingeLoss
from cvar_opt._model.losses.softmax import SoftmaxRows


class LogisticLoss(HingeLoss):
    """The losses ``m_i + sum_k r_ik * log2(1 + exp(K * f_ik - 1))``.

    Here ``m_i`` is example i's least cost, ``r_ik = costs[i, k] - m_i`` are its regrets, and
    ``f_i`` are K linear scores that sum to 1. The highest score is at least 1 / K, so the loss is
    at least the cost of that action. For two actions this is logistic regression, with each
    example weighted by its regret.

    It is consistent for the mean cost (Lee, Lin and Wahba's form): where the scores are free,
    ``E[r_k] * sigmoid(K * f_k - 1)`` is the same for all k, so the cheapest on average scores most.

    Parameters
    ----------
    features, costs
        As in `MarginLoss`.

    Examples
    --------
    >>> loss = LogisticLoss([[1.0], [-1.0]], [[0, 4], [3, 1]])
    >>> loss([0, 0])  # equal scores: the costliest action may be taken
    array([4., 3.])
    """

    def _pieces(self, regrets: Floats, others: Indices) -> tuple[Floats, Floats]:
        widths = np.take_along_axis(regrets, others, axis=0) / math.log(2)
        slopes = self._scores_of(others)
        slopes *= len(regrets) * widths[:, None]
        return widths[:, None], slopes[:, None]

    def _joined(self, features: Array, least: Floats, offsets: Floats, slopes: Floats) -> Rows:
        # A hinge's offset sets its margin. Here that is the width of the bend, which lies at 0.
        return SoftmaxRows(features, least, np.zeros_like(offsets), slopes, offsets[:, 0])
