"""The smooth maximum of zero and some pieces, ``h(u) = log(1 + sum(exp(u)))``."""

from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.losses.scores import ALPHA_DRIFT, about_the_mean, zero_share
from cvar_opt._model.losses.smooth import SmoothRows

_TINY = np.finfo(np.float64).tiny  # has a logarithm, so that 0 log 0 comes out as 0


class SoftmaxRows(SmoothRows):
    """Its piece weights are shares, as a maximum's are, and its conjugate is their negentropy."""

    stored_as = "softmax"

    def heights(self, u: Floats) -> Floats:
        if u.shape[1] == 1:
            return np.maximum(u[:, 0], 0) + np.log1p(np.exp(-np.abs(u[:, 0])))
        top = u.max(axis=1, initial=0.0)
        return top + np.log1p(np.expm1(-top) + np.exp(u - top[:, None]).sum(axis=1))

    def derivatives(self, u: Floats) -> Floats:
        top = u.max(axis=1, keepdims=True, initial=0.0)
        powers = np.exp(u - top)
        return powers / (np.exp(-top) + powers.sum(axis=1, keepdims=True))

    def hessian_root(self, derivatives: Floats, slopes: Floats) -> Floats:
        # The Hessian is the covariance of the slopes under the shares, the zero piece's included.
        if slopes.shape[1] == 1:
            return np.sqrt(derivatives * zero_share(derivatives))[:, :, None] * slopes
        shares, deviations = about_the_mean(derivatives, slopes)
        return np.sqrt(shares)[:, :, None] * deviations

    def undecided(self, piece_weights: Floats, margin: float) -> Mask:
        # No piece has a kink, but near a constant rule most rows sit on that of a tail.
        return np.zeros(self.n_rows, dtype=bool)

    @property
    def _regrets(self) -> Floats:
        return np.minimum(
            self._gentlest, np.where(self.widths > 0, self.widths, np.inf).min(axis=0)
        )

    def _conjugate(self, piece_weights: Floats) -> Floats:
        taken = np.minimum(piece_weights.sum(axis=1), 1)
        own = (piece_weights * np.log(np.maximum(piece_weights, _TINY))).sum(axis=1)
        # The zero piece's share is often so near 1 that forming it would lose all of its logarithm.
        return own + (1 - taken) * np.log1p(-np.where(taken < 1, taken, 0))

    def _height_in_cvxpy(self, u: list[Any]) -> Any:
        import cvxpy as cp

        if len(u) == 1:
            return cp.logistic(u[0])
        return cp.log_sum_exp(cp.vstack([np.zeros(self.n_rows), *u]), axis=0)

    def _depths(self, shortfalls: Floats, losses: Floats) -> Floats:
        # Exact for a single piece: the inverse of its softplus. Alpha may also fall to meet it.
        widths = np.maximum(self.widths.sum(axis=0), _TINY)
        steepness = self._steepness.max(axis=1).sum(axis=0)
        heights = np.maximum((losses - self.base) / widths, _TINY)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            rises = shortfalls + widths * np.log(
                np.expm1(-heights - shortfalls / widths) / np.expm1(-heights)
            )
            return np.fmin(rises / steepness, shortfalls / (ALPHA_DRIFT * self._slope))
