"""Newton's equations for a smooth function of each row's pieces: one more curvature term a row."""

from typing import Protocol

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Index
from cvar_opt._solve.interior_point.curved import SmoothEquations
from cvar_opt._solve.interior_point.equations import Pairs
from cvar_opt._solve.interior_point.piecewise_block import ScoreBlock
from cvar_opt._solve.interior_point.tails import LossEquations


class Curve(Protocol):
    """A smooth convex function h of a group's pieces u, which have shape (groups, pieces, n)."""

    def heights(self, u: Floats) -> Floats:
        """Return h, of shape (groups, n)."""

    def derivatives(self, u: Floats) -> Floats:
        """Return h's gradient, in the shape of u."""

    def hessian_root(self, derivatives: Floats, slopes: Floats) -> Floats:
        """Return R, of shape (groups, any, M, n), with ``R.T @ R`` the Hessian in the scores."""


class SmoothBlock(ScoreBlock):
    """``l = sum over groups of sizes * (h(offsets + slopes @ scores) - h(offsets))``."""

    def __init__(
        self,
        curve: Curve,
        sizes: Floats,
        design: Matrix,
        offsets: Floats,
        slopes: Floats,
        moving: Index,
        steps: Floats,
    ) -> None:
        super().__init__(design, offsets, slopes, moving, steps)
        self.curve, self.sizes, self.heights = curve, sizes, curve.heights(offsets)

    def equations(self, pairs: Pairs) -> LossEquations:
        return _SmoothEquations(self)

    def rises(self, scores: Floats) -> Floats:
        """Return what these scores add to each piece."""
        return np.einsum("gpmn,mn->gpn", self.slopes, scores)

    def losses(self, pieces: Floats) -> Floats:
        """Return l at these pieces."""
        return np.einsum("gn,gn->n", self.sizes, self.curve.heights(pieces) - self.heights)


class _SmoothEquations(SmoothEquations):
    pieces: Floats
    values: Floats  # (n,)
    weights: Floats  # (n,)
    derivatives: Floats
    slope: Floats  # (M, n): each loss's gradient in its scores
    hessian: Floats  # (M, M, n)
    d_scores: Floats
    d_losses: Floats

    def __init__(self, block: SmoothBlock) -> None:
        self.block = block

    def losses(self, x: Floats) -> Floats:
        block = self.block
        return block.losses(block.offsets + block.rises(block.scores(x)))

    def linearize(self, x: Floats, weights: Floats) -> Floats:
        block, self.weights = self.block, weights
        self.pieces = block.offsets + block.rises(block.scores(x))
        self.values, self.derivatives = (
            block.losses(self.pieces),
            block.curve.derivatives(self.pieces),
        )
        self.slope = np.einsum(
            "gpn,gpmn->mn", block.sizes[:, None] * self.derivatives, block.slopes
        )
        return self.values

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.block.gather(self.weights * self.slope)

    def mean(self, p: Floats, x: Floats) -> float:
        return float(p @ self.values)

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, float]:
        block, slope = self.block, self.slope
        root = block.curve.hessian_root(self.derivatives, block.slopes)
        self.hessian = np.einsum("gpan,gpbn->abn", block.sizes[:, None, None] * root, root)
        curvature = self.weights * self.hessian + (response * slope)[:, None] * slope
        return block.gram(curvature), block.gather(border[:, None] * slope), 0.0

    def reduce(self, d_weights: Floats) -> tuple[Floats, float]:
        return self.block.gather(d_weights * self.slope), 0.0

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_scores = self.block.scores(dx)
        self.d_losses = np.einsum("mn,mn->n", self.slope, self.d_scores)
        return self.d_losses

    def bends(self) -> Floats:
        return np.einsum("abn,an,bn->n", self.hessian, self.d_scores, self.d_scores) / 2

    def remainders(self, length: float) -> Floats:
        moved = self.block.losses(self.pieces + self.block.rises(length * self.d_scores))
        return moved - self.values - length * self.d_losses

    def result(self) -> Floats:
        return self.derivatives
