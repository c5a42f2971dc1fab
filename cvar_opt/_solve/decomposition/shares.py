"""The best shares of each example at fixed prices: many tiny linear programs, side by side.

One example's program is::

    minimise    linear . s + sum_h weights[h] * max(excess[h] . s, 0)
    subject to  sum(s) = 1,   s >= 0

All examples take each step of the simplex method together. The variables are s and the residuals
``excess . s``; at a vertex, one fewer of them than there are actions are held at 0. A step frees
one, and passes as many kinks as lower the objective (Barrodale and Roberts' long step). One large
program for a general solver would be slower, and would let an example's ties depend on the others.
"""

from dataclasses import dataclass, fields

import numpy as np

from cvar_opt._data.types import Floats, Indices, Mask

_ZERO = 1e-12  # of entries that were scaled to at most 1
_CELLS_AT_ONCE = 2**17  # a block's tableaux then stay in the processor's cache
# Long steps along the steepest edge are quicker, but only Bland's rule cannot cycle.
_STEEPEST_PIVOTS = 50
_PIVOTS_PER_VARIABLE = 50  # a guard against cycles of rounding; a few pivots in all are usual


@dataclass
class _Vertices:
    """A vertex of each program. Rows are the shares, the residuals, `linear` and the tie-break."""

    examples: Indices
    values: Floats  # of each row
    tableau: Floats  # the change of each row for a unit of each held variable
    held: Indices  # the variable of each column; the first action's column is all zero
    above: Mask  # which variables are on their positive side; shares always are
    weights: Floats  # the slope of the objective on that side

    def take(self, rows: Mask) -> "_Vertices":
        return _Vertices(*(getattr(self, field.name)[rows] for field in fields(self)))


