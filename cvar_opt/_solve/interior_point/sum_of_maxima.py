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

from functools import cached_property, reduce

import numpy as np

from cvar_opt._data.types import Floats, as_index
from cvar_opt._model.standard_form.losses import MaximaBlock
from cvar_opt._model.standard_form.slopes import MatrixSlopes, ScoreSlopes, Slopes
from cvar_opt._solve.interior_point.equations import Pairs, total
from cvar_opt._solve.interior_point.losses import LossEquations
from cvar_opt._solve.interior_point.maxima import Maxima


class MaximaEquations(LossEquations):
    """`p` are the rows' probabilities, and `pairs` has the shape of the block's offsets."""

    directions: Slopes
    response: Floats
    border: Floats
    inverse: Floats
    damping: Floats
    by_edge: Floats  # (edge, n): how far l falls with a unit step in the edge
    d_constant: Floats  # the step in l if x and the edge stay put
    d_directions: Floats

    def __init__(self, block: MaximaBlock, p: Floats, pairs: Pairs) -> None:
        self.block, self.p, self.pairs = block, p, pairs
        self.own = as_index(np.sort(block.own, axis=None))
        self.stacks: list[Maxima] = []
        self.pieces: list[slice] = []  # where each stack is among the pieces
        self.deviations: list[slice] = []  # and among the directions
        first_pieces: list[int] = []
        for n_pieces, n_maxima in block.stacks:
            start = self.pieces[-1].stop if self.pieces else 0
            stop = start + n_pieces * n_maxima
            table = pairs.table[:, start:stop].reshape(-1, n_pieces, n_maxima, len(p))
            self.stacks.append(Maxima(Pairs(table)))
            self.pieces.append(slice(start, stop))
            before = len(first_pieces)
            self.deviations.append(slice(start - before, stop - before - n_maxima))
            first_pieces += range(start, start + n_maxima)
        self.firsts, self.n_maxima = as_index(np.array(first_pieces)), len(first_pieces)

    def losses(self, x: Floats) -> Floats:
        return _over_maxima([pieces.max(axis=0) for pieces in self._pieces_at(x)])

    def start_slacks(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        margin, maxima = products / weights / self.n_maxima, []
        for stack, pieces in zip(self.stacks, self._pieces_at(x), strict=True):
            maxima.append(pieces.max(axis=0) + margin)
            stack.pairs.slacks[:] = maxima[-1] - pieces
        return _over_maxima(maxima)

    def start_multipliers(self, weights: Floats) -> None:
        self.pairs.multipliers[:] = self._shares(1 / self.pairs.slacks) * weights

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.block.slopes.transposed_product(self.pairs.multipliers[self.own])

    def mean(self, x: Floats) -> float:
        # Each maximum is its first piece plus that piece's slack.
        constant, gradient = self._mean_of_firsts
        return float(constant + gradient @ x + (self.pairs.slacks[self.firsts] @ self.p).sum())

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats]:
        for stack in self.stacks:
            stack.linearize()
        self.directions, self.response, self.border = self._directions(), response, border
        self.inverse = _over_maxima([stack.inverse for stack in self.stacks])
        self.damping = 1 / (1 + self.inverse * response)
        damped = border * self.damping
        self.by_edge = damped * self.inverse
        curvatures = [each for stack in self.stacks for each in stack.curvatures]
        gram = self.directions.gram(np.concatenate([*curvatures, [response * self.damping]]))
        side = self.directions.last().transposed_product(damped[:, None])
        return gram, side, -(self.by_edge @ border.T)

    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats]:
        for stack in self.stacks:
            stack.reduce()
        d_maximum = _over_maxima([stack.d_maximum for stack in self.stacks])
        self.d_constant = self.damping * (d_maximum - self.inverse * d_weights)
        d_weights = self.damping * (d_weights + self.response * d_maximum)
        flows = [each for stack in self.stacks for each in stack.flows]
        on_x = self.directions.transposed_product(np.concatenate([*flows, d_weights[None]]))
        return on_x, self.border @ self.d_constant

    def move(self, dx: Floats, edge: Floats) -> Floats:
        self.d_directions = self.directions.product(dx)
        d_losses = self.damping * self.d_directions[-1]
        d_losses += self.d_constant
        d_losses -= np.dot(edge, self.by_edge)
        return d_losses

    def expand(self, d_weights: Floats) -> None:
        for stack, own in zip(self.stacks, self.deviations, strict=True):
            stack.expand(self.d_directions[own].reshape(-1, *stack.inverse.shape), d_weights)

    def result(self) -> Floats:
        return self._shares(self.pairs.multipliers)[self.block.own]

    def _directions(self) -> Slopes:
        """Return the slopes of each row's deviations, and last the slope of its loss."""
        slopes = self.block.slopes
        if isinstance(slopes, ScoreSlopes):  # one stack, whose first pieces are zero
            table = slopes.table.reshape(len(slopes.table), -1, *self.stacks[0].inverse.shape)
            deviations, means = self.stacks[0].deviations([None, *table.swapaxes(0, 1)])
            slope = total(means.swapaxes(0, 1))[:, None]
            return ScoreSlopes(slopes.scores, np.concatenate([*deviations, slope], axis=1))
        assert isinstance(slopes, MatrixSlopes)  # a stack for each maximum, on its own variables
        matrices, places, means, n = [], [], [], slopes.n_variables
        for stack, own in zip(self.stacks, self.pieces, strict=True):
            deviations, mean = stack.deviations(slopes.matrices[own])
            matrices += deviations
            places += slopes.places[own][1:]
            means.append(mean)
        slope = MatrixSlopes(means, [slopes.places[own.start] for own in self.pieces], n).summed()
        return MatrixSlopes([*matrices, slope], [*places, slice(n)], n)

    @cached_property
    def _mean_of_firsts(self) -> tuple[float, Floats]:
        """The constant and the gradient of the mean of the sum of each maximum's first piece."""
        weights = np.zeros_like(self.block.offsets)
        weights[self.firsts] = self.p
        gradient = self.block.slopes.transposed_product(weights[self.own])
        return float(np.vdot(weights, self.block.offsets)), gradient

    def _pieces_at(self, x: Floats) -> list[Floats]:
        pieces = self.block.offsets.copy()
        pieces[self.own] += self.block.slopes.product(x)
        return self._by_stack(pieces)

    def _shares(self, values: Floats) -> Floats:
        """Return each piece's value over the sum of those in its maximum."""
        shares = values.copy()
        for own in self._by_stack(shares):
            own /= own.sum(axis=0)
        return shares

    def _by_stack(self, values: Floats) -> list[Floats]:
        """Cut an array of shape (all pieces, n) into views of shape (pieces, maxima, n)."""
        parts = zip(self.pieces, self.block.stacks, strict=True)
        return [values[own].reshape(*shape, -1) for own, shape in parts]


def _over_maxima(by_stack: list[Floats]) -> Floats:
    """Sum arrays of shape (maxima, n) over all of each row's maxima."""
    return reduce(np.add, map(total, by_stack))
