"""Rows that are convex and piecewise linear: their values, and a lower bound on their means.

A row is an affine function plus some terms, each the largest of a few pieces, which are rows again.
The mean of some maxima is at least the maximum of their pieces' means (Jensen's inequality), and
equals it where one piece is the largest in all of them. So within each group of rows, the terms are
merged in cells, and a cell is split when its terms disagree on that piece. Splitting the group
instead would leave rows with many terms unmerged, since few of them agree in every term.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvar_opt._data.rows.partition import Partition
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._solve.cvxpy.any_model.expressions import flat, picking

DenseOrSparse = Any  # a NumPy array or a SciPy sparse one


@dataclass(frozen=True, eq=False)
class Block:
    """``selection @ matrix @ flat(inputs)``. A matrix of None is the identity.

    The inputs are never merged, so they may be convex themselves, as a cost of trading is.
    """

    selection: sparse.csr_array | sparse.csc_array
    matrix: DenseOrSparse | None
    inputs: cp.Expression

    def times(self, x: Floats) -> Floats:
        """Return the block's rows at these values of its inputs."""
        return self.selection @ (x if self.matrix is None else self.matrix @ x)

    def combined(self, mix: sparse.csr_array) -> DenseOrSparse:
        """Return the coefficients of the rows that `mix` makes of the block's."""
        left = mix @ self.selection
        if self.matrix is None:
            return left
        (used,) = np.diff(left.indptr).nonzero()
        if len(used) == left.shape[0]:
            return left @ self.matrix
        return picking(used, left.shape[0]).T @ sparse.csr_array(left[used] @ self.matrix)


Inputs = dict[Block, Floats]


@dataclass(frozen=True, eq=False)
class Rows:
    """A vector of functions: the sum of some blocks, some kinks and an offset."""

    blocks: list[Block]
    kinks: list["Kink"]
    offset: Floats

    def levels(self) -> Iterator["Rows"]:
        """Yield these rows, and the pieces of their kinks at every depth."""
        yield self
        for kink in self.kinks:
            yield from kink.pieces.levels()

    def all_blocks(self) -> list[Block]:
        """Return the blocks at every depth."""
        return [block for level in self.levels() for block in level.blocks]

    def all_kinks(self) -> list["Kink"]:
        """Return the kinks at every depth."""
        return [kink for level in self.levels() for kink in level.kinks]

    def at(self, inputs: Inputs) -> Floats:
        """Return all the rows at these inputs."""
        values = sum((block.times(inputs[block]) for block in self.blocks), self.offset)
        for kink in self.kinks:
            values = values + np.bincount(kink.owners, kink.at(inputs).max(axis=0), len(values))
        return values

    def combined(self, mix: sparse.csr_array) -> cp.Expression:
        """Return a convex function that is at most ``mix @ rows``, and equals it with no kinks.

        With kinks, each row may have one positive weight in `mix`, or none.
        """
        parts = [block.combined(mix) @ flat(block.inputs) for block in self.blocks]
        parts += [kink.combined(mix) for kink in self.kinks]
        return sum(parts, cp.Constant(mix @ self.offset))

    def split(self, inputs: Inputs, groups: Indices, counts: Mask) -> None:
        """Split the cells by the rows' groups, and by the largest piece where the row counts."""
        for kink in self.kinks:
            kink.split(inputs, groups[kink.owners], counts[kink.owners])


@dataclass(eq=False)
class Kink:
    """Some terms, each the largest of its pieces. Term t is added to the row ``owners[t]``.

    `pieces` has the first piece of every term, then the second, and so on. Two terms are merged if
    they have the same number in `cells`, and their rows are in one group.
    """

    owners: Indices
    pieces: Rows
    cells: Indices

    @property
    def n_pieces(self) -> int:
        """The number of pieces of each term."""
        return len(self.pieces.offset) // len(self.owners)

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return int(self.cells.max()) + 1

    def at(self, inputs: Inputs) -> Floats:
        """Return the pieces at these inputs, with a column for each term."""
        return self.pieces.at(inputs).reshape(self.n_pieces, -1)

    def combined(self, mix: sparse.csr_array) -> cp.Expression:
        """Return, for each row of `mix`, the weighted sum of the maxima of its cells."""
        shares = mix.tocsc()[:, self.owners].tocoo()  # of each term in its group, in their order
        if shares.nnz == 0:
            return cp.Constant(np.zeros(mix.shape[0]))
        cells = _parted(self.cells[shares.col], shares.row)
        means, weights = Partition(len(self.owners), cells, shares.col).merged(shares.data)
        groups = np.empty(len(weights), dtype=np.intp)
        groups[cells] = shares.row
        pieces = self.pieces.combined(sparse.block_diag([means] * self.n_pieces, format="csr"))
        maxima = cp.max(cp.reshape(pieces, (len(weights), self.n_pieces), order="F"), axis=1)
        return picking(groups, mix.shape[0], weights).T @ maxima

    def split(self, inputs: Inputs, groups: Indices, counts: Mask) -> None:
        """Split the cells by each term's group, and by its largest piece if it counts."""
        largest = np.where(counts, self.at(inputs).argmax(axis=0), self.n_pieces)
        self.cells = _parted(self.cells, groups * (self.n_pieces + 1) + largest)
        # A piece that is not the largest need not be exact: merging only lowers it further.
        piece = np.arange(self.n_pieces)[:, None]
        of_pieces = self.cells + piece * self.n_cells
        self.pieces.split(inputs, of_pieces.ravel(), (largest == piece).ravel())


def _parted(first: Indices, second: Indices) -> Indices:
    """Give each distinct pair of labels a number, from 0 up."""
    return np.unique(first * (int(second.max()) + 1) + second, return_inverse=True)[1]
