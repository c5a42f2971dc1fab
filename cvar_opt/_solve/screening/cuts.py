"""A start for a linear objective under caps, from Kelley's cutting planes.

With thousands of variables, most of which end on one bound or the other, a working set would need
many rounds to find out which. A cut is a minorant of a cap at a point. The program of a few dozen
cuts is tiny, and its vertex has nearly every variable on the right bound.
"""

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Program, Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening.start import Start
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.typical_sizes import natural_unit


def start_from_cuts(model: Model, settings: Settings, monitor: Monitor) -> Start | None:
    """Return a point near the optimum, or None if the problem is not of this kind."""
    constraints = model.constraints
    boxed = np.isfinite(constraints.upper - constraints.lower).all()
    wide = (
        model.n_variables > 4 * settings.few_columns
        and len(constraints.rhs) <= settings.few_columns
    )
    if not (simplex.AVAILABLE and len(model.caps) and boxed and wide):
        return None
    if model.linear_objective is None:
        return None
    cost = model.linear_objective.gradient
    matrix, rhs, equal, owners = constraints.rows(), constraints.rhs, constraints.equal, list[int]()
    x, unit = np.where(cost < 0, constraints.upper, constraints.lower), natural_unit(constraints)
    scales = None
    for _ in range(settings.most_cuts):
        program = Program(
            constants=np.append(0, -rhs), linear=np.vstack([cost, matrix]), blocks=(), couplings=(),
            lower=constraints.lower, upper=constraints.upper,
            alpha_bound=np.inf, n_caps=0, equal=equal, penalty=np.inf,
        )  # fmt: skip
        vertex = simplex.solve(program, x, unit, settings, monitor)
        if vertex.status is not Status.CONVERGED:
            return None
        x, prices = vertex.x, vertex.prices
        point, costs = Point(model, x), cost + prices @ matrix
        cap_prices = np.bincount(
            np.array(owners, dtype=np.intp), prices[len(constraints.rhs) :], len(model.caps)
        )
        if scales is None:  # they change little, and cost more than a cut
            scales = np.array([point.scale.of(1 + cap) for cap in range(len(model.caps))])
        violation = (point.cap_excess / scales).max()
        if not violation >= settings.cuts_violation or monitor.expired:
            break
        broken = np.flatnonzero(point.cap_excess)
        slopes = _slopes(point, broken)
        matrix, rhs = (
            np.vstack([matrix, slopes]),
            np.append(rhs, slopes @ x + point.cap_slack[broken]),
        )
        equal, owners = (
            np.append(equal, np.zeros(len(broken), dtype=bool)),
            owners + broken.tolist(),
        )
    monitor.stats.cuts += len(owners)
    monitor.say(f"started from {len(owners)} cuts, at a violation of {violation:.1e}")
    return Start(
        x, settings.cuts_coarseness, costs, cap_prices.astype(np.float64), states=point.states
    )


def _slopes(point: Point, caps: np.ndarray) -> Floats:
    """Return a subgradient of each of some caps at a point."""
    model = point.model
    weights = model.mix[1 + caps]
    needed, slopes = np.any(weights, axis=0), np.zeros((len(caps), model.n_variables))
    exact = Dual.read_off(point, needed)
    for value in np.flatnonzero(needed):
        term, place = model.owners[value]
        minorant = model.terms[term].minorant(exact.terms[term], place)
        slopes += np.outer(weights[:, value], minorant.slopes(point.x))
    return slopes
