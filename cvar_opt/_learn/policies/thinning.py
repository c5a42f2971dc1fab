"""Bound the number of scenarios that a policy holds at once."""

import numpy as np

from cvar_opt._data.types import Floats, Indices

_CELLS_AT_ONCE = 2**22  # 32 MB of scenarios; alpha and the prices are fitted on about this many
_LEAST_ROWS = 2000  # of each group, which sets a rate to within about a point


def rows_at_once(cells: int) -> int:
    """Return how many rows to take together, if each has so many costs."""
    return max(1, _CELLS_AT_ONCE // cells)


def thin(groups: Indices, weights: Floats, size: int) -> tuple[Indices, Floats]:
    """Return about `size` rows and their weights: a systematic sample of each group, by weight."""
    thinned = weights.copy()
    for group in range(groups.max() + 1):
        own = groups == group
        count = max(_LEAST_ROWS, size * own.sum() // len(groups))
        if count < own.sum():
            step = weights[own].sum() / count
            thinned[own] = step * np.diff(np.round(np.cumsum(weights[own]) / step), prepend=0)
    rows = np.flatnonzero(thinned)
    return rows, thinned[rows]
