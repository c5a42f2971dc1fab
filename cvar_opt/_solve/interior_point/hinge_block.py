"""Newton's equations for a sum of hinges: maxima of zero and a single linear piece.

They are those of `piecewise_block.py`, in the shorter closed form that two pairs allow.
"""

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Index
from cvar_opt._model.standard_form.tails import LossBlock
from cvar_opt._solve.interior_point.equations import Pairs
from cvar_opt._solve.interior_point.kinks import Kinks
from cvar_opt._solve.interior_point.piecewise_block import PiecewiseBlock, ScoreEquations
from cvar_opt._solve.interior_point.tails import LossEquations

# Rows for each variable from which one hinge a row can start as tightly as a linear loss does.
# Measured on two-action rules: with fewer, the optimum is often far from the start.
_TALL = 100


class HingeBlock(PiecewiseBlock):
    """A piecewise block whose groups have one piece each. Its pairs have shape (2, groups, n)."""

    def __init__(
        self, design: Matrix, offsets: Floats, slopes: Floats, moving: Index, steps: Floats
    ) -> None:
        super().__init__(design, offsets, slopes, moving, steps)
        self.pairs_for_row = 2, len(offsets)
        if len(offsets) == 1 and design.n_rows >= _TALL * design.n_columns:
            self.gap_factor = LossBlock.gap_factor

    def equations(self, pairs: Pairs) -> LossEquations:
        return _HingeEquations(self, pairs)


class _HingeEquations(ScoreEquations):
    d_pieces: Floats  # (groups, n)

    def __init__(self, block: PiecewiseBlock, pairs: Pairs) -> None:
        self.block, self.pairs, self.kinks = block, pairs, Kinks(pairs)
        self.offsets, self.slopes = block.offsets[:, 0], block.slopes[:, 0]

    def losses(self, x: Floats) -> Floats:
        return _total(np.maximum(self.offsets + self._rises(x), 0))

    def center(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        pieces = self.offsets + self._rises(x)
        maxima = np.maximum(pieces, 0) + products / weights / len(pieces)
        self.pairs.slacks[0], self.pairs.slacks[1] = maxima - pieces, maxima
        return _total(maxima)

    def share_out(self, weights: Floats) -> None:
        slacks = self.pairs.slacks
        np.multiply(slacks[::-1], weights / (slacks[0] + slacks[1]), out=self.pairs.multipliers)

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.block.gather(self._by_scores(self.pairs.multipliers[0]))

    def mean(self, p: Floats, x: Floats) -> float:
        return float((self.pairs.slacks[1] @ p).sum())

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats]:
        kinks, slopes = self.kinks, self.slopes
        kinks.linearize()
        self.inverse, self.slope = _total(kinks.inverse), self._by_scores(kinks.on)
        curvature = np.einsum("gan,gbn->abn", kinks.curvature[:, None] * slopes, slopes)
        return self.blocks(curvature, response, border)

    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats]:
        kinks = self.kinks
        kinks.reduce()
        return self.residuals(self._by_scores(kinks.d_weight), _total(kinks.d_maximum), d_weights)

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_pieces = self._rises(dx)
        return self.d_losses(_total(self.kinks.on * self.d_pieces), edge)

    def expand(self, d_weights: Floats) -> None:
        self.kinks.expand(self.d_pieces, d_weights)

    def result(self) -> Floats:
        on, off = self.pairs.multipliers
        return (on / (on + off))[:, None]

    def _rises(self, x: Floats) -> Floats:
        """Return what x adds to each piece."""
        return np.einsum("gmn,mn->gn", self.slopes, self.block.scores(x))

    def _by_scores(self, weights: Floats) -> Floats:
        """Return the pieces' slopes, summed with these weights."""
        return np.einsum("gn,gmn->mn", weights, self.slopes)


def _total(values: Floats) -> Floats:
    """Sum over the groups, of which there is often one."""
    return values[0] if len(values) == 1 else values.sum(axis=0)
