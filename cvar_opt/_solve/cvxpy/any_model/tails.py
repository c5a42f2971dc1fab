"""A sum over the tail of tall rows: its value on all of them, and its form on a few.

Both kinds are built on ``weights @ pos(rows - threshold)``, which merging rows can only lower.
"""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvar_opt._data.inputs.checks import check_finite
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.partition import Merged, Partition
from cvar_opt._data.rows.sample import draw
from cvar_opt._data.rows.weights import probabilities
from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.affine import AffineRows
from cvar_opt._solve.cvxpy.any_model.expressions import dense, flat

_PROBED_ROWS = 500  # enough to tell the order of magnitude of a column


@dataclass(frozen=True, eq=False)
class Reading:
    """A tail on all rows at one point. `excess` is each row less the threshold."""

    value: float
    excess: Floats


class TailSum:
    """``weights @ pos(rows)``, or with a `count` the sum of that many of the largest rows."""

    def __init__(
        self, rows: AffineRows, weights: Floats, count: float | None, nonneg: bool
    ) -> None:
        self.rows, self.weights = rows, weights
        self.count = None if count is None else min(count, len(weights))
        self.placeholder = cp.Variable(nonneg=nonneg)  # stands for it in the user's model
        _check_finite(rows)
        probe = self.sample(_PROBED_ROWS).means.tocsr()
        self._norms = [_column_norms(block.combined(probe)) for block in rows.blocks]

    @property
    def n_columns(self) -> int:
        """The number of directions in which the rows can move."""
        inputs = [block.inputs for block in self.rows.blocks]
        variables = {each.id: each.size for part in inputs for each in part.variables()}
        return min(sum(part.size for part in inputs), sum(variables.values()))

    def sample(self, size: int) -> Merged:
        """Return about `size` rows, each as a group of its own, weighted to stand for all."""
        n_rows = len(self.weights)
        rows, p = draw(HOST, n_rows, probabilities(HOST, self.weights, n_rows), size)
        return Partition(n_rows, np.arange(len(rows)), rows).merged(p * self.weights.sum())

    def read(self) -> Reading:
        """Evaluate all rows, at the variables' values."""
        losses, threshold = self.rows.at(self.rows.inputs()), 0.0
        if self.count is not None:
            rank = len(losses) - math.ceil(self.count)
            threshold = float(np.partition(losses, rank)[rank])
        excess = losses - threshold
        beyond = float(self.weights @ np.maximum(excess, 0))
        value = (self.count or 0) * threshold + beyond
        if self.placeholder.is_nonneg():  # the solver's rounding must not undo a declared sign
            value = max(value, 0.0)
        return Reading(value, excess)

    def epigraph(self, merged: Merged) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Return an affine expression whose least value under the constraints is the merged sum."""
        rows, weights = self.rows.combined(merged.means.tocsr()), merged.weights
        if self.count == len(self.weights):  # every row counts, and no threshold is the best
            return weights @ rows, []
        excess = cp.Variable(len(weights), nonneg=True)
        if self.count is None:
            return weights @ excess, [excess >= rows]
        threshold = cp.Variable()
        return self.count * threshold + weights @ excess, [excess >= rows - threshold]

    def largest_move(self) -> float:
        """Return the most by which one input moves a typical row, at the variables' values."""
        pairs = zip(self.rows.inputs(), self._norms, strict=True)
        return max((float(np.abs(x * norms).max()) for x, norms in pairs), default=0.0)

    def trust_region(self, radius: float) -> list[cp.Constraint]:
        """Let no input move a typical row by more than `radius`."""
        pairs = zip(self.rows.blocks, self._norms, strict=True)
        moves = [cp.multiply(norms / radius, flat(block.inputs)) for block, norms in pairs]
        return [side * move <= 1 for move in moves for side in (1, -1)]


def _column_norms(matrix: Floats | sparse.csr_array) -> Floats:
    """Return the root mean square of each column."""
    return np.sqrt(dense((matrix * matrix).sum(axis=0)) / matrix.shape[0])


def _check_finite(rows: AffineRows) -> None:
    """Refuse NaN and infinity in any constant. Either one shows in the sum of its row."""
    with np.errstate(all="ignore"):
        sums = rows.at([np.ones(block.inputs.size) for block in rows.blocks])
    check_finite(sums, "Each row of the losses")
