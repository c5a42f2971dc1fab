"""The way in for small problems: the simplex on all rows, with no sample, band or new units."""

import numpy as np

from cvar_opt._certificate import Verdict, judge
from cvar_opt._certificate.dual import Dual
from cvar_opt._checks import Floats, Mask
from cvar_opt._inner import simplex
from cvar_opt._inner.program import Status
from cvar_opt._problem.model import Model
from cvar_opt._problem.point import Point
from cvar_opt._problem.scale import natural_unit
from cvar_opt._solvers.monitor import Monitor
from cvar_opt._solvers.native.columns import FEW, count_free
from cvar_opt._solvers.native.sizing import shows_a_ray

# Measured: beyond these, screening the rows or the columns repays its rounds.
_MOST_ENTRIES = 600_000
_MOST_ENTRIES_IN_STEP = 200_000
_PENALTY = 1e6  # times the objective's steepest slope: over any price but that of a clash
_ON_KINK = 1e-12  # in units of x: a vertex lies on its kinks but for rounding


def solve_directly(
    model: Model, tol: float, guess: Floats | None, monitor: Monitor
) -> Verdict | None:
    """Return the verdict on the simplex's vertex, or None if it does not suit or finish."""
    if monitor.expired or not _suits(model) or (rows := _linear_limits(model)) is None:
        return None
    constraints, kinks = model.constraints, simplex.KinkProgram(model.n_variables)
    readers = [term.add_kinks(kinks, weights) for term, weights in model.by_term(model.mix[0])]
    prices_of = add_limits(kinks, *rows)
    start = np.minimum(
        np.maximum(0 if guess is None else guess, constraints.lower), constraints.upper
    )
    unit = natural_unit(constraints)
    vertex = kinks.solve(
        constraints.lower,
        constraints.upper,
        start,
        unit,
        guess is not None,
        lambda: monitor.expired,
    )
    if monitor.verbose:
        n_rows = sum(term.profile(used).n_rows for term, used in model.by_term(model.used))
        n_free = count_free(model, vertex.x)  # the simplex's working set
        monitor.say(
            f"{n_rows:,} rows: solved on {n_rows:,} of them and {n_free:,} variables, in "
            f"{vertex.steps} simplex steps ({vertex.status.value})"
        )
    if vertex.status is Status.UNBOUNDED and shows_a_ray(model):
        monitor.suspect(None)
    if vertex.status is not Status.CONVERGED:
        return None
    prices, n_caps = prices_of(vertex.shares), len(model.caps)
    dual = Dual(prices[:n_caps], prices[n_caps:], tuple(read(vertex) for read in readers))
    x = model.tidy(vertex.x, unit, _ON_KINK) if len(model.kinks) else vertex.x
    return judge(Point(model, x), dual, tol, lambda: monitor.expired)


def add_limits(
    kinks: simplex.KinkProgram, matrix: Floats, rhs: Floats, equal: Mask
) -> simplex.Pick:
    """Add linear constraints, last of all. The function gives their prices."""
    sizes = np.abs(matrix).max(axis=1)
    penalties = _PENALTY * kinks.steepness() / np.where(sizes > 0, sizes, 1)
    return kinks.add_constraints(matrix, -rhs, equal, penalties)


def affine_output(model: Model, output: int) -> tuple[Floats, float] | None:
    """Return the gradient and the constant of an output's terms, or None if one is not affine."""
    gradient, constant = np.zeros(model.n_variables), 0.0
    for value in np.flatnonzero(model.mix[output]):
        term, place = model.owners[value]
        if (form := model.terms[term].affine_form(place)) is None:
            return None
        gradient += model.mix[output, value] * form.gradient
        constant += model.mix[output, value] * form.constant
    return gradient, constant


def is_piecewise_linear(model: Model) -> bool:
    """Tell whether there is a simplex, and it can take the terms and the caps."""
    if not simplex.AVAILABLE:
        return False
    capped = (model.owners[value] for value in np.flatnonzero(model.mix[1:].any(axis=0)))
    return all(term.is_piecewise_linear for term in model.terms) and all(
        model.terms[term].affine_form(place) is not None for term, place in capped
    )


def _suits(model: Model) -> bool:
    if not simplex.AVAILABLE:
        return False
    constraints, n_rows = model.constraints, len(model.constraints.rhs)
    for term, used in model.by_term(model.used):
        if (count := term.count_kinks(used)) is None:
            return False
        n_rows += count
    # A step reads the free variables' columns, and one that rests on a kink counts as free.
    resting = (
        0
        if len(model.kinks)
        else np.count_nonzero((constraints.lower >= 0) | (constraints.upper <= 0))
    )
    likely_free = model.n_variables - resting + min(resting, FEW // 2)
    return bool(
        likely_free <= simplex.MOST_FREE
        and n_rows * model.n_variables <= _MOST_ENTRIES
        and n_rows * likely_free <= _MOST_ENTRIES_IN_STEP
    )


def _linear_limits(model: Model) -> tuple[Floats, Floats, Mask] | None:
    """Return the caps and then the constraints as linear rows, or None if a cap is not linear."""
    constraints = model.constraints
    if not len(model.caps):
        return constraints.rows(), constraints.rhs, constraints.equal
    matrix, rhs = np.zeros((len(model.caps), model.n_variables)), model.caps.copy()
    for cap in range(len(rhs)):
        if (form := affine_output(model, 1 + cap)) is None:
            return None
        matrix[cap], constant = form
        rhs[cap] -= constant
    return (
        np.concatenate([matrix, constraints.rows()]),
        np.concatenate([rhs, constraints.rhs]),
        np.concatenate([np.zeros(len(rhs), dtype=bool), constraints.equal]),
    )
