"""The block of a sum of hinged rows: CVaR at several levels, the mean, or an absolute value.

Its values are, for each tail j and then for the mean::

    remainder_j * alpha_j + limits_j @ max(excess_j + l(x) - alpha_j, 0),        p @ l(x)

where l(x) is the part of the rows' losses that moves with x.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.types import Floats, Index, Mask
from cvar_opt._model.standard_form.program import Block

_GAP_FOR_MASS = 2.0  # measured: the fewest iterations on bands, and twice that on all rows


class LossBlock:
    """A loss on a band of rows, in the program's units."""

    variables: Index
    pairs_for_row: tuple[int, ...] = (0,)  # the shape of the pairs that each row adds
    gap_factor: float = 1.0  # how much looser a start those pairs call for


class LinearBlock(LossBlock):
    """``l(x) = design @ x[variables]``."""

    def __init__(self, design: Matrix, variables: Index) -> None:
        self.design, self.variables = design, variables


@dataclass(eq=False)
class TailResult:
    """The solution on a block's rows."""

    alphas: Floats  # (tails,), and 0 where alpha is fixed
    shares: Floats | list[Floats]  # (tails, n): each row's weight over its limit
    kink_prices: Floats | None = None  # (tails, n): the price that holds a row on its kink
    pieces: Any = None  # the loss's own multipliers


@dataclass(eq=False)
class TailBlock(Block):
    """See the module's text. A tail that is not `moving` has its alpha fixed at 0."""

    loss: LossBlock
    p: Floats  # (n,)
    excess: Floats  # (tails, n)
    limits: Floats  # (tails, n)
    remainders: Floats  # (tails,)
    moving: Mask  # (tails,)
    of_scenarios: bool = True  # or else of single variables, which weigh on the path as bounds do

    @property
    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of the tails' pairs and of the loss's."""
        return (2, *self.limits.shape), (*self.loss.pairs_for_row, len(self.p))

    @property
    def n_pairs(self) -> int:
        return 2 * self.limits.size + int(np.prod(self.shapes[1]))

    @property
    def alpha_slopes(self) -> Floats:
        return np.diag(np.append(self.remainders, 0))[:, :-1][:, self.moving]

    @property
    def tail_mass(self) -> float:
        return min(float(self.limits.sum(axis=1).max(initial=self.p.sum())), 1.0)

    @property
    def first_gap(self) -> float:
        mass = self.tail_mass
        return _GAP_FOR_MASS * self.loss.gap_factor * mass * (2 if mass > 0.999 else 1)
