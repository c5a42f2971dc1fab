"""Dask arrays: each pass runs on the workers, block by block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed

from cvar_opt._data.inputs.checks import as_numbers, check_real
from cvar_opt._data.inputs.frames import check_no_saved_index
from cvar_opt._data.inputs.lazy import awaits_shuffle, is_dask_frame
from cvar_opt._data.rows.backend import EVERY_ROW, Array, Backend, Focus, Pending
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.sums import sum_in_pairs
from cvar_opt._data.types import Floats, Indices

# With ``array.query-planning`` on, Dask's arrays lack `where` and the bridges to `delayed`.
_PLANS_QUERIES = not hasattr(da.Array, "to_delayed")
# Of a frame, brought to the client to see whether they are losses: in all, and from each partition.
_ROWS_AT_HAND, _FEWEST_FROM_EACH = 5000, 8


class _PlannedNamespace:
    """`dask.array` under query planning, with what it lacks."""

    def __getattr__(self, name: str) -> Any:
        return getattr(da, name)

    @staticmethod
    def where(condition: Array, chosen: Any, other: Any) -> Array:
        return da.elemwise(np.where, condition, chosen, other)

    @staticmethod
    def clip(array: Array, least: float, most: float | None) -> Array:
        return da.clip(array, least, np.inf if most is None else most)  # None would make objects

    @staticmethod
    def min(vector: Array) -> float:
        return vector.min().compute()  # `float` cannot compute it


@dataclass(frozen=True)
class DaskBackend(Backend):
    """Long vectors are Dask arrays with the row chunks of the matrix.

    Nothing is scattered: every piece has a recipe, so the scheduler rebuilds what a lost worker
    held.
    """

    chunks: tuple[int, ...]
    #: The token of the frame that this was made for, and its partitions' lengths: they cost a wait.
    partitions: tuple[str, tuple[int, ...]] = ("", ())
    #: The first rows of each of those partitions, which come with the same wait.
    heads: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    maps_blocks = True

    @classmethod
    def of(cls, array: Array) -> "DaskBackend":
        """Return the backend for an array's row chunks, or for a frame's partitions."""
        if is_dask_frame(array):
            # These are the partitions that `_from_frame` reads. Dask may fuse those of a file.
            parts = array.to_delayed()
            count = max(_ROWS_AT_HAND // len(parts), _FEWEST_FROM_EACH)
            seen = dask.compute(*(dask.delayed(_length_and_head)(part, count) for part in parts))
            lengths, heads = zip(*seen, strict=True)
            return cls(tuple(filter(None, lengths)), (dask.base.tokenize(array), lengths), heads)
        if np.isnan(array.size):
            raise ValueError(
                f"The Dask array has chunks of unknown size (shape {array.shape}). "
                "Call its compute_chunk_sizes() first, or to_dask_array(lengths=True)."
            )
        return cls(tuple(size for size in array.chunks[0] if size) if array.ndim else ())

    @property
    def xp(self) -> Any:
        return _PlannedNamespace() if _PLANS_QUERIES else da

    def adopt(self, values: Any, name: str) -> Array:
        values = self._from_frame(values, name) if is_dask_frame(values) else values
        array = values if isinstance(values, da.Array) else self._sent(as_numbers(values, name))
        check_real(array.dtype, name)
        if isinstance(array._meta, np.ma.MaskedArray):
            array = array.map_blocks(
                as_numbers, name, dtype=float, meta=np.empty((0,) * array.ndim)
            )
        if array.shape[:1] != (sum(self.chunks),) or not self.chunks:
            return array  # the caller's check of the shape words the error
        return array.rechunk((self.chunks, *array.shape[1:]))

    def sweep(
        self,
        kernel: Callable[..., Any],
        combine: Callable[..., Any],
        arrays: tuple[Any, ...],
        *shared: Any,
    ) -> Pending:
        shared = _as_tasks(shared)
        return dask.delayed(combine)(self._on_blocks(kernel, arrays, shared), *shared)

    def mapped(self, kernel: Callable[..., Floats], arrays: tuple[Any, ...], *shared: Any) -> Array:
        parts = self._on_blocks(kernel, arrays, _as_tasks(shared))
        return _from_blocks(parts, self.chunks).persist()

    def wait(self, *pending: Pending) -> tuple[Any, ...]:
        return dask.compute(*pending)

    def rows_at_hand(self, table: Array) -> Array:
        return np.concatenate([_partition_values(head) for head in self.heads])

    def kept(self, vector: Array) -> Array:
        return vector.persist()

    def product(self, matrix: Array, x: Floats) -> Array:
        # Dropping the columns' axis in map_blocks would concatenate, and so copy, each block.
        parts = da.blockwise(_product, "i", matrix, "ij", x=x, dtype=float, meta=np.empty(0))
        return parts.persist()

    def transposed_product(self, matrix: Array, vector: Array, rows: Focus = EVERY_ROW) -> Floats:
        return _sum_over_blocks(HOST.transposed_product, matrix, vector)

    def absolute_product(self, matrix: Array, weights: Array, rows: Focus = EVERY_ROW) -> Floats:
        return _sum_over_blocks(HOST.absolute_product, matrix, weights)

    def take(self, array: Array, rows: Indices) -> Floats:
        parts = [
            dask.delayed(HOST.take)(block, rows[part] - start)
            for block, (start, part) in zip(_blocks(array), self._split(rows), strict=True)
            if part.stop > part.start
        ]
        return np.concatenate([np.empty((0, *array.shape[1:])), *dask.compute(*parts)])

    def select(self, mask: Array) -> Indices:
        parts = dask.compute(*map(dask.delayed(np.flatnonzero), _blocks(mask)))
        starts = self._edges()[:-1]
        return np.concatenate([part + start for part, start in zip(parts, starts, strict=True)])

    def assign(self, vector: Array, rows: Indices, values: Floats) -> Array:
        parts = [
            dask.delayed(HOST.assign)(block, rows[part] - start, values[part])
            for block, (start, part) in zip(_blocks(vector), self._split(rows), strict=True)
        ]
        return _from_blocks(parts, self.chunks)

    def full(self, n_rows: int, value: float) -> Array:
        return da.full(n_rows, value, chunks=(self.chunks,), dtype=np.float64)

    def total(self, vector: Array) -> float:
        return float(vector.sum().compute())

    def floats(self, array: Array) -> Array:
        return array.astype(np.float64)

    def _on_blocks(
        self, kernel: Callable[..., Any], arrays: tuple[Any, ...], shared: tuple[Any, ...]
    ) -> list[Pending]:
        columns = [
            _blocks(each) if isinstance(each, da.Array) else [each] * len(self.chunks)
            for each in arrays
        ]
        return [
            dask.delayed(kernel)(HOST, start, *blocks, *shared)
            for start, *blocks in zip(self._edges()[:-1].tolist(), *columns, strict=True)
        ]

    def _from_frame(self, frame: Any, name: str) -> Array:
        """Return a Dask DataFrame or Series as an array whose blocks are its partitions."""
        kinds = dict(frame.dtypes) if frame.ndim == 2 else {frame.name: frame.dtype}
        for column in (column for column, kind in kinds.items() if kind.kind not in "fiub"):
            raise ValueError(
                f"{name} has the column {column!r} of dtype {kinds[column]}. Drop or encode text "
                "and date columns."
            )
        check_no_saved_index(frame._meta, name)
        token, lengths = self.partitions
        if token != dask.base.tokenize(frame):
            lengths = self.of(frame).partitions[1]
        widths = (len(frame.columns),) if frame.ndim == 2 else ()
        parts = [dask.delayed(_partition_values)(part) for part in frame.to_delayed()]
        array = _from_blocks(parts, lengths, *widths)
        return array.persist() if awaits_shuffle(frame) else array  # each pass must see one order

    def _sent(self, array: Any) -> Array:
        """Send a NumPy array to the workers once, in the rows' chunks if it has as many rows."""
        fits = array.shape[:1] == (sum(self.chunks),) and self.chunks
        chunks = (self.chunks, *array.shape[1:]) if fits else -1
        return da.from_array(array, chunks=chunks, name=False).persist()

    def _edges(self) -> Indices:
        return np.cumsum((0, *self.chunks))

    def _split(self, rows: Indices) -> Iterator[tuple[int, slice]]:
        """Yield each block's first row, and the part of the sorted `rows` that lies in it."""
        edges = self._edges()
        cuts = np.searchsorted(rows, edges)
        return zip(edges[:-1].tolist(), map(slice, cuts[:-1], cuts[1:]), strict=True)


