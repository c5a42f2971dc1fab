"""Newton's equations for a sum of maxima whose pieces each have a matrix of their own.

They are those of `piecewise_block.py`, with no piece at zero and with x in place of the scores.
"""

import numpy as np

from cvar_opt._data.inputs.checks import as_numbers
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats, Indices, as_index
from cvar_opt._model.losses.groups import Groups
from cvar_opt._model.standard_form.tails import LossBlock
from cvar_opt._solve.interior_point.equations import Pairs, crossing
from cvar_opt._solve.interior_point.tails import LossEquations


class MaximumBlock(LossBlock):
    """``l = sum over groups of the largest of offsets[q] + matrices[q] @ x[places[g]]``.

    Group g depends on the variables at `places[g]`, often a few. The matrices are all dense or
    all sparse. Each piece has a pair, so pairs have shape (Q, n).
    """

    gap_factor = 6.0  # as for the hinges

    def __init__(
        self, matrices: list[Array], offsets: Floats, groups: Groups, places: list[Indices], n: int
    ) -> None:
        self.matrices, self.offsets, self.groups, self.places = matrices, offsets, groups, places
        self.n_variables, self.variables, self.pairs_for_row = n, slice(n), (len(matrices),)
        self._parts = [(each, places[g]) for each, g in zip(matrices, groups.owners, strict=True)]

    def rises(self, x: Floats) -> Floats:
        """Return what x adds to each piece."""
        return np.array([matrix @ x[places] for matrix, places in self._parts])

    def gather(self, weights: Floats) -> Floats:
        """Return the gradient of the pieces' sum under these weights."""
        total = np.zeros(self.n_variables)
        for own, (matrix, places) in zip(weights, self._parts, strict=True):
            total[places] += own @ matrix
        return total

    def summed(self, by_group: list[Array]) -> Array:
        """Add up a matrix on each group's variables into one on all variables."""
        if isinstance(by_group[0], np.ndarray):
            total = np.zeros((len(by_group[0]), self.n_variables), order="F")
            for matrix, places in zip(by_group, self.places, strict=True):
                total[:, as_index(places)] += matrix
            return total
        from scipy import sparse

        identity = sparse.eye_array(self.n_variables, format="csr")
        return sparse.hstack(by_group, format="csr") @ identity[np.concatenate(self.places)]

    def equations(self, pairs: Pairs) -> LossEquations:
        return _MaximumEquations(self, pairs)


class _MaximumEquations(LossEquations):
    inverses: Floats  # (Q, n): of each piece's group
    inverse: Floats  # (n,): their sum over the groups
    shares: Floats  # (Q, n)
    response: Floats
    damping: Floats
    border: Floats
    pressed: Floats
    rises: Floats  # (Q, n): the step in each piece's maximum if nothing else moves
    at_rest: Floats
    tilted: Floats  # (Q, n): each piece's step against its group's mean

    def __init__(self, block: MaximumBlock, pairs: Pairs) -> None:
        self.block, self.pairs, self.groups = block, pairs, block.groups

    def losses(self, x: Floats) -> Floats:
        return self.groups.maxima(self._pieces(x)).sum(axis=0)

    def center(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        groups, pieces = self.groups, self._pieces(x)
        maxima = groups.maxima(pieces) + products / weights / len(groups.slices)
        self.pairs.slacks[:] = maxima[groups.owners] - pieces
        return maxima.sum(axis=0)

    def share_out(self, weights: Floats) -> None:
        self.pairs.multipliers[:] = self.groups.shares(1 / self.pairs.slacks) * weights

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.block.gather(self.pairs.multipliers)

    def mean(self, p: Floats, x: Floats) -> float:
        maxima = self.groups.maxima(self._pieces(x) + self.pairs.slacks)
        return float((maxima @ p).sum())

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats]:
        groups, matrices, scaling = self.groups, self.block.matrices, self.pairs.scaling
        inverses = 1 / groups.sums(scaling)
        self.inverses, self.inverse = inverses[groups.owners], inverses.sum(axis=0)
        self.shares, self.response, self.border = scaling * self.inverses, response, border
        self.damping = 1 / (1 + self.inverse * response)
        self.pressed = border * (self.damping * self.inverse)

        # As a sum of squares, the curvature loses nothing to cancellation.
        means = [
            _total([matrices[q] * self.shares[q][:, None] for q in range(own.start, own.stop)])
            for own in groups.slices
        ]
        slope = self.block.summed(means)
        gram = _gram(slope, response * self.damping)
        for q in np.flatnonzero(groups.counts[groups.owners] > 1):
            own = as_index(self.block.places[groups.owners[q]])
            gram[crossing(own, own)] += _gram(matrices[q] - means[groups.owners[q]], scaling[q])
        return gram, (border * self.damping) @ slope, -(self.pressed @ border.T)

    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats]:
        groups, rhs = self.groups, self.pairs.rhs
        totals = groups.sums(rhs)[groups.owners]
        self.rises = totals * self.inverses
        rise = self.rises[groups.starts].sum(axis=0)
        self.at_rest = self.damping * (rise - self.inverse * d_weights)
        passed = self.damping * (d_weights + self.response * rise)
        return self.block.gather(rhs + self.shares * (passed - totals)), self.border @ self.at_rest

    def move(self, dx: Floats, edge: Floats) -> Floats:
        d_pieces = self.block.rises(dx)
        means = self.groups.sums(self.shares * d_pieces)
        self.tilted = d_pieces - means[self.groups.owners]
        return self.damping * means.sum(axis=0) + self.at_rest - np.dot(edge, self.pressed)

    def expand(self, d_weights: Floats) -> None:
        pairs, groups = self.pairs, self.groups
        np.subtract(self.rises - self.inverses * d_weights, self.tilted, out=pairs.d_slacks)
        np.subtract(pairs.rhs, pairs.scaling * pairs.d_slacks, out=pairs.d_multipliers)
        # The piece with the largest scaling magnifies rounding, so it takes up the sum's error.
        errors = d_weights - groups.sums(pairs.d_multipliers)
        pairs.d_multipliers += self.shares * errors[groups.owners]

    def result(self) -> Floats:
        return self.groups.shares(self.pairs.multipliers)

    def _pieces(self, x: Floats) -> Floats:
        return self.block.offsets + self.block.rises(x)


def _total(matrices: list[Array]) -> Array:
    return sum(matrices[1:], matrices[0])


def _gram(matrix: Array, weights: Floats) -> Floats:
    root = matrix * np.sqrt(weights)[:, None]
    return as_numbers(root.T @ root, "The Gram matrix")
