"""A sum over the tail of tall rows: its value on all of them, and its form on a few.

Both kinds are built on ``weights @ pos(rows - threshold)``, which merging rows can only lower.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvar_opt._data.inputs.checks import check_finite
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.partition import Merged, Partition
from cvar_opt._data.rows.sample import draw, spaced_rows
from cvar_opt._data.rows.weights import probabilities
from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.expressions import dense, entries, flat, picking
from cvar_opt._solve.cvxpy.any_model.rows import Block, Inputs, Rows

_PROBED_ROWS = 500  # enough to tell the order of magnitude of a column, and how sparse it is


@dataclass(frozen=True, eq=False)
class Reading:
    """A tail on all rows at one point. `excess` is each row less the threshold."""

    value: float
    excess: Floats
    inputs: Inputs


class TailSum:
    """``weights @ pos(rows)``, or with a `count` the sum of that many of the largest rows."""

    def __init__(self, rows: Rows, weights: Floats, count: float | None, nonneg: bool) -> None:
        self.rows, self.weights = rows, weights
        self.count = None if count is None else min(count, len(weights))
        self.placeholder = cp.Variable(nonneg=nonneg)  # stands for it in the user's model
        _check_finite(rows)
        self._probes = {block: _probe(block) for block in rows.all_blocks()}

    @property
    def variables(self) -> list[cp.Variable]:
        """The variables of the rows."""
        return list({x.id: x for block in self._probes for x in block.inputs.variables()}.values())

    @property
    def n_columns(self) -> int:
        """The number of directions in which the rows can move."""
        n_inputs = sum(block.inputs.size for block in self._probes)
        return min(n_inputs, sum(each.size for each in self.variables))

    @property
    def n_coefficients(self) -> float:
        """About how many coefficients of all the rows and their pieces are not 0."""
        return sum(probe.n_coefficients for probe in self._probes.values())

    def sample(self, size: int) -> Merged:
        """Return about `size` rows, each as a group of its own, weighted to stand for all."""
        n_rows = len(self.weights)
        rows, p = draw(HOST, n_rows, probabilities(HOST, self.weights, n_rows), size)
        return Partition(n_rows, np.arange(len(rows)), rows).merged(p * self.weights.sum())

    def read(self) -> Reading:
        """Evaluate all rows, at the variables' values."""
        inputs = {block: entries(block.inputs.value) for block in self._probes}
        losses, threshold = self.rows.at(inputs), 0.0
        if self.count is not None:
            rank = len(losses) - math.ceil(self.count)
            threshold = float(np.partition(losses, rank)[rank])
        excess = losses - threshold
        beyond = float(self.weights @ np.maximum(excess, 0))
        value = (self.count or 0) * threshold + beyond
        if self.placeholder.is_nonneg():  # the solver's rounding must not undo a declared sign
            value = max(value, 0.0)
        return Reading(value, excess, inputs)

    def epigraph(self, merged: Merged) -> tuple[cp.Expression, list[cp.Constraint]]:
        """Return an expression whose least value under the constraints is the merged sum."""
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
        moves = (entries(block.inputs.value) * each.norms for block, each in self._probes.items())
        return max((float(np.abs(move).max()) for move in moves), default=0.0)

    def trust_region(self, radius: float) -> list[cp.Constraint]:
        """Let no input move a typical row by more than `radius`, as far as that is convex."""
        pairs = self._probes.items()
        moves = [cp.multiply(each.norms / radius, flat(block.inputs)) for block, each in pairs]
        return [side <= 1 for move in moves for side in (move, -move) if side.is_convex()]


class _Probe(NamedTuple):
    """A block's count of coefficients, and the root mean square of each column where it is used."""

    n_coefficients: float
    norms: Floats


def _probe(block: Block) -> _Probe:
    """Measure a block on some of the rows that it adds to."""
    block = replace(block, selection=block.selection.tocsr())
    (used,) = np.diff(block.selection.indptr).nonzero()
    chosen = used[spaced_rows(len(used), _PROBED_ROWS)]
    matrix = block.combined(picking(chosen, block.selection.shape[0]))
    norms = np.sqrt(dense((matrix * matrix).sum(axis=0)) / len(chosen))
    return _Probe((matrix != 0).sum() * len(used) / len(chosen), norms)


def _check_finite(rows: Rows) -> None:
    """Refuse NaN and infinity in any constant. Either one shows in the sum of its row."""
    with np.errstate(all="ignore"):
        sums = rows.at({block: np.ones(block.inputs.size) for block in rows.all_blocks()})
    check_finite(sums, "Each row of the losses")
