"""Exact quantiles of long vectors, without sorting them or bringing them to the host.

A sample brackets the quantile, and one sweep gives the weight above the bracket and the values
inside it. The answer does not depend on the sample: a bracket that misses is widened.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cvar_opt._data.rows.backend import EVERY_ROW, Array, Backend, Focus, Pending, within
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.rows.weights import take_weights
from cvar_opt._data.types import Floats, Indices

_SORTABLE = 20_000  # rows: measured, up to here a bracket saves nothing on the host
_PARTITIONABLE = 100_000  # the same for equal weights, which need no sort
_LEAST_SAMPLE = 1000
#: Standard errors on each side of a bracket. The first misses about once in 10,000 times, and the
#: last holds every value.
MARGINS = (4.0, 16.0, 64.0, math.inf)


class _Split(NamedTuple):
    """The weight above a bracket and on its two ends, and the values inside with their weights."""

    above: float
    at_high: float
    at_low: float
    values: Floats
    weights: Floats


def quantile(
    backend: Backend, values: Array, p: Array | float, level: float, known: float | None = None
) -> float:
    """Return the least value, of positive probability, with at most ``1 - level`` above it.

    `known` is what `try_quantile` gave for these values, if it has been asked already.
    """
    if backend.on_host and isinstance(p, float) and len(values) <= _PARTITIONABLE:
        return _by_rank(values, p, _tail_mass(level))
    found = math.nan if known is None else known
    for margin in MARGINS:
        if not math.isnan(found):
            break
        (found,) = backend.wait(try_quantile(backend, values, p, level, margin))
    return found


def try_quantile(
    backend: Backend, values: Array, p: Array | float, level: float, margin: float = MARGINS[0]
) -> Pending:
    """Return the quantile, or NaN if the bracket missed. Rows far below it may be left out."""
    n_rows, mass = values.shape[0], _tail_mass(level)
    if backend.on_host and isinstance(p, float) and n_rows <= _PARTITIONABLE:
        return _by_rank(values, p, mass)
    if backend.on_host and n_rows <= _SORTABLE:
        return _descend(values, np.asarray(p), mass)
    bracket = _sampled_bracket(backend, values, p, mass, margin)
    return backend.sweep(_split, _resolve, (values, p), bracket, mass)


def upper_rows(values: Floats, p: Floats | float, level: float) -> Focus:
    """Return rows of a vector on the host that include all at or above its quantile."""
    if len(values) <= _SORTABLE or level < 0.5:
        return EVERY_ROW
    low, _ = _sampled_bracket(HOST, values, p, _tail_mass(level), MARGINS[0])
    rows = np.flatnonzero(values >= low)
    weight = p * len(rows) if isinstance(p, float) else p[rows].sum()
    return rows if weight > _tail_mass(level) * (1 + 1e-9) else EVERY_ROW  # clear of any rounding


def _tail_mass(level: float) -> float:
    """Return the most probability that may lie above the quantile."""
    # The slack makes 0.9 of ten rows nine rows, although 1 - 0.9 is just under 0.1.
    # It stays a negligible share of the tail, however thin that is.
    return (1 - level) * (1 + 1e-13) + min(2e-16, 1e-9 * (1 - level))


def _by_rank(values: Floats, p: float, mass: float) -> float:
    rank, ranked = max(len(values) - 1 - int(mass * round(1 / p)), 0), values.copy()
    ranked.partition(rank)
    return float(ranked[rank])


def _sampled_bracket(
    backend: Backend, values: Array, p: Array | float, mass: float, margin: float
) -> Pending:
    n_rows = values.shape[0]
    rows = spaced_rows(n_rows, max(_LEAST_SAMPLE, int(n_rows ** (2 / 3))))
    return backend.sweep(_sample, _bracket, (values, p), rows, mass * len(rows) / n_rows, margin)


def _sample(
    local: Backend, start: int, values: Array, p: Array | float, rows: Indices, *_: Any
) -> Floats:
    own = within(rows, start, values.shape[0])
    return np.array([local.take(values, own), take_weights(local, p, own)])


def _bracket(parts: list[Floats], _: Indices, mass: float, margin: float) -> tuple[float, float]:
    """Return two values between which the sample's weight from the top all but surely is `mass`."""
    if margin == math.inf:
        return -math.inf, math.inf
    values, weights = np.concatenate(parts, axis=1)
    order = np.argsort(values)[::-1]
    values, weights = values[order], weights[order]
    passed, errors = np.cumsum(weights), margin * (np.sqrt(np.cumsum(weights**2)) + weights)
    below, above = values[passed - errors > mass], values[passed + errors < mass]
    return (
        float(below[0]) if len(below) else -math.inf,
        float(above[-1]) if len(above) else math.inf,
    )


def _split(
    local: Backend, _: int, values: Array, p: Array | float, bracket: tuple[float, float], __: float
) -> _Split:
    low, high = bracket
    rows = local.select((values > low) & (values < high))
    return _Split(
        local.mass(p, values > high),
        local.mass(p, values == high),
        local.mass(p, values == low) if low < high else 0.0,
        local.take(values, rows),
        take_weights(local, p, rows),
    )


def _resolve(parts: list[_Split], bracket: tuple[float, float], mass: float) -> float:
    above, at_high, at_low = (math.fsum(part[field] for part in parts) for field in range(3))
    values = np.concatenate([bracket[::-1], *(part.values for part in parts)])
    weights = np.concatenate([[at_high, at_low], *(part.weights for part in parts)])
    is_bracketed = above + weights.sum() > mass or bracket[0] == -math.inf
    if above > mass or not (is_bracketed and weights.any()):
        return math.nan
    return _descend(values, weights, mass - above)


def _descend(values: Floats, weights: Floats, mass: float) -> float:
    """Walk down from the largest value until the weight passed exceeds `mass`."""
    counted = weights > 0
    values, weights = values[counted], weights[counted]
    order = np.argsort(values)[::-1]
    place = int(np.searchsorted(_running_sum(weights[order]), mass, side="right"))
    return float(values[order[min(place, len(order) - 1)]])


def _running_sum(weights: Floats) -> Floats:
    """Return `cumsum` without its drift, which carries a long run of equal weights across `mass`.

    The weights' leading parts lie on a grid on which all their sums are exact.
    """
    grid = 2.0 ** math.frexp(weights.sum())[1]
    leading = (weights + grid) - grid
    return np.cumsum(leading) + np.cumsum(weights - leading)
