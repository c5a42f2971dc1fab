"""The tail of some losses at a level."""

import math
from functools import cached_property

import numpy as np

from cvar_opt._risk import rockafellar_uryasev, worst_case
from cvar_opt._rows import Array, Backend, Focus
from cvar_opt._rows.quantile import quantile

_FILLED = 1 - 1e-13  # of the tail: all of it, within the slack that the quantile allows
_NEAR_VAR = 256  # rows: enough to tell a typical slope to within a tenth


class Tail:
    """The VaR and the CVaR. After the quantile, only the `rows` at or above it are looked at.

    `alpha` is the least loss that has weight in the tail. It minimises F, as the VaR does.
    """

    def __init__(self, backend: Backend, losses: Array, p: Array | float, beta: float) -> None:
        self._backend, self._beta, self._n_rows = backend, beta, losses.shape[0]
        self.var = quantile(backend, losses, p, beta)
        self.alpha, self.rows = self.var, backend.focus(losses >= self.var)
        self._losses, self._p = losses[self.rows], p if isinstance(p, float) else p[self.rows]
        above = self._losses > self.var
        if beta < 1 and backend.mass(self._p, above) >= _FILLED * (1 - beta):
            # The rows at the VaR are no part of the tail, and may lie any distance below it.
            counted = above if isinstance(p, float) else above & (self._p > 0)
            self.alpha = float(backend.xp.min(backend.xp.where(counted, self._losses, math.inf)))
        self.cvar = rockafellar_uryasev(backend, self._losses, self._p, beta, self.alpha)

    @cached_property
    def weights(self) -> Array:
        """The worst-case probabilities of those rows."""
        return worst_case(self._backend, self._losses, self._p, self._beta, self.alpha)

    def all_weights(self) -> Array:
        """Return the worst-case probabilities of all rows."""
        if isinstance(self.rows, slice):
            return self.weights
        return self._backend.assign(self._backend.full(self._n_rows, 0.0), self.rows, self.weights)

    def near_var(self) -> tuple[Array, Focus]:
        """Return the part of the tail just above the VaR, as probabilities and their rows."""
        if isinstance(self.rows, slice) or len(self.rows) <= _NEAR_VAR:
            return self.weights, self.rows
        losses = np.where(self.weights > 0, self._losses, np.inf)
        near = losses <= np.partition(losses, _NEAR_VAR)[_NEAR_VAR]
        return self.weights[near] / self.weights[near].sum(), self.rows[near]

    def spread(self) -> float:
        """Return the mean absolute deviation of the losses under those probabilities."""
        return deviation(self._backend, self._losses, self.weights, self.cvar)


def deviation(backend: Backend, losses: Array, weights: Array | float, mean: float) -> float:
    """Return the mean absolute deviation from a mean, of which half lies above it."""
    return 2 * backend.weighted_sum(weights, backend.xp.clip(losses - mean, 0.0, None))
