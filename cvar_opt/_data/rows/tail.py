"""The tail of some losses at a level: its VaR, its CVaR, its spread and its weights."""

import math
from typing import Any, NamedTuple

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.rows.backend import EVERY_ROW, Array, Backend, Focus, Pending, summed
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.quantile import MARGINS, quantile, try_quantile, upper_rows
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Indices, Mask

_FILLED = 1 - 1e-13  # of the tail: all of it, within the slack that the quantile allows
_NEAR_VAR = 256  # rows: enough to tell a typical slope to within a tenth


class Figures(NamedTuple):
    """`alpha` is the least loss that has weight in the tail. It minimises F, as the VaR does."""

    var: float
    alpha: float
    cvar: float
    tied_share: float  # how much of its limit each row at alpha takes
    spread: float  # the mean absolute deviation of the losses under the tail weights


class Tail:
    """On the host, only the `rows` at or above the VaR are looked at once that is known."""

    def __init__(
        self, backend: Backend, losses: Array, p: Array | float, beta: float, known: Any = None
    ) -> None:
        """`known` is what `try_figures` gave for these losses, if it has been asked already."""
        self._backend, self._beta, self._n_rows = backend, beta, losses.shape[0]
        self.rows: Focus = EVERY_ROW
        if backend.on_host:
            var, self.rows = _top(losses, p, beta)
            losses, p = losses[self.rows], _at(p, self.rows)
            known, weights = _weigh(losses, p, beta, var)
            self.weights = RowWeights(backend, self._n_rows, weights, self.rows)
        else:
            for margin in MARGINS:
                if known is None or math.isnan(known.var):
                    (known,) = backend.wait(try_figures(backend, losses, p, beta, margin))
        self._losses, self._p = losses, p
        self.var, self.alpha, self.cvar, self.tied_share, self.spread = known

    @cached_property
    def weights(self) -> RowWeights:
        """The worst case: rows above alpha are at their limits, and those on it share the rest."""
        backend, losses = self._backend, self._losses
        shares = backend.xp.where(
            losses == self.alpha, self.tied_share, backend.floats(losses > self.alpha)
        )
        shares = shares * tail_limits(backend, self._p, self._beta)
        return RowWeights(backend, self._n_rows, shares, self.rows)

    def near_var(self) -> tuple[Array, Focus]:
        """Return the part of the tail just above the VaR, as probabilities and their rows."""
        weights = self.weights.values
        if isinstance(self.rows, slice) or len(weights) <= _NEAR_VAR:
            return weights, self.rows
        places = weights.nonzero()[0]
        if len(places) > _NEAR_VAR:
            losses = self._losses[places]
            places = places[losses <= np.partition(losses, _NEAR_VAR)[_NEAR_VAR]]
        near = weights[places]
        return near / near.sum(), self.rows[places]


def tail_limits(backend: Backend, p: Array | float, beta: float) -> Array | float:
    """Return the most tail weight that each row can take, ``p / (1 - beta)``.

    Tail weights sum to 1, so any limit above 1 means the same. Holding it at 2 covers beta = 1.
    """
    if isinstance(p, float):
        return min(p / (1 - beta), 2.0) if beta < 1 else 2.0
    return backend.xp.clip(p / (1 - beta), 0.0, 2.0) if beta < 1 else 2 * backend.floats(p > 0)


def try_figures(
    backend: Backend, losses: Array, p: Array | float, beta: float, margin: float = MARGINS[0]
) -> Pending:
    """Return the `Figures`, with a VaR of NaN if the bracket missed.

    Each sweep feeds the next, with no wait between them.
    """
    arrays, var = (losses, p), try_quantile(backend, losses, p, beta, margin)
    alpha = backend.sweep(_above_var, _alpha, arrays, beta, var)
    figures = backend.sweep(_at_alpha, _cvar, arrays, beta, var, alpha)
    return backend.sweep(_above_cvar, _with_spread, arrays, beta, figures)


