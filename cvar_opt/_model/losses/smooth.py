"""Losses that are smooth in a few linear scores.

For any slopes w, ``h(u) >= w @ u - h*(w)``, where h* is the convex conjugate: that is the tangent
whose slopes are w. So w are the piece weights, and the minorant is that of a piecewise loss with
the conjugate taken off its constant.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.parts import Form, Minorant, RowCosts
from cvar_opt._model.losses.piecewise import PiecewiseRows
from cvar_opt._model.losses.scores import ScoreRows, at
from cvar_opt._model.standard_form.losses import Curve, SmoothBlock
from cvar_opt._model.standard_form.tails import LossBlock


class SmoothRows(ScoreRows, Curve):
    """The losses ``base + sum over groups of width * h(pieces / width)``.

    `widths` has shape (groups, n). A group of width 0 has no offsets and no slopes, and adds
    nothing. A subclass gives h, as a `Curve`, with its conjugate and its CVXPY form.
    """

    def __init__(
        self, features: Array, base: Floats, offsets: Floats, slopes: Floats, widths: Floats
    ) -> None:
        super().__init__(features, base, offsets, slopes)
        self.widths, self._divisors = widths, np.where(widths > 0, widths, 1.0)[:, None]

    @abstractmethod
    def _conjugate(self, piece_weights: Floats) -> Floats:
        """Return h* at valid piece weights, of shape (groups, n)."""

    @abstractmethod
    def _height_in_cvxpy(self, u: list[Any]) -> Any:
        """Return h of one group's pieces."""

    @abstractmethod
    def _depths(self, shortfalls: Floats, losses: Floats) -> Floats:
        """Return how far each row's scores must move, at least, for its loss to rise so much."""

    def recession(self) -> Rows:
        return PiecewiseRows(self.features, 0 * self.base, 0 * self.offsets, self.slopes)

    def to_cvxpy(self, x: Any, unit: float, center: float) -> Form:
        import cvxpy as cp

        scores, definition = self._scores_in_cvxpy(x)
        offsets, slopes = self.offsets / self._divisors, self.slopes / self._divisors[:, None]
        losses = self.base / unit
        for group, widths in enumerate(self.widths):
            pairs = zip(offsets[group], slopes[group], strict=True)
            u = [offset + cp.sum(cp.multiply(slope.T, scores), axis=1) for offset, slope in pairs]
            losses = losses + cp.multiply(widths / unit, self._height_in_cvxpy(u))

        def read(weights: Floats) -> Floats:
            return self.derivatives(offsets + np.einsum("gpmn,nm->gpn", slopes, scores.value))

        return Form([losses], [definition], read)

    def minorant(self, weights: Floats, piece_weights: Floats) -> Minorant:
        linear = super().minorant(weights, piece_weights)
        conjugates = float(self._conjugates(weights, piece_weights).sum())
        return replace(linear, constant=linear.constant - conjugates)

    def magnitude(self, weights: Floats, piece_weights: Floats, variables: Mask) -> Minorant:
        linear = super().magnitude(weights, piece_weights, variables)
        conjugates = float(np.abs(self._conjugates(weights, piece_weights)).sum())
        return replace(linear, constant=linear.constant + conjugates)

    def exact_weights(self, pieces: Floats) -> Floats:
        return self.derivatives(pieces / self._divisors)

    @property
    def costs(self) -> RowCosts:
        return replace(super().costs, curved=True)

    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> Floats:
        shortfalls = np.maximum((-np.inf if mean else alphas.min()) - losses, 0)
        depths = self._slope * self._depths(shortfalls, losses) / self._leverage
        return np.where(shortfalls > 0, depths, -1.0)

    def block(
        self, x: Floats, columns: Mask, steps: Floats, centers: Floats, unit: float
    ) -> tuple[LossBlock, Floats]:
        losses, pieces = self.evaluate(x)
        scores = self._moving_scores(columns, steps)
        offsets, slopes = pieces / self._divisors, self.slopes / self._divisors[:, None]
        return SmoothBlock(self, scores, self.widths / unit, offsets, slopes), losses

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"widths": self.widths}

    def _losses(self, pieces: Floats) -> Floats:
        return self.base + np.einsum("gn,gn->n", self.widths, self.heights(pieces / self._divisors))

    def _on(self, features: Array, rows: Indices | slice) -> Rows:
        return type(self)(features, *self._parts(rows), at(self.widths, rows))

    def _conjugates(self, weights: Floats, piece_weights: Floats) -> Floats:
        rows = np.flatnonzero(weights)
        return weights[rows] * at(self.widths, rows) * self._conjugate(at(piece_weights, rows))
