"""The logarithmic term of risk parity, ``-weights @ log(x)``. It is not public.

Each ``-w * log(x)`` is the largest of its tangents, so its multipliers are a slope ``-s`` for each
variable. For any s above zero, ``-w * log(x) >= w * (1 + log(s / w)) - s * x``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.losses.parts import Form, Minorant, Net, Sizes
from cvar_opt._model.standard_form.smooth_terms import LogarithmsBlock
from cvar_opt._model.terms.algebra import Atom
from cvar_opt._model.terms.base import Part, Reading, Sensitivity, State, Term
from cvar_opt._model.terms.linear import LinearTerm
from cvar_opt._model.terms.variables import Axis, Variables, Vector

_TINY, _HUGE = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).max)
#: Of a slope: twice the rounding of the two sums that cancel a gradient, so that what they leave
#: is never negative. The bound then holds however large x is, and rests on no residual.
_SHORTFALL = 4 * float(np.finfo(np.float64).eps)
_SPREAD = 0.1  # of the weights: what a change of a tenth in each variable moves the term by


class NegativeLog(Atom):
    """The term ``-weights @ log(x)``, for an objective.

    No weight is negative. The solvers need a positive lower bound wherever a weight is positive.
    """

    def __init__(self, weights: Vector) -> None:
        super().__init__()
        self._weights = weights

    def __repr__(self) -> str:
        return f"NegativeLog({self._weights})"

    @property
    def _axes(self) -> list[Axis]:
        return [self._weights.axis(self, "weights")]

    def _bind(self, group: Sequence[Atom], variables: Variables) -> Term:
        return LogarithmTerm(self._weights.over(variables), variables.lower)


class LogarithmTerm(Term):
    """It is infinite unless every variable that is `held`, by a positive weight, is positive."""

    def __init__(self, weights: Floats, lower: Floats) -> None:
        self.weights, self.lower, self.held = weights, lower, weights > 0
        self.n_variables = len(weights)
        # It has no kink, but the judge lets only a term with such a row `absorb` a gradient.
        self.kinks = np.full(len(weights), np.nan)

    def evaluate(self, x: Floats) -> State:
        return _LogarithmState(self, x)

    def reciprocals(self, x: Floats) -> Floats:
        """Return ``1 / x`` where a variable is held and positive, and 0 elsewhere."""
        return np.divide(1, x, out=np.zeros(len(x)), where=self.held & (x > _TINY))

    def recession(self) -> tuple[Term, Floats]:
        return LinearTerm(np.zeros(self.n_variables)), np.zeros(self.n_variables)

    def to_cvxpy(self, x: Any, used: Mask, unit: float = 1.0, center: float = 0.0) -> Form:
        import cvxpy as cp

        (held,) = self.held.nonzero()
        weights, lower = self.weights[held] / unit, self.lower[held]
        # Over its bound, the argument of each cone is of one size in any units.
        value = -weights @ cp.log(cp.multiply(1 / lower, x[held])) - weights @ np.log(lower)
        return Form([value], [], lambda _: -self.weights * self.reciprocals(x.value))

    def repair(self, multipliers: Floats) -> Floats:
        return np.where(self.held, np.fmax(np.fmin(multipliers, -_TINY), -_HUGE), 0.0)

    def minorant(self, multipliers: Floats, value: int) -> Minorant:
        return Minorant(float(self._intercepts(multipliers).sum()), multipliers)

    def magnitude(self, multipliers: Floats, value: int, variables: Mask) -> Minorant:
        return Minorant(float(np.abs(self._intercepts(multipliers)).sum()), np.abs(multipliers))

    @property
    def sizes(self) -> Sizes:
        return Sizes.exact(np.zeros(self.n_variables), self.weights * self.reciprocals(self.lower))

    def _intercepts(self, slopes: Floats) -> Floats:
        weights = self.weights[self.held]
        return weights * (1 + np.log(-slopes[self.held]) - np.log(weights))

    def stored(self) -> dict[str, Any]:
        return {"kind": "logarithm", "weights": self.weights}


class _LogarithmState(State):
    term: LogarithmTerm

    def __init__(self, term: LogarithmTerm, x: Floats) -> None:
        self.term, self.x, self.reciprocals = term, x, term.reciprocals(x)
        self.gradient, held = -term.weights * self.reciprocals, term.held
        inside = (x[held] > 0).all()
        self.values = np.array([-term.weights[held] @ np.log(x[held]) if inside else np.inf])

    def sensitivity(self, value: int, net: Net) -> Sensitivity:
        spread = _SPREAD * float(self.term.weights.sum())
        return Sensitivity(spread, -self.gradient)

    def exact_multipliers(self, needed: Mask) -> Floats:
        return self.term.repair(self.gradient)

    def absorb(self, multipliers: Floats, excess: Floats) -> Floats:
        # The tangent that cancels the gradient gives the best bound, though it need not touch at
        # x. A variable on its bound keeps its gradient, which tells the solver to free it.
        slopes = multipliers - excess + _SHORTFALL * (np.abs(multipliers) + np.abs(excess))
        return np.where((slopes < 0) & (self.x > self.term.lower), slopes, multipliers)

    def rates(self) -> tuple[Floats, Floats]:
        return np.zeros(len(self.x)), -self.gradient * self.reciprocals / 2

    def standard_form(self, columns: Mask, steps: Floats) -> Part:
        def read(result: None, move: Floats) -> Reading:
            return Reading(-self.term.weights * self.term.reciprocals(self.x + move))

        weights, rates = self.term.weights[columns], (self.reciprocals * steps)[columns]
        unit = float((weights * rates**2).max(initial=0)) / 2
        block = LogarithmsBlock(weights / unit, rates) if unit else None
        return Part(self.values, self.gradient[None], read, block, unit, np.ones((1, 1)))
