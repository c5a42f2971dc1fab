"""A guess at the size of x, by which the solvers choose their steps.

`optimal` never depends on it. The search for a clash or a ray uses it only to ask for more margin.
"""

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._certify.scale import least_positive
from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats
from cvar_opt._model.constraints import COMPUTED_ZERO, Constraints
from cvar_opt._model.losses.parts import lower_median

#: Of a unit: the position whose risk a solver aims to resolve, where x itself has none.
_LEAST_POSITION = 1e-3
_ORDINARY = 1e-4  # a size that shows the units to be near 1
#: A quadratic sets only an upper limit on the size of x, which the optimum can be this far below.
_BELOW_CURVATURE = 1e-3
_TRACE = 1e-9  # of the largest slope: one that only the dust in x leaves after netting


class TypicalSizes:
    """Outputs are numbered as in `Scale`, which may be far smaller at a start than at the end."""

    def __init__(self, point: Point) -> None:
        self._model, self._scale = point.model, point.scale
        self._floors: dict[int, float] = {}

    @cached_property
    def unit(self) -> float:
        """A natural size for a variable: the budget, or the smallest that any part of it sets."""
        outputs = range(len(self._model.mix))
        if abs(self._model.constraints.budget or 0) > COMPUTED_ZERO:
            outputs = range(0)
        return natural_unit(self._model.constraints, *map(self._sizes_of_x, outputs))

    @cached_property
    def likely_unit(self) -> float:
        """The same, but where the sizes that the terms set are under 1, the largest of those."""
        if (forced := self._model.constraints.forced_size) > COMPUTED_ZERO:
            return max(self.unit, forced)
        sizes = np.concatenate([self._sizes_of_x(each) for each in range(len(self._model.mix))])
        return float(sizes.max(where=sizes <= 1, initial=self.unit))

    def floor(self, output: int) -> float:
        """Return what a small position in a typical variable moves an output by.

        A penalty is zero at its centre however steep it is, so it counts only if nothing else does.
        """
        if output not in self._floors:
            total, penalties = 0.0, []
            for value, weight in self._scale.parts(output):
                slopes, curvatures, _ = self._rates(value)
                moves = weight * self.unit * (slopes + self.unit * curvatures)
                real = moves[moves > _TRACE * moves.max()]
                move = float(lower_median(real)) if len(real) else 0.0
                if self._model.terms[self._model.owners[value][0]].center is None:
                    total += move
                elif move:
                    penalties.append(move)
            self._floors[output] = _LEAST_POSITION * (total or min(penalties, default=0.0))
        return self._floors[output]

    def scale(self, output: int, share: float = 1.0) -> float:
        """Return the judge's scale, or a `share` of the floor if that is larger."""
        floor = self.floor(output)
        if not floor and self._scale.is_rounding(output):  # a constant: any scale will do
            return max(self._scale.of(output), share)
        return max(self._scale.of(output), share * floor)

    def is_at_zero(self, output: int) -> bool:
        """Tell whether an output varies less at x than a small position would make it."""
        return self._scale.of(output) < self.scale(output)

    def _rates(self, value: int) -> tuple[Floats, Floats, float]:
        """Return a value's slopes and curvatures, and the size of its constant part."""
        index, place = self._model.owners[value]
        term = self._model.terms[index]
        if term.center is None:
            own = self._scale.sensitivity(value)
            # A mean's own slopes can be mere rounding, and the rows at a VaR can all be zero.
            telling = own.slopes.any() and term.affine_form(place) is None
            spreads = 0 if telling or term.sizes.natural_move else term.sizes.spreads
            return own.slopes + spreads, 0 * own.slopes, own.offset
        slopes, curvatures = term.sizes.spreads, term.sizes.curvatures + 0 * term.center
        return slopes, curvatures, float(slopes @ np.abs(term.center) + curvatures @ term.center**2)

    def _sizes_of_x(self, output: int) -> Floats:
        """Return the sizes of x at which an output reaches its cap, its offset or its curvature."""
        parts = [(self._rates(value), weight) for value, weight in self._scale.parts(output)]
        slope, curvature, offset = (
            np.max(sum(weight * rates[kind] for rates, weight in parts)) for kind in range(3)
        )
        amounts = np.abs([offset, self._model.caps[output - 1] if output else 0.0])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            by_ridge = [] if output else [_BELOW_CURVATURE * slope / curvature]
            return np.concatenate([amounts / slope, np.sqrt(amounts / curvature), by_ridge])


def natural_unit(constraints: Constraints, *others: Floats) -> float:
    """Return the budget, or else the smallest size that the constraints or `others` set for x."""
    if abs(constraints.budget or 0) > COMPUTED_ZERO:
        return abs(constraints.budget or 0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        by_rows = constraints.rhs / constraints.largest
    sizes = np.abs(np.concatenate([constraints.lower, constraints.upper, by_rows, *others]))
    ordinary = ((sizes > _ORDINARY) & (sizes < np.inf)).any()
    return least_positive(sizes[sizes > COMPUTED_ZERO] if ordinary else sizes, otherwise=1.0)