def pending_mean(backend: Backend, losses: Array, p: Array | float) -> Pending:
    """Return ``E[losses]``, to be waited for with other sweeps. It need not be finite."""
    return backend.sweep(_mean, summed, (losses, p))


def excess(backend: Backend, losses: Array, p: Array | float, threshold: float) -> float:
    """Return ``E[max(losses - threshold, 0)]``."""
    return backend.wait(backend.sweep(_excess, summed, (losses, p), threshold))[0]


def _at(p: Any, rows: Focus | Mask) -> Any:
    return p if isinstance(p, float) else p[rows]


def _top(losses: Floats, p: Floats | float, beta: float) -> tuple[float, Indices]:
    """Return the VaR of losses on the host, and the rows at or above it that have weight."""
    rows = upper_rows(losses, p, beta)
    if not isinstance(rows, slice):
        losses, p = losses[rows], _at(p, rows)
    var = quantile(HOST, losses, p, beta)
    places = (losses >= var if isinstance(p, float) else (losses >= var) & (p > 0)).nonzero()[0]
    return var, places if isinstance(rows, slice) else rows[places]


def _weigh(top: Floats, p: Floats | float, beta: float, var: float) -> tuple[Figures, Floats]:
    """Return what the sweeps below do, and the tail weights, from the rows of `_top` alone."""
    limits, alpha, above = tail_limits(HOST, p, beta), var, top > var
    if beta < 1 and HOST.mass(p, above) >= _FILLED * (1 - beta):
        above = top > (alpha := HOST.least(top, above))
    tied, weights = top == alpha, np.zeros(len(top))
    share = min(max(1 - HOST.mass(limits, above), 0.0) / (HOST.mass(limits, tied) or 1), 1.0)
    weights[above], weights[tied] = _at(limits, above), share * _at(limits, tied)
    excess = top - alpha
    beyond = HOST.total(weights * excess)
    spread = float(weights.dot(np.abs(excess - beyond)))
    return Figures(var, alpha, alpha + beyond, share, spread), weights


def _mean(local: Backend, _: int, losses: Array, p: Array | float) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        return local.weighted_sum(p, losses)


def _excess(local: Backend, _: int, losses: Array, p: Array | float, threshold: float) -> float:
    return local.weighted_sum(p, local.positive_part(losses - threshold))


def _above_var(
    local: Backend, _: int, losses: Array, p: Array | float, beta: float, var: float
) -> tuple[float, float]:
    above = losses > var if isinstance(p, float) else (losses > var) & (p > 0)
    return local.mass(p, above), local.least(losses, above)


def _alpha(parts: list[tuple[float, float]], beta: float, var: float) -> float:
    masses, least = zip(*parts, strict=True)
    # If those above fill the tail, the rows at the VaR may lie any distance below it.
    return min(least) if beta < 1 and math.fsum(masses) >= _FILLED * (1 - beta) else var


def _at_alpha(
    local: Backend, _: int, losses: Array, p: Array | float, beta: float, __: float, alpha: float
) -> tuple[float, float, float]:
    limits = tail_limits(local, p, beta)
    above, tied = local.mass(limits, losses > alpha), local.mass(limits, losses == alpha)
    return _excess(local, 0, losses, p, alpha), above, tied


def _cvar(parts: list[tuple[float, ...]], beta: float, var: float, alpha: float) -> Figures:
    beyond, above, tied = map(math.fsum, zip(*parts, strict=True))
    share = min(max(1 - above, 0.0) / tied, 1.0) if tied else 0.0
    return Figures(var, alpha, alpha + beyond / (1 - beta) if beta < 1 else alpha, share, 0.0)


def _above_cvar(
    local: Backend, _: int, losses: Array, p: Array | float, beta: float, figures: Figures
) -> float:
    return _excess(local, 0, losses, tail_limits(local, p, beta), figures.cvar)


def _with_spread(parts: list[float], _: float, figures: Figures) -> Figures:
    return Figures(*figures[:-1], 2 * math.fsum(parts))  # half of a deviation lies above the mean
