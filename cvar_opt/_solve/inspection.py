"""Verdicts that need no solver, as their multipliers can be read off the point."""

from dataclasses import replace

import numpy as np

from cvar_opt._certify.bound import Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.improve import fit_equality_prices
from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.point import Point
from cvar_opt._model.model import Model
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.typical_sizes import TypicalSizes

_SHORTCUT_SHARE = 1e-2  # of tol: how far rounding may lift a constant rule's losses off their floor


def by_inspection(model: Model, tol: float, monitor: Monitor) -> Verdict | None:
    """Return the verdict on a problem that needs no solve: it has one point, or a term knows."""
    if not model.constraints.has_choice:
        return by_own_multipliers(Point(model, model.constraints.lower.copy()), tol, monitor)
    for index, term in model.scenario_terms.items():
        for x, own in term.shortcuts(model.used[model.slices[index]], _SHORTCUT_SHARE * tol):
            point = Point(model, x)
            dual = Dual.read_off(point)
            terms = (*dual.terms[:index], own, *dual.terms[index + 1 :])
            verdict = monitor.judge(point, replace(dual, terms=terms), tol)
            if verdict.certificate.optimal:
                return verdict
    return None


def by_own_multipliers(point: Point, tol: float, monitor: Monitor) -> Verdict:
    """Judge a point by the multipliers that can be read off it."""
    return monitor.judge(point, with_fitted_prices(point, Dual.read_off(point)), tol)


def with_fitted_prices(point: Point, dual: Dual) -> Dual:
    """Price the equalities so as to cancel the gradient wherever x is off its bounds and kinks."""
    model, x = point.model, point.x
    if not model.constraints.equal.any():
        return dual
    with np.errstate(all="ignore"):
        lagrangian = Lagrangian(model, dual.repaired(model))
        return fit_equality_prices(lagrangian, x, TypicalSizes(point).unit)
