"""The lower bound that feasible multipliers prove.

Multipliers give each term a minorant. Adding every limit at its price lowers their sum further on
the feasible set. What is left is ``constant + gradient @ x + curvature @ (x - center)**2``, and its
minimum over the bounds, found one variable at a time, cannot exceed the optimum.
"""

import math
from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.point import Point
from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.model import Model

_EPS = np.finfo(np.float64).eps
_TINY, _EITHER_WAY = np.finfo(np.float64).tiny, np.array([[-1.0], [1.0]])
#: The error of a priced sum, as a share of its parts' sizes: a rounding each to multiply and add.
ROUNDING = 2 * _EPS
#: Prices that only cancel the objective's gradient, even three times over, add no more error than
#: the objective has itself. The scale's `RESOLUTION` allows for that, so it is not charged.
ORDINARY_PRICES = 3.0
#: A gradient this small beside the sizes of its parts is zero for data within 4 roundings of the
#: caller's. No computation in float64 can tell such data apart.
ZERO_GRADIENT = 4 * _EPS
#: A price counts among those parts up to this many times one that would cancel the objective's own
#: gradient, so that prices which dwarf the data and cancel cannot widen that test. A cap a hair
#: above its least value has a price of about this.
HIGHEST_PRICE = 1e5
#: A bound this many times a variable's size away turns rounding into a hundredth of 1e-7.
LOOSE_BOUND = 1e6
#: Of the scale: that hundredth. A bound that loses less to its variables needs no assumption.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Bound:
    """The least of a Lagrangian. For each variable: its part, and how far from x that is taken.

    `assumed` marks those for which a gradient that is zero only up to rounding was taken as zero.
    """

    value: float
    proved: float  # the same with no such assumption
    parts: Floats
    distances: Floats
    assumed: Mask

    def rests_on_residuals(self, model: Model) -> bool:
        """Tell whether any but an intercept's was assumed."""
        return bool(self.assumed.any() and model.penalized[self.assumed].any())


