"""Column screening: hold most variables on a bound or a kink, and free those that would pay."""

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.losses.parts import lower_median
from cvar_opt._model.model import Model
from cvar_opt._solve.settings import Settings

_ABSORBED = 1e-12  # of the largest reduced cost or slope: what rounding leaves on a kink


def is_screened(model: Model, settings: Settings) -> bool:
    """Tell whether columns are worth screening. Coefficients are not: they seldom rest."""
    return model.n_variables > settings.few_columns and share_a_unit(model)


def share_a_unit(model: Model) -> bool:
    """Tell whether the variables are like weights, and not like coefficients."""
    return not any(term.sizes.natural_move for term in model.terms)


def screenable(model: Model, settings: Settings) -> Mask:
    """Return the variables likely to rest: they have a kink, or 0 is not inside their box."""
    constraints = model.constraints
    likely = (
        (constraints.lower >= 0) | (constraints.upper <= 0) | np.isfinite(model.kinks).any(axis=0)
    )
    return likely & is_screened(model, settings)


def working_set(model: Model, x: Floats, reduced_costs: Floats, settings: Settings) -> Mask:
    """Return the variables that do not rest, with the most promising of the others."""
    constraints = model.constraints
    movable = constraints.lower < constraints.upper
    if not is_screened(model, settings):
        return movable
    moving = (x != constraints.lower) & (x != constraints.upper) & (x != model.kinks).all(axis=0)
    gains = _gains(model, x, reduced_costs, movable & ~moving)
    return moving | _best(gains, max(int(moving.sum()) // 2, settings.least_entering))


def entering_columns(
    model: Model, x: Floats, reduced_costs: Floats, columns: Mask, settings: Settings
) -> Mask:
    """Return held variables to free: none if none would pay, and else a generous batch."""
    held = ~columns & (model.constraints.lower < model.constraints.upper)
    if not held.any():
        return held
    gains = _gains(model, x, reduced_costs, held)
    paying = int(np.count_nonzero(gains > 0))
    if paying == 0:
        return np.zeros_like(columns)
    # A variable that leaves a bound or a kink often goes all the way to another.
    moved = np.count_nonzero(columns & (x != 0))
    least = settings.least_entering
    return _best(gains, min(2 * paying + least, max(2 * int(moved), 3 * least)))


def relative_slopes(model: Model, x: Floats | None) -> Floats:
    """Return how far each variable moves the terms that have rows, against a typical variable.

    At a point x, a variable's distance from the largest position counts too.
    """
    result = np.zeros(model.n_variables)
    for term, used in model.by_term(model.used):
        if used.any() and term.has_rows and not term.sizes.natural_move:
            slopes = term.sizes.spreads if x is None else term.sizes.slopes(x)
            if slopes.any():
                result = np.maximum(result, slopes / lower_median(slopes[slopes > 0]))
    return result


def _gains(model: Model, x: Floats, reduced_costs: Floats, held: Mask) -> Floats:
    """Return what each held variable gains by moving, for a like move in the terms."""
    constraints, slopes = model.constraints, relative_slopes(model, x)
    either_way = np.abs(reduced_costs) - _ABSORBED * np.abs(reduced_costs).max()
    gains = np.where(x >= constraints.upper, reduced_costs, either_way)
    gains = np.where(x <= constraints.lower, -reduced_costs, gains)
    return np.where(held, gains / np.where(slopes > 0, slopes, slopes.max() or 1), -np.inf)


def _best(gains: Floats, count: int) -> Mask:
    chosen = np.zeros(len(gains), dtype=bool)
    chosen[np.argsort(-gains, kind="stable")[:count]] = True
    return chosen & (gains > -np.inf)
