"""Exact quantiles of long vectors, without sorting them or bringing them to the host."""

import math

import numpy as np

from cvar_opt._checks import Floats
from cvar_opt._rows import Array, Backend, spaced_rows, take_weights

_SORTABLE = 20_000
_PARTITIONABLE = 2_000_000


def quantile(backend: Backend, values: Array, probabilities: Array | float, level: float) -> float:
    """Return the least value, of positive probability, with at most ``1 - level`` above it."""
    n_rows = values.shape[0]
    # The slack makes 0.9 of ten rows nine rows, although 1 - 0.9 is just under 0.1.
    room = (1 - level) * (1 + 1e-13) + 2e-16 if level < 1 else 0.0
    if backend.on_host and isinstance(probabilities, float) and n_rows <= _PARTITIONABLE:
        rank = max(n_rows - 1 - int(room * n_rows), 0)
        return float(np.partition(values, rank)[rank])

    rows = spaced_rows(n_rows, max(_SORTABLE if backend.on_host else 1000, int(n_rows ** (2 / 3))))
    sample, weights = backend.take(values, rows), take_weights(backend, probabilities, rows)
    if len(rows) == n_rows:
        return _descend(sample, weights, room)
    # A sample brackets the answer; only the values inside the bracket are sorted.
    margin = 4 * math.sqrt(level * (1 - level) / len(rows)) + 4 / len(rows)
    while True:
        low = _pivot(sample, weights, room + margin, otherwise=-math.inf)
        high = _pivot(sample, weights, room - margin, otherwise=math.inf)
        if backend.mass(probabilities, values > high) <= room:
            above = backend.mass(probabilities, values >= high)
            if above > room:
                return high
            if low == -math.inf or backend.mass(probabilities, values >= low) > room:
                rows = backend.select((values > low) & (values < high))
                inside = backend.take(values, rows), take_weights(backend, probabilities, rows)
                if low == -math.inf and not inside[1].any():
                    return high
                if low > -math.inf and above + inside[1].sum() <= room:
                    return low
                return _descend(*inside, room - above)
        margin *= 4


def _pivot(sample: Floats, weights: Floats, share: float, otherwise: float) -> float:
    """Return the sample's value with about `share` of its weight above, if there is one."""
    if 0 < share < 1 and weights.any():
        return _descend(sample, weights, share * weights.sum())
    return otherwise


def _descend(values: Floats, weights: Floats, room: float) -> float:
    """Walk down from the largest value until the weight passed exceeds `room`."""
    values, weights = values[weights > 0], weights[weights > 0]
    order = np.argsort(values)[::-1]
    place = int(np.searchsorted(_running_sum(weights[order]), room, side="right"))
    return float(values[order[min(place, len(order) - 1)]])


def _running_sum(weights: Floats) -> Floats:
    """Return `cumsum` without its drift, which carries a long run of equal weights across `room`.

    The weights' leading parts lie on a grid on which all their sums are exact.
    """
    grid = 2.0 ** math.frexp(weights.sum())[1]
    leading = (weights + grid) - grid
    return np.cumsum(leading) + np.cumsum(weights - leading)
