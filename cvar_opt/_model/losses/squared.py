"""The squared error."""

from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.nonlinear import merged
from cvar_opt._model.losses.parts import Moves
from cvar_opt._model.losses.residual import LEAST_RESIDUAL, RELATIVE_SPREAD, ResidualLoss
from cvar_opt._model.losses.scores import at
from cvar_opt._model.losses.smooth import SmoothRows


class SquaredLoss(ResidualLoss):
    """The losses ``(y - prediction)**2``.

    Parameters
    ----------
    features, y, center, scale
        As in `AbsoluteLoss`.

    Examples
    --------
    >>> SquaredLoss([[1.0], [2.0]], [4, 1])([1, 0])
    array([9., 1.])
    """

    def _of_residuals(self, features: Array, targets: Floats) -> Rows:
        widths = np.full((1, len(targets)), self._scale**2)
        offsets, slopes = -(widths * targets)[None], widths[None, None]
        return _SquaredRows(features, np.zeros(len(targets)), offsets, slopes, widths)


class _SquaredRows(SmoothRows):
    """``h(u) = u**2``, of one piece. Any number is the slope of some tangent."""

    relative_spread = RELATIVE_SPREAD
    stored_as = "square"

    def heights(self, u: Floats) -> Floats:
        return u[:, 0] ** 2

    def derivatives(self, u: Floats) -> Floats:
        return 2 * u

    def hessian_root(self, derivatives: Floats, slopes: Floats) -> Floats:
        return np.sqrt(2) * slopes

    def _conjugate(self, piece_weights: Floats) -> Floats:
        return piece_weights[:, 0] ** 2 / 4

    def _height_in_cvxpy(self, u: list[Any]) -> Any:
        return u[0] ** 2

    def _depths(self, shortfalls: Floats, losses: Floats) -> Floats:
        return (np.sqrt(losses + shortfalls) - np.sqrt(losses)) / np.sqrt(self.widths[0])

    def steep_directions(self) -> Floats:
        design = np.column_stack([as_numbers(self.features, "features"), np.ones(self.n_rows)])
        lengths = np.linalg.norm(design, axis=0)
        _, sizes, directions = np.linalg.svd(design / np.where(lengths, lengths, 1), False)
        rounding = max(design.shape) * np.finfo(np.float64).eps  # NumPy's test of rank
        directions[np.abs(directions) < rounding] = 0
        return directions[sizes > rounding * sizes[0]] * lengths

    def least_spread(self, p: Floats | float) -> float:
        return LEAST_RESIDUAL**2 * self._slope

    def repair(self, piece_weights: Floats) -> Floats:
        return np.where(np.isfinite(piece_weights), piece_weights, 0.0)

    def moves(self, weights: Floats, piece_weights: Floats, free: Indices, rescale: bool) -> Moves:
        rows = np.flatnonzero(weights > 0)
        slopes = at(self.slopes, rows)[0]
        scores = self._free_scores(rows, free)

        def apply(amounts: Floats) -> Floats:
            moved = at(piece_weights, rows) + slopes * scores.product(amounts)
            return merged(piece_weights, rows, moved)

        return Moves(scores.gram(weights[rows] * slopes**2), apply)

    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> Floats:
        distance = super().distances(losses, pieces, alphas, mean)
        return distance * self._steepening(losses, alphas.min(initial=np.inf))

    def undecided(self, piece_weights: Floats, margin: float) -> None:
        return None

    def local_sizes(self, x: Floats, alpha: float, slopes: Floats) -> tuple[Floats, Floats]:
        return np.zeros(self.n_variables), slopes * self._steepening(self.evaluate(x)[0], alpha)

    def _steepening(self, losses: Floats, alpha: float) -> float:
        """Return h's slope at alpha or, if there is no tail, at the mean loss."""
        level = alpha if alpha < np.inf else losses.mean()
        return 2 * float(np.sqrt(max(level / self._slope, LEAST_RESIDUAL**2)))