def best_shares(
    excess: Floats, weights: Floats, linear: Floats, ties: Floats
) -> tuple[Floats, Floats]:
    """Solve the program above for each example; of equally good shares take the least `ties` . s.

    `excess` is (n, hinges, actions), `weights` (n, hinges), and the others (n, actions). Returns
    the shares, and the multiplier of each hinge, which lies between 0 and its weight.
    """
    n, n_hinges, n_actions = excess.shape
    size = max(1, _CELLS_AT_ONCE // ((n_hinges + n_actions) * n_actions))
    blocks = [slice(start, start + size) for start in range(0, n, size)]
    parts = [_solve(excess[b], weights[b], linear[b], ties[b]) for b in blocks]
    shares, multipliers = zip(*parts, strict=True)
    return np.concatenate(shares), np.concatenate(multipliers)


def _solve(excess: Floats, weights: Floats, linear: Floats, ties: Floats) -> tuple[Floats, Floats]:
    n, n_hinges, k = excess.shape
    linear, ties = (each - each.min(axis=1, keepdims=True) for each in (linear, ties))
    spread = np.abs(excess).max(axis=(1, 2))[:, None]
    spread[spread == 0] = 1.0
    unit = weights.sum(axis=1, keepdims=True) + linear.max(axis=1, keepdims=True) / spread
    at = _start(excess / spread[:, None], weights / unit, linear / (unit * spread), ties / spread)

    shares, multipliers = np.empty((n, k)), np.empty((n, k + n_hinges))
    for count in range(_PIVOTS_PER_VARIABLE * (k + n_hinges)):
        slopes, multipliers[at.examples] = _price_edges(at)
        shares[at.examples] = at.values[:, :k]
        gains = _gains(at, slopes)
        unfinished = gains.max(axis=1) > _ZERO
        if not unfinished.any():
            break
        at, slopes, gains = at.take(unfinished), slopes[unfinished], gains[unfinished]
        if count < _STEEPEST_PIVOTS:
            edge = gains.argmax(axis=1)
            _step(at, edge, slopes[np.arange(len(edge)), edge])
        else:
            edge = np.where(gains > _ZERO, np.tile(at.held, 2), k + n_hinges).argmin(axis=1)
            _step(at, edge, np.zeros(len(edge)))
    shares[shares <= _ZERO] = 0.0
    return shares / shares.sum(axis=1, keepdims=True), multipliers[:, k:] * unit


def _start(excess: Floats, weights: Floats, linear: Floats, ties: Floats) -> _Vertices:
    """Return the vertex of each example's best single action."""
    n, _, k = excess.shape
    rows = np.hstack(
        [np.broadcast_to(np.eye(k), (n, k, k)), excess, linear[:, None], ties[:, None]]
    )
    alone = linear + np.einsum("ih,ihk->ik", weights, np.maximum(excess, 0))
    values = rows[np.arange(n), :, alone.argmin(axis=1)]
    above = values[:, :-2] > 0
    above[:, :k] = True
    held, slopes = np.tile(np.arange(k), (n, 1)), np.hstack([np.zeros((n, k)), weights])
    return _Vertices(np.arange(n), values, rows - values[:, :, None], held, above, slopes)


def _price_edges(at: _Vertices) -> tuple[Floats, Floats]:
    """Return the slopes as each held variable rises and then as it falls, and the multipliers."""
    multipliers = at.weights * at.above
    reduced = at.tableau[:, -2] + (multipliers[:, None, :] @ at.tableau[:, :-2])[:, 0]
    rising = reduced + np.take_along_axis(at.weights, at.held, axis=1)
    falling = np.where(at.held < at.held.shape[1], np.inf, -reduced)
    np.put_along_axis(multipliers, at.held, -reduced, axis=1)
    return np.hstack([rising, falling]), multipliers


def _gains(at: _Vertices, slopes: Floats) -> Floats:
    """Return what each edge gains: in the objective, or at a minimum in the tie-break."""
    tie_gains = np.hstack([-at.tableau[:, -1], at.tableau[:, -1]])
    is_minimum = slopes.min(axis=1, keepdims=True) >= -_ZERO
    return np.where(is_minimum, np.where(slopes <= _ZERO, tie_gains, 0.0), -slopes)


def _step(at: _Vertices, edge: Indices, slope: Floats) -> None:
    """Move along each edge to the first kink after which the slope is no longer negative."""
    each, k = np.arange(len(edge)), at.held.shape[1]
    column, rises = edge % k, edge < k
    direction = at.tableau[each, :, column] * np.where(rises, 1.0, -1.0)[:, None]
    at.above[each, at.held[each, column]] = rises

    speed = direction[:, :-2] * np.where(at.above, -1.0, 1.0)  # towards the variable's kink
    nears = speed > _ZERO
    distance = np.full_like(speed, np.inf)
    np.divide(np.abs(at.values[:, :-2]), speed, out=distance, where=nears)
    jumps = at.weights * speed
    jumps[:, :k] = np.inf
    order = distance.argsort(axis=1, kind="stable")
    slopes = slope[:, None] + np.take_along_axis(jumps, order, axis=1).cumsum(axis=1)
    stop = (slopes >= -_ZERO).argmax(axis=1)
    passed = np.empty_like(at.above)
    np.put_along_axis(passed, order, np.arange(order.shape[1]) < stop[:, None], axis=1)
    at.above ^= passed

    leaving = order[each, stop]
    length = distance[each, leaving]
    # A share blocks every true edge. One that nothing blocks is rounding, and is dropped.
    blocked = np.isfinite(length)
    at.tableau[~blocked, :, column[~blocked]] = 0.0
    each, column, leaving = each[blocked], column[blocked], leaving[blocked]
    at.values[each] += length[each, None] * direction[each]
    at.values[each, leaving], at.above[each, leaving] = 0.0, leaving < k
    at.held[each, column] = leaving
    entering = at.tableau[each, :, column] / at.tableau[each, leaving, column][:, None]
    at.tableau[each] -= entering[:, :, None] * at.tableau[each, leaving][:, None, :]
    at.tableau[each, :, column] = entering
