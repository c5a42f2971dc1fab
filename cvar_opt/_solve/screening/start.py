"""Where the first round begins."""

from dataclasses import dataclass, replace

import numpy as np

from cvar_opt._certify.bound import Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.improve import absorbed
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats
from cvar_opt._model.model import Model
from cvar_opt._model.terms.base import State
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import relative_slopes, screenable
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.typical_sizes import natural_unit

_EQUALITY_SLACK = 1e-9  # of its right-hand side: a start need meet an equality no better


@dataclass(frozen=True, eq=False)
class Start:
    """A guess at the solution, and what is known of its prices.

    It is taken to be as good as the optimum of a sample with 1 / `coarseness` of the rows.
    """

    x: Floats
    coarseness: float
    reduced_costs: Floats | None = None
    cap_prices: Floats | None = None
    undecided: float = 0.0  # the share of the rows that sat between two sides
    states: tuple[State, ...] | None = None  # the terms at x, if they are known without a pass
    doubtful: bool = False  # whether it came from the caller, and may be of any quality
    bands: tuple[Band, ...] | None = None  # those of the solve that ended at x, if they will do

    def point(self, model: Model) -> Point:
        """Evaluate the guess, first moved on to the equalities unless its states are known."""
        if self.states is not None:
            return Point(model, self.x, self.states)
        constraints = model.constraints
        mobility = np.minimum(model.distance_to_kinks(self.x), natural_unit(constraints))
        return Point(model, constraints.restore(self.x, mobility))


def cold_start(model: Model, settings: Settings) -> Start:
    """Start from the positions held, if a term has them, or else from a few variables of many."""
    constraints, origin = model.constraints, np.zeros(model.n_variables)
    for kinks in model.kinks:
        if (held := np.nan_to_num(kinks)).any():
            return Start(
                _on_few(model, held, np.argsort(-constraints.distance_to_bounds(held)), 1), np.inf
            )
    # Spread the budget, less on the variables that move the terms most.
    x, likely = constraints.restore(origin, _mobility(model)), screenable(model, settings)
    if np.count_nonzero(likely) <= 2 * settings.few_columns:
        return Start(x, np.inf, origin)
    costs = first_reduced_costs(Point(model, x))
    order = np.argsort(np.where(likely, costs, -np.inf))
    return Start(
        _on_few(model, origin, order, settings.few_columns + int(np.count_nonzero(~likely))),
        np.inf,
        costs,
    )


def first_reduced_costs(point: Point) -> Floats:
    """Return the objective's gradient at a point, less what the equalities and kinks take of it."""
    model = point.model
    exact = Lagrangian(model, Dual.read_off(point))
    prices = model.fit_prices(point.x, exact.slopes(point.x), natural_unit(model.constraints))
    priced = Lagrangian(model, replace(exact.dual, linear=prices), exact.minorants)
    return absorbed(point, priced).slopes(point.x)


def _mobility(model: Model) -> Floats:
    return 1 / np.maximum(relative_slopes(model, None), 1)


def _on_few(model: Model, origin: Floats, order: np.ndarray, count: int) -> Floats:
    """Meet the equalities by moving the first variables in `order`, doubling them until they do."""
    constraints, mobility, ranks = model.constraints, _mobility(model), np.argsort(order)
    equal = constraints.equal
    allowed = constraints.excess(constraints.restore(origin, mobility))[equal]
    allowed += _EQUALITY_SLACK * np.abs(constraints.rhs[equal])
    while True:
        x = constraints.restore(origin, mobility * (ranks < count))
        if (constraints.excess(x)[equal] <= allowed).all() or count >= len(x):
            return x
        count *= 2
