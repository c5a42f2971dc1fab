"""The lower bound that feasible multipliers prove.

Multipliers give each term a minorant. Adding every limit at its price lowers their sum further on
the feasible set. What is left is ``constant + gradient @ x + curvature @ (x - center)**2``, and its
minimum over the bounds, found one variable at a time, cannot exceed the optimum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.point import Point
from cvar_opt._data.rows.host import HOST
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


@dataclass(eq=False)
class Bound:
    """The least of a Lagrangian, with each variable's part of it.

    `assumed` marks those for which a gradient that is zero only up to rounding was taken as zero.
    """

    value: float
    proved: float  # the same with no such assumption
    parts: Floats
    assumed: Mask | None
    #: Returns how far from x each variable's part is taken.
    distances: Callable[[], Floats]

    def rests_on_residuals(self, model: Model) -> bool:
        """Tell whether any but an intercept's was assumed."""
        return self.assumed is not None and bool(model.penalized[self.assumed].any())


class Lagrangian:
    """That function, from repaired multipliers. It takes a pass for each value that has a price."""

    def __init__(self, model: Model, dual: Dual, known: dict[int, Minorant] | None = None) -> None:
        self.model, self.dual, self.prices = model, dual, dual.prices(model)
        self.minorants, constraints = dict(known or {}), model.constraints
        self.constant: float = model.constant - float(dual.linear.dot(constraints.rhs))
        if len(dual.caps):
            self.constant -= float(dual.caps.dot(model.caps))
        self.gradient = constraints.matrix.T.dot(dual.linear)
        self.curvature = self.center = np.zeros(model.n_variables)
        self.is_curved = False
        for value, price in enumerate(self.prices.tolist()):
            if price and value not in self.minorants:
                term, place = model.owners[value]
                self.minorants[value] = model.terms[term].minorant(dual.terms[term], place)
            if price:
                self._add(price, self.minorants[value])

    def slopes(self, x: Floats) -> Floats:
        """Return its gradient at x. At the optimum, that is the price of each bound."""
        if not self.is_curved:
            return self.gradient
        return self.gradient + 2 * self.curvature * (x - self.center)

    def parts(self, x: Floats, gradient: Floats) -> Floats:
        """Return each variable's part of its value at x, under this gradient."""
        if not self.is_curved:
            return gradient * x
        return gradient * x + self.curvature * (x - self.center) ** 2

    def minimum(self, point: Point, any_prices: bool = False) -> Bound:
        """Return the lower bound. The point only says which bounds are loose.

        A variable with no curvature and no bound, or a loose one, needs a gradient of exactly zero,
        which floating point cannot show. One within rounding of zero is taken as zero, and charged
        for the variable's size at the point. `any_prices` lifts `HIGHEST_PRICE`, for a caller that
        has no objective to compare them with and leaves a margin of its own.
        """
        x, own = point.x, self._objective_slopes(point.x)
        priced_constant, priced_gradient = self._sizes_of_priced()
        error = np.maximum(priced_gradient - ORDINARY_PRICES * own, 0.0) * ROUNDING
        parts, constant = self._least_parts(error), self.constant - ROUNDING * priced_constant
        proved, scale = _or_no_bound(constant + HOST.total(parts)), point.scale.of(0)
        loose = self.parts(x, self.gradient) - parts > NEGLIGIBLE * scale / len(x)
        if np.count_nonzero(loose):
            sizes = np.maximum(np.abs(x), self.model.constraints.forced_sizes)
            sizes = np.fmin(sizes, scale / point.scale.slopes(0))
            loose &= self._distances(x, error) > LOOSE_BOUND * sizes
        if not np.count_nonzero(loose):
            return Bound(proved, proved, parts, None, partial(self._distances, x, error))
        zero = self._zero_gradient(loose, own, any_prices)
        assumed = loose & (np.maximum(np.abs(self.gradient), error) <= zero)
        parts[assumed] = -((np.abs(self.gradient) + error) * np.abs(x))[assumed]
        value, distances = constant + parts.sum(), np.where(assumed, 0.0, self._distances(x, error))
        # Where nothing at all was summed, the zero is exact.
        return Bound(_or_no_bound(value), proved, parts, assumed & (zero > 0), lambda: distances)

    def _least_parts(self, error: Floats) -> Floats:
        """Return each variable's least part over the box, for any gradient within the error."""
        if not (self.is_curved or self.model.is_open or np.count_nonzero(error)):
            box = self.model.box  # a line is least at one of its ends
            return np.minimum(self.gradient * box[0], self.gradient * box[1])
        gradients, best = self._minimizers(error)
        return np.minimum(*np.where(np.isinf(best), -np.inf, self.parts(best, gradients)))

    def _distances(self, x: Floats, error: Floats) -> Floats:
        return np.maximum(*np.abs(self._minimizers(error)[1] - x))

    def _minimizers(self, error: Floats) -> tuple[Floats, Floats]:
        """Return the lowest and the highest gradient, and where each makes its part least."""
        # The least gradient that is not zero shows which variables could run away.
        gradients, (lower, upper) = self.gradient + _EITHER_WAY * (error + _TINY), self.model.box
        best = np.minimum(np.maximum(self.center - gradients / (2 * self.curvature), lower), upper)
        return gradients, best

    def _add(self, price: float, minorant: Minorant) -> None:
        self.constant += price * minorant.constant
        self.gradient += minorant.gradient if price == 1 else price * minorant.gradient
        if minorant.curvature is None:
            return
        self.is_curved = True
        # Two parabolas make one about their weighted centre. No square of a centre is ever formed,
        # as that would cancel. The linear part takes up the new centre's rounding.
        squares = (self.curvature, self.center), (price * minorant.curvature, minorant.center)
        self.curvature = self.curvature + squares[1][0]
        share = squares[1][0] / np.where(self.curvature > 0, self.curvature, 1)
        self.center = self.center + share * (minorant.center - self.center)
        slopes = [2 * curvature * (self.center - center) for curvature, center in squares]
        for slope, (_, center) in zip(slopes, squares, strict=True):
            self.constant += float(slope @ (self.center - center)) / 2
        self.gradient += slopes[0] + slopes[1]
        self.constant -= float((slopes[0] + slopes[1]) @ self.center)

    def _objective_slopes(self, x: Floats) -> Floats:
        total = None
        for value, weight in enumerate(self.model.mix[0].tolist()):
            if weight:
                own = np.abs(self.minorants[value].slopes(x))
                own = own if weight == 1 else weight * own
                total = own if total is None else total + own
        return np.zeros(len(x)) if total is None else total

    def _sizes_of_priced(self) -> tuple[float, Floats]:
        """Return the sizes of all that the limits add to the constant and to the gradient."""
        model, linear, caps = self.model, np.abs(self.dual.linear), self.dual.caps
        constant = float(linear.dot(model.constraints.side_sizes))
        gradient = model.constraints.magnitudes.T.dot(linear)
        if not len(caps):
            return constant, gradient
        sizes = self._sizes(caps.dot(model.mix[1:]), np.ones(model.n_variables, dtype=bool))
        constant += sizes.constant + float(caps.dot(np.abs(model.caps)))
        return constant, gradient + sizes.gradient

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
        for value in weights.nonzero()[0].tolist():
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
