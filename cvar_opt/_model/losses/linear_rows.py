"""The rows of a linear loss: portfolios, and mixtures of rules."""

import copy
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import Labels, as_numbers
from cvar_opt._data.matrices.choice import standardized
from cvar_opt._data.rows.backend import Array, Backend, Focus
from cvar_opt._data.rows.checks import check_rows
from cvar_opt._data.rows.choice import backend_of
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Index, Indices, Mask, as_index
from cvar_opt._model.losses.base import Rows
from cvar_opt._model.losses.parts import (
    CANCELLED,
    Data,
    Form,
    Minorant,
    Net,
    RowCosts,
    Sizes,
    lower_median,
    robust_spread,
)
from cvar_opt._model.standard_form.tails import LinearBlock, LossBlock

_ROWS_FOR_MEDIANS = 32  # of the tail: the medians only set units, so rough ones will do
_BEYOND_TAIL = 10.0  # times the range of the tail's entries: no slope that matters is steeper
_FLOAT64 = np.dtype(np.float64)
_TINY = 1e-200  # adds nothing to any real loss, and is far from underflow


class LinearRows(Rows):
    """The rows of a linear loss, in any kind of array. Column k belongs to variable `places[k]`."""

    is_affine = True
    costs = RowCosts(direct_rows=2000, margin=5.5)  # measured on factor and independent scenarios

    def __init__(
        self, backend: Backend, matrix: Array, offset: Array | None = None, labels: Labels = ()
    ) -> None:
        self._labels = labels  # to say where a NaN is
        self.backend, self.matrix, self.offset = backend, matrix, offset
        self.n_rows, self.n_variables = matrix.shape
        self.places, self._in_order, self._checked = np.arange(self.n_variables), True, False

    def evaluate(self, x: Floats) -> tuple[Array, None]:
        factors = x if self._in_order else x[self.places]
        if not self._checked and not x.any():
            self.check()  # so that the losses tie exactly
        if not self._checked:  # some BLAS skip a column whose factor is zero, and so its NaN
            factors = np.where(factors == 0, _TINY, factors)
        if self.backend.on_host:
            losses = check_rows(self.backend, self.matrix, "losses", factors, self._labels)
            self._checked = True
        else:
            losses = self.backend.product(self.matrix, factors)  # the state's own wait searches it
        return (losses if self.offset is None else losses + self.offset), None

    def take(self, rows: Indices) -> "LinearRows":
        offset = None if self.offset is None else self.backend.take(self.offset, rows)
        return self.holding(self.backend.take(self.matrix, rows), offset)

    def holding(self, matrix: Array, offset: Floats | None) -> "LinearRows":
        """Return the same loss on some of its rows, or their means, which are on the host."""
        if not self._checked:
            with np.errstate(invalid="ignore", over="ignore"):
                if not np.isfinite(matrix.sum()):
                    self.check()
        return self._with(backend_of(matrix), matrix, offset, checked=True)

    def with_mean(self, p: Floats, mean: Minorant) -> "LinearRows":
        """Return rows on the host, shifted to have this mean. Sparse ones would fill, and stay."""
        if not isinstance(self.matrix, np.ndarray):
            return self
        shift = mean.gradient[self.places] - p @ self.matrix
        offset = None if self.offset is None else self.offset + (mean.constant - p @ self.offset)
        return self.holding(self.matrix + shift, offset)

    def recession(self) -> "LinearRows":
        return self._with(self.backend, self.matrix, None, self._checked)

    def to_cvxpy(self, x: Any, unit: float, center: float) -> Form:
        rows = self.take(np.arange(self.n_rows))
        if center and self._in_order and isinstance(rows.matrix, np.ndarray):
            losses = (rows.matrix - center) / unit @ x
        else:
            losses = rows.matrix / unit @ (x if self._in_order else x[self.places])
            losses = losses - center / unit * x.sum() if center else losses
        return Form([losses if rows.offset is None else losses + rows.offset / unit], [], _nothing)

    def n_entries(self, n_free: int) -> int:
        dense = self.n_rows * min(n_free, len(self.places))
        return min(getattr(self.matrix, "nnz", dense), dense)

    def placed(self, places: Indices, n_variables: int) -> "LinearRows":
        rows = copy.copy(self)
        rows.places, rows.n_variables, rows._in_order = places, n_variables, False
        return rows

    def check(self) -> None:
        if not self._checked:
            check_rows(self.backend, self.matrix, "losses", labels=self._labels)
            self._checked = True

    def mark_checked(self) -> None:
        """Note that the losses of `evaluate` were all finite, so that `check` has nothing to do."""
        self._checked = True

    def minorant(self, weights: Array | RowWeights, piece_weights: None) -> Minorant:
        if not isinstance(weights, RowWeights):
            weights = RowWeights(self.backend, self.n_rows, weights)
        if self._checked:
            return self.weighted(weights)
        with np.errstate(invalid="ignore", over="ignore"):
            minorant = self.weighted(weights)
        if not np.isfinite(minorant.gradient).all():
            self.check()
        return minorant

    def weighted(self, weights: RowWeights) -> Minorant:
        """Return ``weights @ losses``, reading only the rows that the weights hold."""
        backend, values = self.backend, weights.values
        gradient = self.scattered(backend.transposed_product(self.matrix, values, weights.rows))
        if self.offset is None:
            return Minorant(0.0, gradient)
        return Minorant(backend.weighted_sum(values, weights.pick(self.offset)), gradient)

    def magnitude(self, weights: Array, piece_weights: None, variables: Mask) -> Minorant:
        sizes = self.backend.absolute_product(self.matrix, weights)[0]
        return Minorant(self._offset_size(weights, slice(None)), self.scattered(sizes))

    def sensitivity(self, weights: Array, rows: Focus, net: Net) -> tuple[Floats, float]:
        sums = self.scattered(self.backend.absolute_product(self.matrix, weights, rows))
        sizes, means = sums[0], sums[1]
        slopes = sizes - np.abs(means)  # what the rows' signs cancel, which no equality can fix
        slopes[slopes <= CANCELLED * sizes] = 0.0
        slopes += np.abs(net(means))
        return slopes, self._offset_size(weights, rows)

    def _offset_size(self, weights: Array, rows: Focus) -> float:
        if self.offset is None:
            return 0.0
        return self.backend.weighted_sum(weights, abs(self.offset[rows]))

    def in_units(self, units: Floats) -> "LinearRows":
        self.check()
        matrix = self.backend.scaled_columns(self.matrix, units[self.places])
        return self._with(self.backend, matrix, self.offset, checked=True)

    def gradients(self, rows: Indices, piece_weights: None, free: Indices) -> Floats:
        return self.scattered(as_numbers(self.backend.take(self.matrix, rows), "losses"))[:, free]

    def sizes(self, p: Floats) -> Sizes:
        table = as_numbers(self.matrix, "losses")
        medians, robust = robust_spread(table, p)
        moves = table - medians
        shifts = p @ moves
        moves -= shifts
        spreads = p @ np.abs(moves, out=moves)
        by_column = np.array([medians + shifts, spreads, medians, robust])
        centers, spreads, medians, robust = self.scattered(by_column)
        return Sizes(centers, spreads, medians, robust)

    def local_sizes(self, x: Floats, alpha: float, slopes: Floats) -> tuple[Floats, Floats]:
        if self.n_rows == 0:
            return super().local_sizes(x, alpha, slopes)
        losses = self.evaluate(x)[0]
        rows = np.flatnonzero(losses >= min(alpha, losses.max()))
        table = as_numbers(self.matrix[rows[:: len(rows) // _ROWS_FOR_MEDIANS + 1]], "losses")
        centers = lower_median(table)
        spreads = lower_median(np.abs(table - centers))
        # Most rows may be gains that dwarf the tail, and then say nothing of it.
        most = _BEYOND_TAIL * (table.max() - table.min()) or np.inf
        slopes = np.maximum(np.minimum(slopes, most), self.scattered(spreads))
        return self.scattered(centers), slopes

    def by_column(self) -> tuple[Floats, Index, Floats | float]:
        """Return a host matrix transposed, the variables of its rows, and the offsets."""
        self.check()
        variables = slice(self.n_variables) if self._in_order else self.places
        offsets = 0.0 if self.offset is None else self.offset
        matrix = (
            self.matrix if self.is_one_array else as_numbers(self.matrix, "losses").astype(float)
        )
        return matrix.T, variables, offsets

    @property
    def is_one_array(self) -> bool:  # type: ignore[override]
        matrix = self.matrix
        return type(matrix) is np.ndarray and matrix.dtype == _FLOAT64 and matrix.flags.aligned

    @property
    def plain_matrix(self) -> Floats | None:
        """The matrix, if the losses are just its product with x, and it is one array."""
        return self.matrix if self.is_one_array and self._in_order and self.offset is None else None

    def block(
        self, x: Floats, columns: Mask, steps: Floats, centers: Floats, unit: float
    ) -> tuple[LossBlock, Floats]:
        order = np.argsort(self.places)
        kept = order[columns[self.places[order]]]
        places = self.places[kept]
        design = standardized(self.matrix, kept, centers[places], steps[places] / unit)
        return LinearBlock(design, as_index((np.cumsum(columns) - 1)[places])), self.evaluate(x)[0]

    def column_sizes(self) -> Floats:
        """Return the sum of the sizes of each variable's entries in a host matrix."""
        return self.scattered(abs(self.matrix).sum(axis=0, dtype=np.float64))

    def column_ranges(self) -> Floats:
        """Return each variable's least and largest entry in a host matrix, as two rows."""
        if self.n_rows == 0:
            return np.zeros((2, self.n_variables))
        ends = self.matrix.min(axis=0), self.matrix.max(axis=0)
        return self.scattered(np.array([as_numbers(each, "losses").ravel() for each in ends]))

    def by_variable(self, columns: Mask, factors: Floats) -> Array:
        """Return a host matrix with a column for each chosen variable, times its factor."""
        kept = np.flatnonzero(columns[self.places])
        places, count = self.places[kept], int(np.count_nonzero(columns))
        targets = (np.cumsum(columns) - 1)[places]
        if isinstance(self.matrix, np.ndarray):
            table = np.zeros((self.n_rows, count), order="F")
            table[:, targets] = self.matrix[:, kept] * factors[places]
            return table
        from scipy import sparse

        entries = factors[places], (kept, targets)
        return self.matrix @ sparse.csr_array(entries, shape=(len(self.places), count))

    def _with(
        self, backend: Backend, matrix: Array, offset: Array | None, checked: bool
    ) -> "LinearRows":
        rows = copy.copy(self)
        rows.backend, rows.matrix, rows.offset, rows._checked = backend, matrix, offset, checked
        rows.n_rows, rows._labels = matrix.shape[0], self._labels if matrix is self.matrix else ()
        return rows

    def scattered(self, values: Floats) -> Floats:
        """Turn values by column, along the last axis, into values by variable."""
        if self._in_order:
            return values
        result = np.zeros((*values.shape[:-1], self.n_variables))
        result[..., self.places] = values
        return result

    def stored(self) -> dict[str, Any]:
        rows = self if self.backend.on_host else self.take(np.arange(self.n_rows))
        dense = isinstance(rows.matrix, np.ndarray)
        matrix = rows.matrix.astype(np.float64, copy=False) if dense else rows.matrix
        piece = {"matrix": Data(matrix), "places": self.places, "offset": rows.offset}
        return {"curve": "max", "groups": [[piece]]}


def _nothing(weights: Floats) -> None:
    return None
