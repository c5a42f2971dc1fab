"""Seeded samples of weighted rows.

Unequal weights usually come from importance sampling, which fills the tail with many light rows.
A draw by probability would pass them over. So half of the draws go by probability, and half by its
square root, which lies midway to an even draw. Each row then carries its probability over its
chance of being drawn.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend, summed
from cvar_opt._data.types import Floats, Indices

_MOST_REMEMBERED = 2**16  # rows in one draw, which bounds that memory at 16 MB


def draw(backend: Backend, n_rows: int, p: Array | float, count: int) -> tuple[Indices, Floats]:
    """Return about `count` sorted rows, and probabilities under which they stand for all."""
    if isinstance(p, float):
        rows = spaced_rows(n_rows, count)
        return rows, np.full(len(rows), 1 / len(rows))
    roots = backend.sweep(_sum_of_roots, summed, (p,))
    ((rows, weights),) = backend.wait(backend.sweep(_draw, _joined, (p,), roots, count, n_rows))
    return rows, weights / weights.sum()


def _sum_of_roots(local: Backend, _: int, p: Array) -> float:
    return local.total(local.xp.sqrt(p))


def _draw(
    local: Backend, start: int, p: Array, roots: float, count: int, n_rows: int
) -> tuple[Indices, Floats]:
    p = p if local.on_host else local.take(p, np.arange(p.shape[0]))
    chances = count / 2 * (p + np.sqrt(p) / roots) if count < n_rows else np.sign(p)
    certain = chances >= 1
    # One draw from each unit of the other rows' running total, which follows any order in them.
    total = np.cumsum(np.where(certain, 0.0, chances))
    n_places = int(total[-1]) + 1
    places = np.arange(n_places) + np.random.default_rng([n_rows, start]).random(n_places)
    drawn = np.searchsorted(total, places[places < total[-1]], side="right")
    rows, repeats = np.unique(np.append(drawn, certain.nonzero()[0]), return_counts=True)
    return rows + start, repeats * p[rows] / np.minimum(chances[rows], 1)


def _joined(parts: list[tuple[Indices, Floats]], *_: Any) -> tuple[Indices, Floats]:
    rows, weights = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(weights)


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
