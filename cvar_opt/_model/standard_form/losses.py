"""The losses that a `TailBlock` can hold besides a linear one: sums of maxima, and smooth ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.standard_form.slopes import Scores, ScoreSlopes, Slopes
from cvar_opt._model.standard_form.tails import LossBlock

# Rows for each variable from which one hinge a row can start as tightly as a linear loss does.
# Measured on two-action rules: with fewer, the optimum is often far from the start.
_TALL = 100


class MaximaBlock(LossBlock):
    """For each row, a sum of maxima of the pieces ``offsets + slopes @ x``.

    The pieces are cut into stacks of maxima that can be worked on together. A stack of shape
    (k, G) has G maxima of k pieces each, and lists the first piece of each, then the second, and so
    on. `offsets` has shape (all pieces, n).

    `own` says where the loss's own pieces are among them, in the shape that the loss gives its
    piece weights. `slopes` has a function for each of those, in the order of the stacks. Any other
    piece is a constant.
    """

    gap_factor = 6.0  # measured on the margin loss and the simplex hinge

    def __init__(
        self, stacks: list[tuple[int, int]], offsets: Floats, slopes: Slopes, own: Indices
    ) -> None:
        self.stacks, self.offsets, self.slopes, self.own = stacks, offsets, slopes, own
        self.variables, self.pairs_for_row = slice(slopes.n_variables), (len(offsets),)

    @classmethod
    def of_scores(cls, scores: Scores, offsets: Floats, slopes: Floats) -> "MaximaBlock":
        """Return the sum over groups of ``max(0, max over pieces of offsets + slopes @ scores)``.

        `offsets` has shape (groups, pieces, n), and `slopes` (groups, pieces, M, n).
        """
        n_groups, n_pieces, n_scores, n_rows = slopes.shape
        own = n_groups + np.arange(n_pieces * n_groups).reshape(n_pieces, n_groups).T
        with_zeros = np.zeros((n_groups + own.size, n_rows))
        with_zeros[own] = offsets
        table = np.ascontiguousarray(slopes.swapaxes(0, 2)).reshape(n_scores, -1, n_rows)
        block = cls([(1 + n_pieces, n_groups)], with_zeros, ScoreSlopes(scores, table), own)
        if own.size == 1 and n_rows >= _TALL * scores.design.n_columns:
            block.gap_factor = LossBlock.gap_factor
        return block


class Curve(ABC):
    """A smooth convex function h of a group's pieces u, which have shape (groups, pieces, n)."""

    @abstractmethod
    def heights(self, u: Floats) -> Floats:
        """Return h, of shape (groups, n)."""

    @abstractmethod
    def derivatives(self, u: Floats) -> Floats:
        """Return h's gradient, in the shape of u."""

    @abstractmethod
    def hessian_root(self, derivatives: Floats, slopes: Floats) -> Floats:
        """Return R, of shape (groups, any, M, n), with ``R.T @ R`` the Hessian in the scores."""


@dataclass(eq=False)
class SmoothBlock(LossBlock):
    """``l = sum over groups of widths * (h(offsets + slopes @ scores) - h(offsets))``."""

    curve: Curve
    scores: Scores
    widths: Floats  # (groups, n)
    offsets: Floats  # (groups, pieces, n)
    slopes: Floats  # (groups, pieces, M, n)

    def __post_init__(self) -> None:
        self.variables = slice(len(self.scores.steps))
