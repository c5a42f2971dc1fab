"""The lower bound that feasible multipliers prove.

Multipliers give each term a minorant. Adding every limit at its price lowers their sum further on
the feasible set. What is left is ``constant + gradient @ x + curvature @ x**2``, and its minimum
over the bounds, found one variable at a time, cannot exceed the optimum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvar_opt._certificate.dual import Dual
from cvar_opt._checks import Floats, Mask
from cvar_opt._losses.parts import Minorant
from cvar_opt._problem.model import Model

_EPS = np.finfo(np.float64).eps
#: The error of a priced sum, as a share of its parts' sizes: a rounding each to multiply and add.
ROUNDING = 2 * _EPS
#: Prices that only cancel the objective's gradient, even three times over, add no more error than
#: the objective has itself. The scale's `RESOLUTION` allows for that, so it is not charged.
ORDINARY_PRICES = 3.0
#: A gradient this small beside the sizes of its parts is zero for data within 4 roundings of the
#: caller's. No computation in float64 can tell such data apart.
ZERO_GRADIENT = 4 * _EPS
#: Parts count up to this many times the objective's own, so that prices which dwarf the data and
#: cancel cannot widen that test. A cap a hair above its least value has a price of about this.
HIGHEST_PARTS = 1e5
#: A bound this many times the size of x away turns rounding into a hundredth of the default tol.
LOOSE_BOUND = 1e6


@dataclass(frozen=True, eq=False)
class Bound:
    """The least of a Lagrangian. For each variable: its part, and how far from x that is taken.

    `assumed` marks those for which a gradient that is zero only up to rounding was taken as zero.
    """

    value: float
    parts: Floats
    distances: Floats
    assumed: Mask


class Lagrangian:
    """That function, from repaired multipliers. It takes a pass for each value that has a price."""

    def __init__(self, model: Model, dual: Dual, known: dict[int, Minorant] | None = None) -> None:
        self.model, self.dual, self.prices = model, dual, dual.prices(model)
        self.minorants = dict(known or {})
        constraints, n = model.constraints, model.n_variables
        self.constant = model.constant - dual.linear @ constraints.rhs - dual.caps @ model.caps
        self.gradient, self.curvature = dual.linear @ constraints.matrix, np.zeros(n)
        self._objective_slopes = np.zeros(n)
        for value in np.flatnonzero(self.prices).tolist():
            if value not in self.minorants:
                term, place = model.owners[value]
                self.minorants[value] = model.terms[term].minorant(dual.terms[term], place)
            minorant, price = self.minorants[value], self.prices[value]
            self.constant += price * minorant.constant
            self.gradient += price * minorant.gradient
            self.curvature += price * minorant.curvature
            self._objective_slopes += model.mix[0, value] * np.abs(minorant.gradient)

    def slopes(self, x: Floats) -> Floats:
        """Return its gradient at x. At the optimum, that is the price of each bound."""
        return self.gradient + 2 * self.curvature * x

    def minimum(self, x: Floats, unit: float) -> Bound:
        """Return the lower bound. The point and the unit only say which bounds are loose.

        A variable with no curvature and no bound, or a loose one, needs a gradient of exactly zero,
        which floating point cannot show. One within rounding of zero is taken as zero, and charged
        for the size of x.
        """
        by_prices = self._sizes_of_priced
        error = ROUNDING * np.maximum(
            by_prices.gradient - ORDINARY_PRICES * self._objective_slopes, 0
        )
        # The least gradient that is not zero shows which variables could run away.
        gradients = self.gradient + np.outer([-1, 1], error + np.finfo(np.float64).tiny)
        best = np.clip(-gradients / (2 * self.curvature), *self.model.constraints.implied_box)
        parts = np.where(np.isinf(best), -np.inf, best * (gradients + self.curvature * best)).min(
            axis=0
        )
        distances, size = np.abs(best - x).max(axis=0), np.maximum(np.abs(x), unit)

        assumed = distances > LOOSE_BOUND * size
        if assumed.any():
            residual, zero = np.abs(self.gradient) + error, self._zero_gradient(assumed)
            assumed &= np.maximum(np.abs(self.gradient), error) <= zero
            parts[assumed], distances[assumed] = -(residual * size)[assumed], 0.0
            assumed &= zero > 0  # or else nothing at all was summed, and the zero is exact
        value = self.constant - ROUNDING * by_prices.constant + parts.sum()
        return Bound(float(value) if np.isfinite(value) else -np.inf, parts, distances, assumed)

    @cached_property
    def _sizes_of_priced(self) -> Minorant:
        """The sizes of all that the limits add to the constant and to the gradient."""
        model, linear, caps = self.model, np.abs(self.dual.linear), self.dual.caps
        sizes = self._sizes(caps @ model.mix[1:], np.ones(model.n_variables, dtype=bool))
        return Minorant(
            sizes.constant + linear @ np.abs(model.constraints.rhs) + caps @ np.abs(model.caps),
            sizes.gradient + linear @ np.abs(model.constraints.matrix),
        )

    def _zero_gradient(self, variables: Mask) -> Floats:
        """Return how large a gradient can be on these variables, and be zero up to rounding."""
        own = self._sizes(self.model.mix[0], variables).gradient
        highest = HIGHEST_PARTS * max(own.max(), self._objective_slopes.max())
        # A variable that the objective leaves out is held to the standard of its calmest one.
        lowest = own.min(where=own > 0, initial=highest)
        return ZERO_GRADIENT * np.clip(own + self._sizes_of_priced.gradient, lowest, highest)

    def _sizes(self, weights: Floats, variables: Mask) -> Minorant:
        constant, gradient = 0.0, np.zeros(len(variables))
        for value in np.flatnonzero(weights):
            term, place = self.model.owners[value]
            sizes = self.model.terms[term].magnitude(self.dual.terms[term], place, variables)
            constant += weights[value] * sizes.constant
            gradient += weights[value] * sizes.gradient
        return Minorant(constant, gradient)
