"""The way in for small problems: the simplex on all rows, with no sample, band or new units."""

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict, judge
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening.columns import FEW, count_free
from cvar_opt._solve.screening.sizing import shows_a_ray
from cvar_opt._solve.simplex import program as simplex
from cvar_opt._solve.typical_sizes import natural_unit

# Measured: beyond these, screening the rows or the columns repays its rounds.
_MOST_ENTRIES = 600_000
_MOST_ENTRIES_IN_STEP = 200_000
_ON_KINK = 1e-12  # in units of x: a vertex lies on its kinks but for rounding


def solve_directly(
    model: Model, tol: float, guess: Floats | None, monitor: Monitor
) -> Verdict | None:
    """Return the verdict on the simplex's vertex, or None if it does not suit or finish."""
    if monitor.expired or not _suits(model):
        return None
    constraints, n_caps = model.constraints, len(model.caps)
    kinks = simplex.KinkProgram(model.n_variables, n_caps)
    if n_caps:
        kinks.add_affine(0.0, np.append(0, -model.caps))
    readers = [term.add_kinks(kinks, weights) for term, weights in model.by_term(model.mix)]
    prices_of = kinks.add_constraints(constraints.rows(), -constraints.rhs, constraints.equal)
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
    prices = prices_of(vertex.shares)
    dual = Dual(prices[:n_caps], prices[n_caps:], tuple(read(vertex) for read in readers))
    x = model.tidy(vertex.x, unit, _ON_KINK) if len(model.kinks) else vertex.x
    return judge(Point(model, x), dual, tol, lambda: monitor.expired)


def is_piecewise_linear(model: Model) -> bool:
    """Tell whether there is a simplex, and it can take the terms and the caps."""
    terms_suit = simplex.AVAILABLE and all(term.is_piecewise_linear for term in model.terms)
    return terms_suit and _caps_suit(model)


def _caps_suit(model: Model) -> bool:
    capped = np.flatnonzero(model.mix[1:].any(axis=0)) if len(model.caps) else ()
    owners = (model.owners[value] for value in capped)
    return all(model.terms[term].is_separable(place) for term, place in owners)


def _suits(model: Model) -> bool:
    if not (simplex.AVAILABLE and _caps_suit(model)):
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
        likely_free <= simplex.driver.MOST_FREE
        and n_rows * model.n_variables <= _MOST_ENTRIES
        and n_rows * likely_free <= _MOST_ENTRIES_IN_STEP
    )
