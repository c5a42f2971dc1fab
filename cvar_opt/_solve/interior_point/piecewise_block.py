"""Newton's equations for a sum of maxima of linear pieces, solved in closed form for each row.

A maximum y has a pair for zero and for each piece, whose multipliers sum to the row's weight::

    d y           = shares . d pieces + inverse * (sum(rhs) - d weight)
    d multipliers = (curvature) d pieces + shares * d weight + (a part from the right-hand sides)

Here `inverse` is 1 over the sum of the pairs' scalings, and ``shares = scaling * inverse``.
"""

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Index
from cvar_opt._model.standard_form.tails import LossBlock
from cvar_opt._solve.interior_point.equations import Pairs, crossing
from cvar_opt._solve.interior_point.tails import LossEquations


class ScoreBlock(LossBlock):
    """A loss of the pieces ``offsets + slopes @ scores``.

    Each of the M scores is `design` times its own coefficients. Those that are `moving` are
    ``steps * x``, and the others 0. `offsets` has shape (groups, pieces, n) and `slopes`
    (groups, pieces, M, n).
    """

    def __init__(
        self, design: Matrix, offsets: Floats, slopes: Floats, moving: Index, steps: Floats
    ) -> None:
        self.design, self.offsets, self.slopes, self.moving = design, offsets, slopes, moving
        self.steps, self.n_scores, self.variables = steps, slopes.shape[2], slice(len(steps))

    def scores(self, x: Floats) -> Floats:
        """Return each row's scores, of shape (M, n)."""
        table = np.zeros(self.n_scores * self.design.n_columns)
        table[self.moving] = self.steps * x
        return self.design.product(table.reshape(self.n_scores, -1))

    def gather(self, by_scores: Floats) -> Floats:
        """Turn gradients in the scores, of shape (..., M, n), into gradients in x."""
        flat = self.design.transposed_product(by_scores.reshape(-1, self.design.n_rows))
        width = self.n_scores * self.design.n_columns
        return flat.reshape(*by_scores.shape[:-2], width)[..., self.moving] * self.steps

    def gram(self, curvature: Floats) -> Floats:
        """Turn each row's curvature in its scores, of shape (M, M, n), into their sum in x."""
        gram = self.design.block_gram(curvature)[crossing(self.moving, self.moving)]
        gram *= self.steps
        gram *= self.steps[:, None]
        return gram


class PiecewiseBlock(ScoreBlock):
    """``l = sum over groups of max(0, max over pieces of offsets + slopes @ scores)``."""

    gap_factor = 6.0  # measured on the margin loss and the simplex hinge

    def __init__(
        self, design: Matrix, offsets: Floats, slopes: Floats, moving: Index, steps: Floats
    ) -> None:
        super().__init__(design, offsets, slopes, moving, steps)
        self.pairs_for_row = len(offsets), 1 + offsets.shape[1]

    def equations(self, pairs: Pairs) -> LossEquations:
        return _PiecewiseEquations(self, pairs)


