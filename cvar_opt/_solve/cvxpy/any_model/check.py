"""Judging a round's point on all rows."""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.any_model.expressions import dense
from cvar_opt._solve.cvxpy.any_model.relaxation import adopt
from cvar_opt._solve.cvxpy.any_model.tails import Reading
from cvar_opt._solve.cvxpy.any_model.template import Template
from cvar_opt._solve.cvxpy.conic.backend import Answer
from cvar_opt._solve.cvxpy.conic.measure import Measure

_MARGIN = 0.5  # of tol: the duals price a violation only to first order, and the solver errs too


@dataclass(frozen=True, eq=False)
class Check:
    """A round's answer, and the template there on all rows.

    Attributes
    ----------
    objective : float
        Infinite where the tails on all rows leave an atom's domain.
    gap : float
        How far that is from the round's own value, relative to the objective.
    violations : list of float
        By how much each cap is broken, relative to its size. Negative where it is slack.
    priced : float
        What those violations gain by the caps' duals, relative to the objective.
    """

    answer: Answer
    solution: Solution
    readings: list[Reading]
    objective: float
    gap: float
    violations: list[float]
    priced: float

    @property
    def violation(self) -> float:
        """The largest violation, or 0."""
        return max([0.0, *self.violations])

    def is_feasible(self, tol: float) -> bool:
        """Tell whether the point meets the constraints, with the caps on all rows."""
        return self.answer.is_feasible(tol) and self.violation <= tol and self.objective < math.inf

    def is_exact(self, tol: float) -> bool:
        """Tell whether merging made no difference at this point."""
        return self.is_feasible(tol) and self.gap + self.priced <= _MARGIN * tol


def check_point(template: Template, answer: Answer, point: Measure) -> Check:
    """Evaluate the template on all rows at a round's point, which the variables are given."""
    solution = answer.solution()
    adopt(template, solution)
    readings = [tail.read() for tail in template.tails]
    for tail, reading in zip(template.tails, readings, strict=True):
        tail.placeholder.save_value(np.array(reading.value))
    is_defined = all(np.all(each.violation() <= 0) for each in template.domain)
    objective = _evaluate(template.objective).item() if is_defined else math.inf
    scale = point.scale or np.finfo(float).tiny
    violations, gained = [], 0.0
    for cap in template.caps:
        excess = _evaluate(-cap.expr if isinstance(cap, cp.NonNeg) else cap.expr)
        sizes = point.rows[answer.program.rows_of(cap)]
        violations.append(float((excess.ravel(order="F") / sizes).max()))
        if np.isfinite(excess).all():
            dual = np.abs(solution.dual_vars.get(cap.id, 0.0))
            gained += float((dual * np.maximum(excess, 0)).sum())
    gap = (objective - point.value) / scale
    return Check(answer, solution, readings, objective, gap, violations, gained / scale)


def _evaluate(convex: cp.Expression) -> Floats:
    """Return the value of a convex expression, which is infinite outside its domain."""
    with np.errstate(all="ignore"):
        value = dense(convex.value).reshape(convex.shape)
    return np.where(np.isnan(value), np.inf, value)