def _as_tasks(shared: tuple[Any, ...]) -> tuple[Any, ...]:
    """Make each value one task, so that it is not copied into the task of every block."""
    return tuple(dask.delayed(each, traverse=False) for each in shared)


def _product(blocks: list[Array], x: Floats) -> Floats:
    return HOST.product(blocks[0], x)


def _sum_over_blocks(function: Callable[..., Floats], matrix: Array, vector: Array) -> Floats:
    pairs = zip(_blocks(matrix), _blocks(vector), strict=True)
    parts = [dask.delayed(function)(*pair) for pair in pairs]
    return sum_in_pairs(dask.compute(*parts))


def _length_and_head(partition: Any, count: int) -> tuple[int, Any]:
    return len(partition), partition.iloc[:count].copy()


def _partition_values(partition: Any) -> Floats:
    return partition.to_numpy(dtype=np.float64, na_value=np.nan)


def _from_blocks(parts: list[Pending], lengths: tuple[int, ...], *widths: int) -> Array:
    """Return the float64 array whose blocks of rows are these delayed values."""
    if not _PLANS_QUERIES:
        sized = zip(parts, lengths, strict=True)
        return da.concatenate([da.from_delayed(part, (n, *widths), float) for part, n in sized])
    # Any Dask collection can be rebuilt on another graph that has its keys.
    like = da.empty((sum(lengths), *widths), chunks=(lengths, *widths))
    graph = dict(dask.delayed(list)(parts).__dask_graph__())
    graph |= zip(flatten(like.__dask_keys__()), (part.key for part in parts), strict=True)
    rebuild, arguments = like.__dask_postpersist__()
    return rebuild(graph, *arguments)


def _blocks(array: Array) -> list[Any]:
    if _PLANS_QUERIES:
        graph = array.__dask_graph__()
        return [Delayed(key, graph) for key in flatten(array.__dask_keys__())]
    # Fusing tasks would rename them, and blocks that are already in memory must keep their keys.
    return list(array.to_delayed(optimize_graph=False).ravel())
