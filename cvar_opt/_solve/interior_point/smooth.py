"""Newton's equations for a `SmoothBlock`: one more curvature term a row, and no pairs."""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.losses import SmoothBlock
from cvar_opt._solve.interior_point.losses import LossEquations


class SmoothEquations(LossEquations):
    """`p` are the rows' probabilities. All but `losses` is about the point of `linearize`."""

    pieces: Floats
    values: Floats  # (n,)
    weights: Floats  # (n,)
    derivatives: Floats
    slope: Floats  # (M, n): each loss's gradient in its scores
    hessian: Floats  # (M, M, n)
    d_scores: Floats
    d_losses: Floats

    def __init__(self, block: SmoothBlock, p: Floats) -> None:
        self.block, self.p, self.scores, self.curve = block, p, block.scores, block.curve
        self.first_heights = block.curve.heights(block.offsets)

    def losses(self, x: Floats) -> Floats:
        return self._losses(self._moved(self.block.offsets, self.scores.product(x)))

    def linearize(self, x: Floats, weights: Floats) -> Floats:
        """Take tangents at x, for rows of these weights in the Lagrangian. Return l(x)."""
        block, self.weights = self.block, weights
        self.pieces = self._moved(block.offsets, self.scores.product(x))
        self.values = self._losses(self.pieces)
        self.derivatives = self.curve.derivatives(self.pieces)
        by_pieces = block.widths[:, None] * self.derivatives
        self.slope = np.einsum("gpn,gpmn->mn", by_pieces, block.slopes)
        return self.values

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.scores.transposed_product(self.weights * self.slope)

    def mean(self, x: Floats) -> float:
        return float(self.p @ self.values)

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, float]:
        block, slope = self.block, self.slope
        root = self.curve.hessian_root(self.derivatives, block.slopes)
        self.hessian = np.einsum("gpan,gpbn->abn", block.widths[:, None, None] * root, root)
        gram = self.scores.gram(self.weights * self.hessian + (response * slope)[:, None] * slope)
        return gram, self.scores.transposed_product(border[:, None] * slope), 0.0

    def reduce(self, d_weights: Floats) -> tuple[Floats, float]:
        return self.scores.transposed_product(d_weights * self.slope), 0.0

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_scores = self.scores.product(dx)
        self.d_losses = np.einsum("mn,mn->n", self.slope, self.d_scores)
        return self.d_losses

    def second_order(self) -> Floats:
        """Return the second-order term of each loss, over the step of the last `move`."""
        return np.einsum("abn,an,bn->n", self.hessian, self.d_scores, self.d_scores) / 2

    def remainders(self, length: float) -> Floats:
        """Return how far each loss lies above its tangent, after this much of that step."""
        moved = self._losses(self._moved(self.pieces, length * self.d_scores))
        return moved - self.values - length * self.d_losses

    def result(self) -> Floats:
        return self.derivatives

    def _moved(self, pieces: Floats, d_scores: Floats) -> Floats:
        return pieces + np.einsum("gpmn,mn->gpn", self.block.slopes, d_scores)

    def _losses(self, pieces: Floats) -> Floats:
        rises = self.curve.heights(pieces) - self.first_heights
        return np.einsum("gn,gn->n", self.block.widths, rises)
