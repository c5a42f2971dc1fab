"""Find the backend of an array, and check and weigh its rows."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import (
    Labels,
    as_numbers,
    axis_labels,
    check_weight_range,
    not_finite,
)
from cvar_opt._data.inputs.devices import is_device_array
from cvar_opt._data.inputs.lazy import is_dask_frame
from cvar_opt._data.inputs.not_losses import check_losses
from cvar_opt._data.rows.backend import Array, Backend, summed
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.types import Floats, Indices

_MOST_REMEMBERED = 2**16  # rows in one draw, which bounds that memory at 16 MB


def backend_of(data: Any) -> Backend:
    """Return the backend for the caller's data. Lists and DataFrames go to NumPy."""
    if isinstance(data, np.ndarray | np.generic):
        return HOST
    if type(data).__module__.startswith("scipy.sparse"):
        from cvar_opt._data.rows.sparse import SPARSE

        return SPARSE
    if type(data).__module__.startswith("dask.array") or is_dask_frame(data):
        from cvar_opt._data.rows.dask import DaskBackend

        return DaskBackend.of(data)
    if is_device_array(data):
        from cvar_opt._data.rows.device import DeviceBackend

        return DeviceBackend(data)
    return HOST


def check_rows(
    backend: Backend, array: Array, name: str, x: Floats | None = None, labels: Labels = ()
) -> Array:
    """Return ``array @ x``, and refuse NaN and infinity, which would spoil a row of it."""
    if array.ndim == 2 and x is None:
        x = np.ones(array.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        sums = array if x is None else backend.product(array, x)
        if math.isfinite(backend.total(sums)):
            return sums
    rows = backend.select(~backend.xp.isfinite(sums))[:1]
    values = as_numbers(backend.take(array, rows), name).ravel()
    if np.isfinite(values).all():
        raise ValueError(f"{name} is so large that its sums overflow. Use larger units.")
    column = np.argmin(np.isfinite(values))
    raise not_finite(name, values[column], (rows[0], column)[: array.ndim], labels)


def check_frame(
    backend: Backend, table: Array, columns: tuple[Any, ...] | None, p: Array | float = 1.0
) -> None:
    """Refuse a table that came with its own `columns`, and does not hold losses.

    An array is taken at its word. Rows in memory of zero weight are passed over.
    """
    if columns is None or table.ndim != 2 or hasattr(table, "tocsr"):
        return
    values = backend.rows_at_hand(table)
    if isinstance(p, np.ndarray) and not p.all():
        values = values[p > 0]
    check_losses(values, columns)


def blank_ignored_rows(backend: Backend, array: Array, p: Array | float) -> Array:
    """Return the array, or if it is not finite, a copy with zeros in the rows of zero weight."""
    if isinstance(p, float) or float(backend.xp.min(p)) > 0:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        sums = array if array.ndim == 1 else backend.product(array, np.ones(array.shape[1]))
        finite = math.isfinite(backend.total(backend.floats(sums)))
    return array if finite else backend.blanked(array, p > 0)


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


def stacked(blocks: Sequence[Any]) -> Any:
    """Return blocks of rows on the host, dense or sparse, as one array."""
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, format="csr")


def spaced_rows(n_rows: int, count: int) -> Indices:
    """Return one seeded random row from each of `count` equal stretches of the rows.

    Rows often arrive sorted or in regimes, and this draws from all of them evenly.
    """
    if count >= n_rows:
        return np.arange(n_rows)
    return (_drawn if count > _MOST_REMEMBERED else _remembered)(n_rows, count)


def _drawn(n_rows: int, count: int) -> Indices:
    edges = (np.arange(count + 1) * (n_rows / count)).astype(np.intp)
    jitter = np.random.default_rng(n_rows).random(count)
    rows = edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)
    rows.flags.writeable = False
    return rows


_remembered = lru_cache(maxsize=32)(_drawn)  # rounds and frontiers ask for the same rows again