class Lagrangian:
    """That function, from repaired multipliers. It takes a pass for each value that has a price."""

    def __init__(self, model: Model, dual: Dual, known: dict[int, Minorant] | None = None) -> None:
        self.model, self.dual, self.prices = model, dual, dual.prices(model)
        self.minorants = dict(known or {})
        constraints, n = model.constraints, model.n_variables
        self.constant = model.constant - dual.linear @ constraints.rhs - dual.caps @ model.caps
        self.gradient = dual.linear @ constraints.matrix
        self.curvature, self.center = np.zeros((2, n))
        for value, price in enumerate(self.prices.tolist()):
            if price and value not in self.minorants:
                term, place = model.owners[value]
                self.minorants[value] = model.terms[term].minorant(dual.terms[term], place)
            if price:
                self._add(price, self.minorants[value])

    def slopes(self, x: Floats) -> Floats:
        """Return its gradient at x. At the optimum, that is the price of each bound."""
        return self.gradient + 2 * self.curvature * (x - self.center)

    def parts(self, x: Floats, gradient: Floats) -> Floats:
        """Return each variable's part of its value at x, under this gradient."""
        return gradient * x + self.curvature * (x - self.center) ** 2

    def minimum(self, point: Point, any_prices: bool = False) -> Bound:
        """Return the lower bound. The point only says which bounds are loose.

        A variable with no curvature and no bound, or a loose one, needs a gradient of exactly zero,
        which floating point cannot show. One within rounding of zero is taken as zero, and charged
        for the variable's size at the point. `any_prices` lifts `HIGHEST_PRICE`, for a caller that
        has no objective to compare them with and leaves a margin of its own.
        """
        x, by_prices = point.x, self._sizes_of_priced
        own = self._objective_slopes(x)
        error = ROUNDING * np.maximum(by_prices.gradient - ORDINARY_PRICES * own, 0)
        # The least gradient that is not zero shows which variables could run away.
        gradients = self.gradient + _EITHER_WAY * (error + _TINY)
        lower, upper = self.model.constraints.implied_box
        best = np.minimum(np.maximum(self.center - gradients / (2 * self.curvature), lower), upper)
        parts = np.minimum(*np.where(np.isinf(best), -np.inf, self.parts(best, gradients)))
        distances, scale = np.maximum(*np.abs(best - x)), point.scale.of(0)

        constant = self.constant - ROUNDING * by_prices.constant
        proved = _or_no_bound(constant + parts.sum())
        assumed = self.parts(x, self.gradient) - parts > NEGLIGIBLE * scale / len(x)
        if assumed.any():
            sizes = np.maximum(np.abs(x), self.model.constraints.forced_sizes)
            assumed &= distances > LOOSE_BOUND * np.fmin(sizes, scale / point.scale.slopes(0))
        if assumed.any():
            zero = self._zero_gradient(assumed, own, any_prices)
            assumed &= np.maximum(np.abs(self.gradient), error) <= zero
            parts[assumed] = -((np.abs(self.gradient) + error) * np.abs(x))[assumed]
            distances[assumed] = 0.0
            assumed &= zero > 0  # or else nothing at all was summed, and the zero is exact
        return Bound(_or_no_bound(constant + parts.sum()), proved, parts, distances, assumed)

    def _add(self, price: float, minorant: Minorant) -> None:
        self.constant += price * minorant.constant
        self.gradient += price * minorant.gradient
        if minorant.curvature is None:
            return
        # Two parabolas make one about their weighted centre. No square of a centre is ever formed,
        # as that would cancel. The linear part takes up the new centre's rounding.
        squares = (self.curvature, self.center), (price * minorant.curvature, minorant.center)
        self.curvature = self.curvature + squares[1][0]
        share = squares[1][0] / np.where(self.curvature > 0, self.curvature, 1)
        self.center = self.center + share * (minorant.center - self.center)
        slopes = [2 * curvature * (self.center - center) for curvature, center in squares]
        for slope, (_, center) in zip(slopes, squares, strict=True):
            self.constant += slope @ (self.center - center) / 2
        self.gradient += slopes[0] + slopes[1]
        self.constant -= (slopes[0] + slopes[1]) @ self.center

    def _objective_slopes(self, x: Floats) -> Floats:
        weights = self.model.mix[0].tolist()
        sizes = (by * np.abs(self.minorants[at].slopes(x)) for at, by in enumerate(weights) if by)
        return sum(sizes, np.zeros(len(x)))

    @cached_property
    def _sizes_of_priced(self) -> Minorant:
        """The sizes of all that the limits add to the constant and to the gradient."""
        model, linear, caps = self.model, np.abs(self.dual.linear), self.dual.caps
        constant = float(linear @ np.abs(model.constraints.rhs))
        gradient = linear @ model.constraints.magnitudes
        if not len(caps):
            return Minorant(constant, gradient)
        sizes = self._sizes(caps @ model.mix[1:], np.ones(model.n_variables, dtype=bool))
        constant += sizes.constant + float(caps @ np.abs(model.caps))
        return Minorant(constant, gradient + sizes.gradient)

    def _zero_gradient(self, variables: Mask, slopes: Floats, any_prices: bool) -> Floats:
        """Return how large a gradient can be on these variables, and be zero up to rounding."""
        model, linear, caps = self.model, np.abs(self.dual.linear), self.dual.caps
        own = self._parts_of(model.mix[0], variables)
        priced = linear @ model.constraints.magnitudes + self._parts_of(
            caps @ model.mix[1:], variables
        )
        if any_prices or (priced <= HIGHEST_PRICE * np.maximum(own, slopes))[variables].all():
            return ZERO_GRADIENT * (own + priced)
        every, prices = np.ones(len(slopes), dtype=bool), np.append(linear, caps)
        own = self._parts_of(model.mix[0], every)
        by_caps = [self._parts_of(mix, every) for mix in model.mix[1:][caps > 0]]
        limits = np.vstack([np.abs(model.constraints.rows(linear > 0)), *by_caps])
        highest = HIGHEST_PRICE * _cancelling_prices(limits, np.maximum(own, slopes))
        return ZERO_GRADIENT * (own + np.minimum(prices[prices > 0], highest) @ limits)

    def _parts_of(self, weights: Floats, variables: Mask) -> Floats:
        parts = self._sizes(weights, variables).gradient
        for value in np.flatnonzero(weights):
            term, place = self.model.owners[value]
            if rows := self.model.scenario_terms.get(term):
                parts += weights[value] * rows.leeway(self.dual.terms[term], place, variables)
        return parts

    def _sizes(self, weights: Floats, variables: Mask) -> Minorant:
        constant, gradient = 0.0, np.zeros(len(variables))
        for value in np.flatnonzero(weights):
            term, place = self.model.owners[value]
            sizes = self.model.terms[term].magnitude(self.dual.terms[term], place, variables)
            constant += weights[value] * sizes.constant
            gradient += weights[value] * sizes.gradient
        return Minorant(constant, gradient)


def _or_no_bound(value: float) -> float:
    return float(value) if math.isfinite(value) else -math.inf


def _cancelling_prices(limits: Floats, slopes: Floats) -> Floats:
    """Return the highest price at which each limit would just cancel some variable's slope.

    A variable that the objective leaves out takes its slope from the limits that it is in.
    """
    while True:
        prices = np.max(slopes / limits, axis=1, where=limits > 0, initial=0)
        passed_on = prices @ limits * (slopes == 0)
        if not (passed_on > 0).any():
            return np.asarray(prices)
        slopes = slopes + passed_on
