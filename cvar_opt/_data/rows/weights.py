"""A weight for each row: the user's as probabilities, and a tail's, of which most are zero."""

import math
from typing import Any

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.inputs.checks import axis_labels, check_weight_range
from cvar_opt._data.rows.backend import EVERY_ROW, Array, Backend, Focus, summed
from cvar_opt._data.rows.checks import check_rows
from cvar_opt._data.types import Floats, Indices


class RowWeights:
    """`values` at some sorted `rows`, and zero elsewhere. Only the host holds fewer than all."""

    def __init__(self, backend: Backend, n_rows: int, values: Array, rows: Focus = EVERY_ROW):
        self.backend, self.n_rows, self.values, self.rows = backend, n_rows, values, rows

    @classmethod
    def of(cls, backend: Backend, vector: Floats) -> "RowWeights":
        """Return the entries above zero of a long vector on the host."""
        rows = (vector > 0.0).nonzero()[0]
        return cls(backend, len(vector), vector.take(rows), rows)

    @cached_property
    def full(self) -> Array:
        """The long vector."""
        if isinstance(self.rows, slice):
            return self.values
        result = np.zeros(self.n_rows)
        result[self.rows] = self.values
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.full, dtype=dtype, copy=copy)

    def pick(self, vector: Array | float) -> Array | float:
        """Return the entries of a long vector that go with `values`."""
        whole = isinstance(vector, float) or isinstance(self.rows, slice)
        return vector if whole else vector[self.rows]  # type: ignore[index]

    def replaced(self, values: Array) -> "RowWeights":
        """Return other weights on the same rows."""
        return RowWeights(self.backend, self.n_rows, values, self.rows)

    def widened(self) -> "RowWeights":
        """Return the same weights, held for every row."""
        return RowWeights(self.backend, self.n_rows, self.full)

    def assigned(self, rows: Indices, values: Floats) -> "RowWeights":
        """Return a copy with `values` at the given rows, which are sorted."""
        if isinstance(self.rows, slice):
            return self.replaced(self.backend.assign(self.values, rows, values))
        if len(self.rows) == 0:
            return RowWeights(self.backend, self.n_rows, values, rows)
        places = np.searchsorted(self.rows, rows)
        held = self.rows.take(places, mode="clip") == rows
        weights, new = self.values.copy(), ~held & (values != 0)
        weights[places[held]] = values[held]
        weights = np.insert(weights, places[new], values[new])
        return RowWeights(
            self.backend, self.n_rows, weights, np.insert(self.rows, places[new], rows[new])
        )


def probabilities(backend: Backend, sample_weight: Any, n_rows: int) -> Array | float:
    """Check the weights and scale them to sum to 1. One number stands for equal weights."""
    if sample_weight is None:
        return 1 / n_rows
    weights = backend.vector(sample_weight, "sample_weight")
    shape, least, most, total = tuple(weights.shape), 0.0, 0.0, 0.0
    if shape == (n_rows,):
        ((least, most, total),) = backend.wait(backend.sweep(_extent, _whole_extent, (weights,)))
        if not math.isfinite(total):
            check_rows(backend, weights, "sample_weight", labels=axis_labels(sample_weight))
    check_weight_range(shape, n_rows, least, most)
    return 1 / n_rows if least == most else backend.kept(weights / total)


def _extent(local: Backend, _: int, weights: Array) -> tuple[float, float, float]:
    with np.errstate(invalid="ignore", over="ignore"):
        return float(local.xp.min(weights)), float(local.xp.max(weights)), local.total(weights)


def _whole_extent(parts: list[tuple[float, float, float]]) -> tuple[float, float, float]:
    least, most, totals = zip(*parts, strict=True)
    return min(least), max(most), summed(list(totals))


def take_weights(backend: Backend, weights: Array | float, rows: Indices) -> Floats:
    """Return the weights of the given rows on the host."""
    if isinstance(weights, float):
        return np.full(len(rows), weights)
    return backend.take(weights, rows)
