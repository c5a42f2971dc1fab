"""The judge: what a point and some multipliers prove. It imports no solver and trusts none.

It keeps nothing between calls and draws no sample. *Checking* is `dual.py`, `bound.py`, `tree.py`
and this file, with the scale of `scale.py`. `improve.py` only proposes better multipliers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.bound import Bound, Lagrangian
from cvar_opt._certify.certificate import Certificate
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.improve import absorbed, improve
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats


@dataclass(eq=False)
class Verdict:
    """A certificate, with the point and the repaired multipliers that stand behind it."""

    point: Point
    lagrangian: Lagrangian
    certificate: Certificate
    #: The Lagrangian of the multipliers as they were offered, before any attempt to balance them.
    offered: Lagrangian

    @property
    def x(self) -> Floats:
        """The point's variables."""
        return self.point.x

    @property
    def capped(self) -> Floats:
        """Each cap's sum at x."""
        return self.point.model.outputs(self.point.values)[1:]

    @property
    def dual(self) -> Dual:
        """The repaired multipliers."""
        return self.lagrangian.dual

    @property
    def reduced_costs(self) -> Floats:
        """What a unit more of each variable would cost at these prices."""
        return self.lagrangian.slopes(self.point.x)

    @property
    def offered_costs(self) -> Floats:
        """The same at the solver's own prices, which tell what its next round should free."""
        return self.offered.slopes(self.point.x)

    @property
    def feasible(self) -> bool:
        """Whether the point meets every constraint, within the tolerance, and has not run away."""
        if (result := self.certificate).violation > result.tol:
            return False
        if result.lower_bound > -math.inf:
            return True
        return not self.point.model.constraints.are_lost_beside(self.x)

    def better_than(self, other: "Verdict | None") -> bool:
        """Rank optimal before feasible before the rest, and then by objective or violation."""
        return other is None or self._rank() < other._rank()

    def tighter_than(self, other: "Verdict | None") -> bool:
        """Tell whether this lower bound is the higher."""
        return other is None or self.certificate.lower_bound > other.certificate.lower_bound

    def _rank(self) -> tuple[bool, bool, float]:
        result = self.certificate
        merit = result.objective if self.feasible else result.violation
        return not result.optimal, not self.feasible, merit


def judge(point: Point, dual: Dual, tol: float, expired: Callable[[], bool] = bool) -> Verdict:
    """Repair the multipliers, whatever they are, and certify the point with them.

    Attempts to improve them stop once the clock has `expired`.
    """
    with np.errstate(all="ignore"):  # absurd multipliers overflow into a bound of -inf
        offered = absorbed(point, Lagrangian(point.model, dual.repaired(point.model)))
        lagrangian, bound = improve(point, offered, tol, expired)
        return Verdict(point, lagrangian, _proved(point, lagrangian, bound, tol), offered)


def verdict_on(point: Point, lagrangian: Lagrangian, tol: float) -> Verdict:
    """Certify a point with multipliers that `judge` has already repaired."""
    with np.errstate(all="ignore"):
        certificate = _proved(point, lagrangian, lagrangian.minimum(point), tol)
    return Verdict(point, lagrangian, certificate, lagrangian)


def _proved(point: Point, lagrangian: Lagrangian, bound: Bound, tol: float) -> Certificate:
    """Rest on residuals only if the point is not optimal without them."""
    if (rests := bound.rests_on_residuals(point.model)) and bound.proved > -math.inf:
        certificate = _certificate(point, lagrangian, bound.proved, False, tol)
        if certificate.optimal:
            return certificate
    return _certificate(point, lagrangian, bound.value, rests, tol)


def verdict_under(
    point: Point, lagrangian: Lagrangian, bound: float, rests_on_residuals: bool, tol: float
) -> Verdict:
    """Certify a point under a bound that is already proven, as by `tree.py`."""
    with np.errstate(all="ignore"):
        certificate = _certificate(point, lagrangian, bound, rests_on_residuals, tol)
    return Verdict(point, lagrangian, certificate, lagrangian)


def _certificate(
    point: Point, lagrangian: Lagrangian, bound: float, rests_on_residuals: bool, tol: float
) -> Certificate:
    inside, dual, violation = point.clipped, lagrangian.dual, point.violation
    # An objective under the bound is a sign of rounding, unless a cap's small breach explains it.
    excess = inside.objective - bound
    explained = float(dual.caps.dot(inside.cap_excess)) if len(dual.caps) else 0.0
    error = max(excess, -excess - explained, 0.0)
    # Beside a large offset, a tiny breach of a budget can buy more than the gap allows.
    error += float(np.abs(dual.linear).dot(inside.row_excess))
    error += abs(point.objective - inside.objective) if inside is not point else 0.0
    error, scale = math.inf if math.isnan(error) else error, inside.scale.of(0)
    if violation <= tol and math.isfinite(point.objective):
        bound = min(bound, point.objective - error)
        error = point.objective - bound
    return Certificate(
        objective=point.objective,
        lower_bound=bound,
        gap=point.objective - bound,
        relative_gap=error / scale,
        violation=violation,
        optimal=error / scale <= tol and violation <= tol,
        rests_on_residuals=rests_on_residuals,
        tol=tol,
        scale=scale,
    )
