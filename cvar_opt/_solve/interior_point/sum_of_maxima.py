"""Newton's equations for a `MaximaBlock`: each row's loss l is a sum of maxima.

All of a row's maxima have the row's weight w. Eliminating their pairs, as `maxima.py` does, and
summing over them gives::

    d l = slope . d x + d_maximum - inverse * d w

The tails answer with ``d w = response * d l + edge @ border + d_weights``: see `LossEquations`.
Solving the two together, with ``damping = 1 / (1 + inverse * response)``::

    d l = damping * (slope . d x + d_maximum - inverse * (edge @ border + d_weights))
    d w = damping * (response * (slope . d x + d_maximum) + edge @ border + d_weights)

The row adds ``sum(flow * deviation) + d w * slope`` to the step in the Lagrangian's gradient. So it
has a few `directions` in x, its deviations' slopes and then `slope`, and it adds a square along
each to the Newton matrix: with the weight `curvature`, and along the last, ``response * damping``.
"""

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, as_index
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._solve.interior_point.directions import directions_of
from cvar_opt._solve.interior_point.equations import Pairs, cut, total
from cvar_opt._solve.interior_point.losses import LossEquations
from cvar_opt._solve.interior_point.maxima import Maxima


class MaximaEquations(LossEquations):
    """`p` are the rows' probabilities, and `pairs` has the shape of the block's offsets."""

    response: Floats
    border: Floats
    inverse: Floats
    damping: Floats
    by_edge: Floats  # (edge, n): how far l falls with a unit step in the edge
    d_constant: Floats  # the step in l if x and the edge stay put

    def __init__(self, block: MaximaBlock, p: Floats, pairs: Pairs) -> None:
        self.block, self.p, self.pairs = block, p, pairs
        self.own = as_index(np.sort(block.own, axis=None))
        n_maxima = sum(count for _, count in block.stacks)
        by_maximum = np.empty((2, n_maxima, len(p)))
        by_direction = np.empty((3, len(block.offsets) - n_maxima + 1, len(p)))
        self.inverses, self.d_maxima = by_maximum
        # The stacks fill in all but the last of each of these, which is that of the loss's slope.
        self.curvatures, self.flows, self.d_directions = by_direction
        parts = (
            pairs.split(*block.stacks),
            cut(by_direction, [(n_pieces - 1, count) for n_pieces, count in block.stacks], axis=1),
            cut(by_maximum, [(count,) for _, count in block.stacks], axis=1),
        )
        self.stacks = [Maxima(*own) for own in zip(*parts, strict=True)]
        self.directions = directions_of(block.slopes, self.stacks)

    def losses(self, x: Floats) -> Floats:
        return total(np.concatenate([pieces.max(axis=0) for pieces in self._pieces_at(x)]))

    def start_slacks(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        margin, maxima = products / weights / len(self.inverses), []
        for stack, pieces in zip(self.stacks, self._pieces_at(x), strict=True):
            maxima.append(pieces.max(axis=0) + margin)
            stack.pairs.slacks[:] = maxima[-1] - pieces
        return total(np.concatenate(maxima))

    def start_multipliers(self, weights: Floats) -> None:
        self.pairs.multipliers[:] = self._shares(1 / self.pairs.slacks) * weights

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.block.slopes.transposed_product(self.pairs.multipliers[self.own])

    def mean(self, x: Floats) -> float:
        # Each maximum is its first piece plus that piece's slack.
        constant, gradient = self._mean_of_firsts
        slacks = sum(total(stack.pairs.slacks[0]) @ self.p for stack in self.stacks)
        return float(constant + gradient @ x + slacks)

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats]:
        for stack in self.stacks:
            stack.linearize()
        self.directions.update()
        self.response, self.border, self.inverse = response, border, total(self.inverses)
        self.damping = 1 / (1 + self.inverse * response)
        damped = border * self.damping
        self.by_edge = damped * self.inverse
        np.multiply(response, self.damping, out=self.curvatures[-1])
        gram = self.directions.gram(self.curvatures)
        side = self.directions.slope.transposed_product(damped[:, None])
        return gram, side, -(self.by_edge @ border.T)

    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats]:
        for stack in self.stacks:
            stack.reduce()
        d_maximum = total(self.d_maxima)
        self.d_constant = self.damping * (d_maximum - self.inverse * d_weights)
        np.multiply(self.damping, d_weights + self.response * d_maximum, out=self.flows[-1])
        return self.directions.transposed_product(self.flows), self.border @ self.d_constant

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_directions[:] = self.directions.product(dx)
        d_losses = self.damping * self.d_directions[-1]
        d_losses += self.d_constant
        d_losses -= np.dot(edge, self.by_edge)
        return d_losses

    def expand(self, d_weights: Floats) -> None:
        for stack in self.stacks:
            stack.expand(d_weights)

    def result(self) -> Floats:
        return self._shares(self.pairs.multipliers)[self.block.own]

    @cached_property
    def _mean_of_firsts(self) -> tuple[float, Floats]:
        """The constant and the gradient of the mean of the sum of each maximum's first piece."""
        weights = np.zeros_like(self.block.offsets)
        for own in cut(weights, self.block.stacks):
            own[0] = self.p
        gradient = self.block.slopes.transposed_product(weights[self.own])
        return float(np.vdot(weights, self.block.offsets)), gradient

    def _pieces_at(self, x: Floats) -> list[Floats]:
        pieces = self.block.offsets.copy()
        pieces[self.own] += self.block.slopes.product(x)
        return cut(pieces, self.block.stacks)

    def _shares(self, values: Floats) -> Floats:
        """Return each piece's value over the sum of those in its maximum."""
        shares = values.copy()
        for own in cut(shares, self.block.stacks):
            own /= own.sum(axis=0)
        return shares
