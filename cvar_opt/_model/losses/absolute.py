"""The absolute error, with a price for each side: the newsvendor's cost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers, check_positive
from cvar_opt._data.matrices.dense import Dense
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.rows.sums import dense_sum
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.losses.piecewise import PiecewiseRows
from cvar_opt._model.losses.residual import LEAST_RESIDUAL, RELATIVE_SPREAD, ResidualLoss
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock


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
    is_one_hinge = True

    def least_spread(self, p: Floats | float) -> float:
        return LEAST_RESIDUAL * self._slope

    @property
    def is_one_array(self) -> bool:  # type: ignore[override]
        return isinstance(self.features, np.ndarray)

    def as_hinges(self, p: Floats) -> tuple[Minorant, TailBlock, Callable[[Floats], Floats]]:
        # The loss is its gentler piece, plus a hinge where the steeper is above that. Few rows end
        # on the steeper side, so a sample of the hinges leaves the least error.
        rates = self.slopes[0, :, 0, 0]  # of each piece, in the prediction
        gentle, steep = np.argsort(np.abs(rates), kind="stable")
        sign, jump = np.sign(rates[steep]), np.abs(rates).sum()
        design = np.empty((self.n_rows, self.n_variables))
        np.multiply(as_numbers(self.features, "features"), sign, out=design[:, :-1])
        design[:, -1] = sign
        gradient = sign * rates[gentle] * dense_sum(p, design)
        line = Minorant(float(p @ self.offsets[0, gentle]), gradient)
        loss = LinearBlock(Dense(design.T), slice(self.n_variables))
        excess, is_moving = self.offsets[0, steep] / abs(rates[steep]), np.zeros(1, dtype=bool)
        block = TailBlock(loss, p, excess[None], jump * p[None], np.zeros(1), is_moving)
        return line, block, lambda shares: np.array([[1 - shares, shares][:: steep - gentle]])
