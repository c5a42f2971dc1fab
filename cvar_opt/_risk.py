"""Exact risk measures of a finite distribution of losses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvar_opt._checks import Floats, check_fraction, check_shape
from cvar_opt._labels import check_same_order, row_index
from cvar_opt._rows import Array, Backend, backend_of, blank_ignored_rows, check_rows, probabilities
from cvar_opt._rows.quantile import quantile


def cvar(losses: Any, beta: float = 0.95, *, sample_weight: Any = None) -> Any:
    """Return the conditional value at risk: the mean of the worst ``1 - beta`` of the losses.

    ``CVaR = VaR + E[max(loss - VaR, 0)] / (1 - beta)``, so the scenario that straddles the
    quantile counts with the fraction of it that lies in the tail.

    Parameters
    ----------
    losses : array-like of shape (n,) or (n, m)
        Larger is worse. Negate returns.
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 gives the mean and 1 the maximum.
    sample_weight : array-like of shape (n,), optional
        Relative probabilities, by position. Rows of zero weight are ignored.

    Returns
    -------
    float, or ndarray of shape (m,) with one value for each column

    Examples
    --------
    >>> cvar([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], 0.75)
    9.2
    """
    return _by_column(_cvar, losses, beta, sample_weight)


def value_at_risk(losses: Any, beta: float = 0.95, *, sample_weight: Any = None) -> Any:
    """Return the value at risk: the least loss `v` with ``P(loss <= v) >= beta``.

    Parameters
    ----------
    losses : array-like of shape (n,) or (n, m)
        Larger is worse. Negate returns.
    beta : float, default 0.95
        The level: 0 gives the minimum and 1 the maximum.
    sample_weight : array-like of shape (n,), optional
        Relative probabilities, by position. Rows of zero weight are ignored.

    Returns
    -------
    float, or ndarray of shape (m,) with one value for each column

    Examples
    --------
    >>> value_at_risk([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], 0.75)
    8.0
    """
    return _by_column(quantile, losses, beta, sample_weight)


def mean_cvar(losses: Any, beta: float, mean_weight: float, sample_weight: Any = None) -> float:
    """Return ``mean_weight * mean + (1 - mean_weight) * CVaR``."""
    mean_weight = check_fraction(mean_weight, "mean_weight")
    mean, tail = (cvar(losses, level, sample_weight=sample_weight) for level in (0, beta))
    return mean_weight * mean + (1 - mean_weight) * tail


def tail_weights(losses: Floats, beta: float, sample_weight: Any = None) -> Floats:
    """Return the distribution under which the mean of the losses is their CVaR."""
    backend = backend_of(losses)
    p = probabilities(backend, sample_weight, len(losses))
    return worst_case(backend, losses, p, beta, quantile(backend, losses, p, beta))


def tail_limits(backend: Backend, p: Array | float, beta: float) -> Array | float:
    """Return the most tail weight that each row can take, ``p / (1 - beta)``.

    Tail weights sum to 1, so any limit above 1 means the same. Holding it at 2 covers beta = 1.
    """
    if isinstance(p, float):
        return min(p / (1 - beta), 2.0) if beta < 1 else 2.0
    return backend.xp.clip(p / (1 - beta), 0.0, 2.0) if beta < 1 else 2 * backend.floats(p > 0)


def rockafellar_uryasev(
    backend: Backend, losses: Array, p: Array | float, beta: float, alpha: float
) -> float:
    """Return ``F = alpha + E[max(losses - alpha, 0)] / (1 - beta)``, least at alpha = VaR."""
    excess = backend.weighted_sum(p, backend.xp.clip(losses - alpha, 0.0, None))
    if beta == 1:
        return alpha if excess == 0 else np.inf
    return alpha + excess / (1 - beta)


def worst_case(backend: Backend, losses: Array, p: Array | float, beta: float, var: float) -> Array:
    """Fill each row above the VaR to its limit; the rows that tie at it share what is left."""
    limits = tail_limits(backend, p, beta)
    above, tied = losses > var, losses == var
    left, room = max(1 - backend.mass(limits, above), 0.0), backend.mass(limits, tied)
    return limits * (backend.floats(above) + min(left, room) / room * backend.floats(tied))


def _cvar(backend: Backend, losses: Array, p: Array | float, beta: float) -> float:
    if beta == 0:
        return backend.weighted_sum(p, losses)
    return rockafellar_uryasev(backend, losses, p, beta, quantile(backend, losses, p, beta))


def _by_column(measure: Callable[..., float], losses: Any, beta: float, sample_weight: Any) -> Any:
    beta = check_fraction(beta, "beta")
    check_same_order(row_index(losses), sample_weight, "sample_weight")
    backend = backend_of(losses)
    table = backend.adopt(losses, "losses")
    check_shape(tuple(table.shape), "losses", (1, 2))
    p = probabilities(backend, sample_weight, table.shape[0])
    table = blank_ignored_rows(backend, table, p)
    check_rows(backend, backend.floats(table) if table.ndim == 1 else table, "losses")
    if table.ndim == 1:
        return measure(backend, backend.vector(table, "losses"), p, beta)
    columns = backend.columns(table)
    return np.array([measure(backend, column, p, beta) for column in columns])
