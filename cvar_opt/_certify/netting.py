"""Take off a gradient whatever the equalities fix, such as an offset that all assets share."""

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats
from cvar_opt._model.constraints import RANK_TOLERANCE, Constraints
from cvar_opt._model.losses.parts import CANCELLED


class Netting:
    """What is left of a gradient after the multiples of the equalities that best fit it at x.

    The fit is by least squares on each variable's part, ``gradient * x``. So it is the same in any
    units, and in any order of the variables and the equalities. A fixed variable has no gradient.
    """

    def __init__(self, constraints: Constraints, x: Floats) -> None:
        self._rows, self._moves, self._x = constraints.equalities, constraints.movable, x

    def __call__(self, gradient: Floats) -> Floats:
        """Return that remainder, with zero where it is only rounding."""
        if not len(self._rows):
            return gradient * self._moves
        multiples = self._fit.dot(gradient)
        fitted = multiples.dot(self._rows)
        parts = np.abs(fitted) if len(multiples) == 1 else np.abs(multiples) @ np.abs(self._rows)
        rest = (gradient - fitted) * self._moves
        rest[np.abs(rest) <= CANCELLED * parts] = 0.0
        return rest

    @cached_property
    def _fit(self) -> Floats:
        """The map from a gradient to the multiples."""
        weights = self._x * self._moves  # their signs make no difference
        if len(self._rows) == 1:  # as under a budget alone, which needs no factorisation
            parts = self._rows[0] * weights
            return np.asarray(parts * weights / (np.vdot(parts, parts) or np.inf))[None]
        parts = self._rows * weights
        lengths = np.sqrt(np.vecdot(parts, parts))[:, None]
        lengths[lengths == 0] = np.inf
        parts /= lengths
        if np.isfinite(parts).all():
            held = weights != 0
            parts[:, held] = np.linalg.pinv(parts[:, held], RANK_TOLERANCE).T
        return np.asarray(parts / lengths * weights)
