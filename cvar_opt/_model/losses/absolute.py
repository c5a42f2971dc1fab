"""The absolute error, with a price for each side: the newsvendor's cost."""

from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import check_positive
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.piecewise import PiecewiseRows
from cvar_opt._model.losses.residual import LEAST_RESIDUAL, RELATIVE_SPREAD, ResidualLoss


class AbsoluteLoss(ResidualLoss):
    """The losses ``max(under * (y - prediction), over * (prediction - y))``.

    Parameters
    ----------
    features : array-like or sparse matrix of shape (n, d)
        An intercept, which no scalar ridge touches, is added.
    y : array-like of shape (n,)
    under, over : float, default 1
        The cost of predicting a unit too little, and a unit too much.
    center, scale : float
        See `ResidualLoss`.

    Examples
    --------
    >>> AbsoluteLoss([[1.0], [2.0]], [2, 1], under=3)([1, 0])
    array([3., 1.])
    """

    def __init__(
        self, features: Any, y: Any, *, under: float = 1.0, over: float = 1.0, **units: float
    ) -> None:
        self._rates = np.array([[check_positive(under, "under")], [-check_positive(over, "over")]])
        super().__init__(features, y, **units)

    def _of_residuals(self, features: Array, targets: Floats) -> Rows:
        rates = self._scale * self._rates
        slopes = -rates[None, :, None] * np.ones(len(targets))
        return _AbsoluteRows(features, np.zeros(len(targets)), (rates * targets)[None], slopes)


class _AbsoluteRows(PiecewiseRows):
    relative_spread = RELATIVE_SPREAD
    stored_as = "absolute"

    def least_spread(self, p: Floats | float) -> float:
        return LEAST_RESIDUAL * self._slope
