"""The few operations through which every pass over all rows goes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cvar_opt._data.rows.sums import sum_in_pairs
from cvar_opt._data.types import Floats, Indices

#: An array of the caller's kind, wherever it lives: NumPy, Dask, or on a device.
Array = Any
#: Some of the rows, or `EVERY_ROW`.
Focus = Indices | slice
EVERY_ROW = slice(None)
#: A short result that may not be computed yet. Pass it to another sweep, or `wait` for it.
Pending = Any


class Backend(ABC):
    """Work on long arrays where they live, and bring only short results to the host.

    Long vectors have one entry for each row. They stay of the caller's kind, always in float64,
    and take arithmetic through the array namespace `xp`.
    """

    on_host = False  # whether long vectors are NumPy arrays
    maps_blocks = False  # whether their blocks are, so that `mapped` can be used

    @property
    @abstractmethod
    def xp(self) -> Any:
        """The array namespace."""

    @abstractmethod
    def adopt(self, values: Any, name: str) -> Array:
        """Return the caller's data as an array of this kind, without a copy if it is one."""

    @abstractmethod
    def product(self, matrix: Array, x: Floats) -> Array:
        """Return ``matrix @ x``, summed in float64."""

    @abstractmethod
    def transposed_product(self, matrix: Array, vector: Array, rows: Focus = EVERY_ROW) -> Floats:
        """Return ``vector @ matrix[rows]`` on the host, summed in float64."""

    @abstractmethod
    def absolute_product(self, matrix: Array, weights: Array, rows: Focus = EVERY_ROW) -> Floats:
        """Return ``weights @ abs(matrix[rows])``, and under it roughly the same without `abs`."""

    def scaled_columns(self, matrix: Array, factors: Floats) -> Array:
        """Return a new matrix, in float64, with each column times its factor."""
        return matrix * factors

    @abstractmethod
    def take(self, array: Array, rows: Indices) -> Floats:
        """Return a float64 copy of the given rows, which are sorted, on the host."""

    @abstractmethod
    def select(self, mask: Array) -> Indices:
        """Return the rows at which `mask` holds, on the host."""

    @abstractmethod
    def assign(self, vector: Array, rows: Indices, values: Floats) -> Array:
        """Return a copy of `vector` with `values` at the given rows, which are sorted."""

    @abstractmethod
    def full(self, n_rows: int, value: float) -> Array:
        """Return a long vector that holds one value."""

    def sweep(
        self,
        kernel: Callable[..., Any],
        combine: Callable[..., Any],
        arrays: tuple[Any, ...],
        *shared: Any,
    ) -> Pending:
        """Run a kernel on each block of rows where it lies, and combine its short results.

        The calls are ``kernel(the block's backend, its first row, *blocks, *shared)`` and
        ``combine(results, *shared)``. After the first array, a float or None stands for itself.
        """
        return combine([kernel(self, 0, *arrays, *shared)], *shared)

    def mapped(self, kernel: Callable[..., Floats], arrays: tuple[Any, ...], *shared: Any) -> Array:
        """Return the long vector whose blocks a kernel gives. It is called as in `sweep`."""
        return self.sweep(kernel, lambda parts, *_: self.xp.concat(parts), arrays, *shared)

    def wait(self, *pending: Pending) -> tuple[Any, ...]:
        """Return the results of some sweeps, which are computed together."""
        return pending

    def rows_at_hand(self, table: Array) -> Array:
        """Return those rows of an adopted frame that can be looked at without a further pass."""
        return table

    def kept(self, vector: Array) -> Array:
        """Return a long vector that is not computed again each time it is used."""
        return vector

    def marked(self, n_rows: int, rows: Indices) -> Array:
        """Return a mask that holds at the given rows, which are sorted."""
        return self.assign(self.full(n_rows, 0.0), rows, np.ones(len(rows))) > 0

    def positive_part(self, vector: Array) -> Array:
        """Return ``max(vector, 0)``. The vector may be overwritten."""
        return self.xp.clip(vector, 0.0, None)

    def focus(self, mask: Array) -> Focus:
        """Return an index that covers the rows of `mask`: those alone, where that is cheap."""
        return EVERY_ROW

    def columns(self, matrix: Array) -> Iterator[Array]:
        """Yield each column as a long vector."""
        return (self.floats(matrix[:, column]) for column in range(matrix.shape[1]))

    def blanked(self, array: Array, kept: Array) -> Array:
        """Return a copy with zeros in the rows that are not `kept`."""
        kept = kept if array.ndim == 1 else kept[:, None]
        return self.xp.where(kept, array, self.xp.zeros_like(array))

    def vector(self, values: Any, name: str) -> Array:
        """Return the caller's data as a long vector."""
        array = self.adopt(values, name)
        return array if array.dtype == self.xp.float64 else self.floats(array)

    def floats(self, array: Array) -> Array:
        """Return a float64 copy, as of a mask."""
        return self.xp.astype(array, self.xp.float64)

    def total(self, vector: Array) -> float:
        """Return the sum of a long vector."""
        return float(self.xp.sum(vector))

    def least(self, vector: Array, mask: Array) -> float:
        """Return the least entry at which `mask` holds, or infinity."""
        return float(self.xp.min(self.xp.where(mask, vector, np.inf)))

    def weighted_sum(self, weights: Array | float, vector: Array) -> float:
        """Return ``sum(weights * vector)``, where one number stands for equal weights."""
        if isinstance(weights, float):
            return weights * self.total(vector)
        return self.total(weights * vector)

    def mass(self, weights: Array | float, mask: Array) -> float:
        """Return the weight of the rows at which `mask` holds."""
        return self.weighted_sum(weights, self.floats(mask))


def within(rows: Indices, start: int, length: int) -> Indices:
    """Return those of some sorted rows that lie in a block, counted from its first row."""
    first, last = rows.searchsorted((start, start + length))
    return rows[first:last] - start


def summed(parts: list[Any], *_: Any) -> Any:
    """Combine the results of a sweep by adding them in pairs, so that roundings do not pile up."""
    return sum_in_pairs(parts)