class ScoreEquations(LossEquations):
    """What is left once each row's maxima are eliminated: a smooth function of its scores.

    With the step in the row's weight as in `LossEquations`, that in its loss is::

        d loss = rise + slope . d scores - inverse * d weight
    """

    block: PiecewiseBlock
    inverse: Floats  # (n,): how far a unit of weight presses a row's loss down
    slope: Floats  # (M, n)
    response: Floats
    damping: Floats
    pressed: Floats  # (edge, n): how far a step in the edge presses a row's loss down
    border: Floats
    at_rest: Floats  # (n,): the step in the row's loss if nothing else moves

    def blocks(
        self, curvature: Floats, response: Floats, border: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Finish `eliminate`, given each row's curvature in its scores at a fixed weight."""
        block, self.response, self.border = self.block, response, border
        # More weight presses the maxima down, which takes some of that weight off again.
        self.damping = 1 / (1 + self.inverse * response)
        damped = self.damping * self.slope
        curvature += response * damped[:, None] * self.slope
        gram = block.gram(curvature)
        self.pressed = border * (self.damping * self.inverse)
        return gram, block.gather(border[:, None] * damped), -(self.pressed @ border.T)

    def residuals(
        self, by_scores: Floats, rise: Floats, d_weights: Floats
    ) -> tuple[Floats, Floats]:
        """Finish `reduce`, given what the right-hand sides do at a fixed weight."""
        self.at_rest = self.damping * (rise - self.inverse * d_weights)
        by_scores += self.slope * (self.damping * (d_weights + self.response * rise))
        return self.block.gather(by_scores), self.border @ self.at_rest

    def d_losses(self, free: Floats, edge: Floats) -> Floats:
        """Finish `move`, given ``slope . d scores``, which is overwritten."""
        free *= self.damping
        free += self.at_rest
        free -= np.dot(edge, self.pressed)
        return free


class _PiecewiseEquations(ScoreEquations):
    inverses: Floats  # (groups, 1, n)
    shares: Floats  # (groups, 1 + pieces, n)
    rises: Floats  # (groups, 1, n): each maximum's step if nothing else moves
    d_scores: Floats

    def __init__(self, block: PiecewiseBlock, pairs: Pairs) -> None:
        self.block, self.pairs = block, pairs
        # Each piece's slope against its group's mean, the zero piece first.
        self.tilts = np.empty((*block.pairs_for_row, *block.slopes.shape[2:]))

    def losses(self, x: Floats) -> Floats:
        return self._pieces(x).max(axis=1, initial=0.0).sum(axis=0)

    def center(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        pieces = self._pieces(x)
        maxima = pieces.max(axis=1, initial=0.0) + products / weights / len(pieces)
        self.pairs.slacks[:, 0], self.pairs.slacks[:, 1:] = maxima, maxima[:, None] - pieces
        return maxima.sum(axis=0)

    def share_out(self, weights: Floats) -> None:
        shares = 1 / self.pairs.slacks
        self.pairs.multipliers[:] = shares / shares.sum(axis=1, keepdims=True) * weights

    def gradient(self, tail_weights: Floats) -> Floats:
        by_scores = np.einsum("gpn,gpmn->mn", self.pairs.multipliers[:, 1:], self.block.slopes)
        return self.block.gather(by_scores)

    def mean(self, p: Floats, x: Floats) -> float:
        return float((self.pairs.slacks[:, 0] @ p).sum())

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats]:
        block, scaling, tilts = self.block, self.pairs.scaling, self.tilts
        self.inverses = 1 / scaling.sum(axis=1, keepdims=True)
        self.shares, self.inverse = scaling * self.inverses, self.inverses.sum(axis=(0, 1))
        mean_slopes = np.einsum("gpn,gpmn->gmn", self.shares[:, 1:], block.slopes)
        self.slope = mean_slopes.sum(axis=0)
        np.negative(mean_slopes, out=tilts[:, 0])
        np.subtract(block.slopes, mean_slopes[:, None], out=tilts[:, 1:])
        # As a sum of squares, the curvature loses nothing to cancellation.
        curvature = np.einsum("gpan,gpbn->abn", scaling[:, :, None] * tilts, tilts)
        return self.blocks(curvature, response, border)

    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats]:
        self.rises = self.pairs.rhs.sum(axis=1, keepdims=True) * self.inverses
        by_scores = np.einsum("gpn,gpmn->mn", self.pairs.rhs, self.tilts)
        return self.residuals(by_scores, self.rises.sum(axis=(0, 1)), d_weights)

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_scores = self.block.scores(dx)
        return self.d_losses(np.einsum("mn,mn->n", self.slope, self.d_scores), edge)

    def expand(self, d_weights: Floats) -> None:
        pairs, tilted = self.pairs, np.einsum("gpmn,mn->gpn", self.tilts, self.d_scores)
        np.subtract(self.rises - self.inverses * d_weights, tilted, out=pairs.d_slacks)
        np.subtract(pairs.rhs, pairs.scaling * pairs.d_slacks, out=pairs.d_multipliers)
        # The piece with the largest scaling magnifies rounding, so it takes up the sum's error.
        error = d_weights - pairs.d_multipliers.sum(axis=1, keepdims=True)
        pairs.d_multipliers += self.shares * error

    def result(self) -> Floats:
        return self.pairs.multipliers[:, 1:] / self.pairs.multipliers.sum(axis=1, keepdims=True)

    def _pieces(self, x: Floats) -> Floats:
        block = self.block
        return block.offsets + np.einsum("gpmn,mn->gpn", block.slopes, block.scores(x))
