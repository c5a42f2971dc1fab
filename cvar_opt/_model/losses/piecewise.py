"""Losses that are sums of maxima of pieces, each linear in a few linear scores."""

from functools import partial
from typing import Any

import numpy as np

from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.nonlinear import keep_first
from cvar_opt._model.losses.parts import Form
from cvar_opt._model.losses.scores import ALPHA_DRIFT, ScoreRows, stretches
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._model.standard_form.tails import LossBlock

_FLAT = 1e-12  # of a typical slope: added to each, so that a flat piece divides by no zero


class PiecewiseRows(ScoreRows):
    """The losses ``base + sum over groups of max(0, max over pieces of offset + slope @ s)``."""

    stored_as = "hinge"

    def recession(self) -> "PiecewiseRows":
        return PiecewiseRows(self.features, 0 * self.base, 0 * self.offsets, self.slopes)

    def to_cvxpy(self, x: Any, unit: float, center: float) -> Form:
        import cvxpy as cp

        scores, definition = self._scores_in_cvxpy(x)
        maxima, above = [], []
        for offsets, slopes in zip(self.offsets / unit, self.slopes / unit, strict=True):
            maxima.append(cp.Variable(self.n_rows, nonneg=True))
            for offset, slope in zip(offsets, slopes, strict=True):
                above.append(maxima[-1] >= offset + cp.sum(cp.multiply(slope.T, scores), axis=1))

        read = partial(self._weights_from_duals, above)
        return Form([self.base / unit + sum(maxima)], [definition, *above], read)

    def exact_weights(self, pieces: Floats) -> Floats:
        return self._leaders(pieces).astype(np.float64)

    def distances(self, losses: Floats, pieces: Floats, alphas: Floats, mean: bool) -> Floats:
        distance = np.empty(self.n_rows)
        for rows in stretches(self.n_rows, pieces[..., 0].size):
            distance[rows] = self._distances(rows, losses[rows], pieces[..., rows], alphas, mean)
        return np.divide(distance, self._leverage, out=distance)

    def _distances(
        self, rows: slice, losses: Floats, pieces: Floats, alphas: Floats, mean: bool
    ) -> Floats:
        own = self._steepness[..., rows]
        steepness = own / self._slope + _FLAT
        top = pieces.max(axis=1, keepdims=True, initial=0.0)
        on = (pieces == top) & (pieces > 0)
        slope = (steepness * on).max(axis=1, keepdims=True)
        # A piece can overtake the leader, or the leader can fall to zero.
        to_kink = np.where(on, pieces / steepness, (top - pieces) / np.maximum(steepness, slope))
        to_kink = np.where(own > 0, to_kink, np.inf).min(axis=(0, 1))
        distance = to_kink if mean else np.full(len(losses), np.inf)
        for alpha in alphas:
            excess = losses - alpha
            falling = np.minimum(excess / (slope.sum(axis=(0, 1)) + ALPHA_DRIFT), to_kink)
            by_piece = ((top - pieces - excess) / (steepness + ALPHA_DRIFT)).min(axis=(0, 1))
            rising = np.minimum(by_piece, -excess / ALPHA_DRIFT)
            distance = np.minimum(distance, np.where(excess > 0, falling, rising))
        return distance

    def crossed(self, pieces: Floats, piece_weights: Floats) -> Mask:
        return np.any(self._leaders(pieces) != piece_weights, axis=(0, 1))

    def block(
        self, x: Floats, columns: Mask, steps: Floats, centers: Floats, unit: float
    ) -> tuple[LossBlock, Floats]:
        scores, pieces = self._moving_scores(columns, steps), self.evaluate(x)[1]
        return MaximaBlock.of_scores(scores, pieces / unit, self.slopes / unit), self.base

    def _losses(self, pieces: Floats) -> Floats:
        losses = self.base.copy()
        for group in pieces:
            losses += group.max(axis=0, initial=0.0)
        return losses

    def _on(self, features: Array, rows: Indices | slice) -> "PiecewiseRows":
        return type(self)(features, *self._parts(rows))

    def _leaders(self, pieces: Floats) -> Mask:
        """Mark each group's largest piece, if it is positive."""
        best = pieces > 0
        if pieces.shape[1] > 1:
            best &= pieces == pieces.max(axis=1, keepdims=True)
            keep_first(best.swapaxes(0, 1))
        return best
