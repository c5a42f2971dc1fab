"""How good a solver's point is, by sizes that are taken at that point and so hold in any units.

A solver's own tolerances are absolute below 1, and relative to the largest number above it. So in
poor units it calls a wrong point optimal. Here each row is held to its own terms, and the duality
gap to the objective.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._solve.cvxpy.conic.program import ConeProgram, ConeUnits, Reply

# Of the size at which it would matter: a variable near 0, or terms that cancel, count as this much.
# A solver that works to 1e-4 of tol then has a factor of ten to spare.
_CANCELLED = 1e-3
_ZERO_OBJECTIVE = 1e-5  # likewise, for an objective all of whose terms are near 0
_AT_ZERO = 1e-4  # of its units: an interior point ends this near to an optimum at 0
_NOISE = 1e-8  # of its unit: a hundred times the solver's tolerance
_UNEXPLAINED = 1e-3  # of its terms: a reduced cost this large is a cost that the solver overlooked
_TINY_COEFFICIENT = 1e-4  # of a variable's largest: a tenth of _CANCELLED, which it would undo
_NEXT_UNIT = 0.1  # of the size at which it would matter: the next unit of a variable near 0


@dataclass(frozen=True, eq=False)
class Measure:
    """A point of the program, moved into its bounds, and its errors.

    Attributes
    ----------
    value, bound : float
        The objective, and the solver's bound on the optimum, or minus infinity. That of duals is
        their objective, less what each reduced cost would gain by a move of its variable's size.
    scale : float
        What a gap is measured against.
    violation : float
        The most by which a constraint is broken, relative to its size.
    error : float
        The duality gap over `scale`. Without duals it is None.
    rows, variables : ndarray
        The size of each row, and a unit for each variable.
    """

    x: Floats
    value: float
    bound: float
    scale: float
    violation: float
    error: float | None
    rows: Floats
    variables: Floats


def measure(
    program: ConeProgram, reply: Reply, units: ConeUnits | None, tol: float
) -> Measure | None:
    """Measure any point of a reply, which came from a solve in these units.

    A row whose variables should all be 0 has no size but the solver's error, and only exact zeros
    meet it. So a point that fails is measured again with such entries at 0.
    """
    if reply.x is None:
        return None
    found = _measure(program, reply, reply.x, units)
    if found.violation <= tol:
        return found
    is_noise = np.abs(reply.x) <= _NOISE * (units.variables if units else 1)
    if not is_noise.any():
        return found
    rounded = _measure(program, reply, np.where(is_noise, 0, reply.x), units)
    return rounded if rounded.violation <= tol else found


def _measure(program: ConeProgram, reply: Reply, x: Floats, units: ConeUnits | None) -> Measure:
    x = np.where(program.is_integer, x.round(), x)
    for lower, upper in (program.box, (program.lower, program.upper)):  # if they cross, a row shows
        x = np.minimum(np.maximum(x, lower), upper)
    curved = np.zeros(len(x)) if program.P is None else program.P @ x
    moving = float(program.c @ x + curved @ x / 2)
    if units and _is_at_zero(program, x, curved, units):
        typical, floor = units.variables, units.objective
        if moving >= 0:
            x, curved, moving = 0 * np.abs(x), 0 * curved, 0.0
    else:
        typical = _typical(program, np.abs(x), units)
        floor = float(np.abs(program.c) @ typical) * _ZERO_OBJECTIVE
        if program.P is not None:
            floor += float(program.P.diagonal() @ typical**2) * _ZERO_OBJECTIVE**2
        if abs(moving) > _CANCELLED * floor:  # it is not near 0, but beside a steep penalty
            floor = 0.0
    terms = float(np.abs(program.c) @ np.abs(x) + curved @ x / 2)
    value = moving + program.offset
    scale = max(min(abs(moving), abs(value)), _CANCELLED * terms, floor)
    if units and units.is_confirmed and scale <= _AT_ZERO * units.objective:
        scale = units.objective  # it shrinks with its unit, so it was only the solver's error

    slacks = program.A @ x + program.b
    rows = program.slopes @ np.maximum(np.abs(x), _CANCELLED * typical)
    if floor and units and (is_lost := _lost(program, x, slacks, rows)).any():
        rows[is_lost] = 0
        typical = typical * (program.constants / (program.slopes @ typical))[is_lost].max()
    rows = np.maximum(np.where(program.is_bound, 0, rows), program.constants)
    rows = program.cones.units(rows, program.counts > 0)
    rows = np.where(rows > 0, rows, 1 if units is None else units.rows)
    violation = float(program.cones.violations(program.cones.divided(slacks, rows)).max(initial=0))

    variables = np.maximum(np.abs(x), _NEXT_UNIT * typical)
    bound, error = reply.bound, None
    if reply.z is not None:
        reduced, prices, gap = _dual_residuals(program, reply.z, curved, slacks)
        # A cost that the solver overlooked may be that of a variable which should be far larger.
        # Other variables are not judged so: in a slack inequality, all their prices are noise.
        is_linking = program.by_variable(program.rows >= program.cones.n_equal) == 0
        is_overlooked = (np.abs(reduced) > _UNEXPLAINED * prices) & ((program.c != 0) | is_linking)
        far = units.variables if units else (scale or math.inf) / prices
        moves = np.maximum(variables, np.where(is_overlooked, far, 0))
        to_bound = np.where(reduced > 0, x - program.box[0], program.box[1] - x)
        gap += float(np.abs(reduced) @ np.minimum(moves, to_bound))
        bound, error = value - gap, gap / scale if scale else math.inf if gap else 0.0
    variables = np.where(variables > 0, variables, 1 if units is None else units.variables)
    return Measure(x, value, bound, scale, violation, error, rows, variables)


def overlooks_a_variable(program: ConeProgram, ray: Floats, units: ConeUnits) -> bool:
    """Tell whether some variable would undo a proof of infeasibility, far beyond its unit."""
    weights = np.where(program.is_bound, 0, np.abs(ray) * units.rows)
    ray = np.where(weights > _NOISE * weights.max(initial=0), ray, 0)
    gains = program.A.T @ ray
    leading = program.slopes.T @ np.abs(
        np.where(weights > _CANCELLED * weights.max(initial=0), ray, 0)
    )
    needed = abs(float(ray @ np.nan_to_num(program.b, posinf=0, neginf=0))) / np.abs(gains)
    to_bound = np.where(gains > 0, program.box[1], -program.box[0])
    is_unmatched = (leading > 0) & (2 * np.abs(gains) > program.slopes.T @ np.abs(ray))
    return bool((is_unmatched & (to_bound > needed) & (needed > units.variables)).any())


def _typical(program: ConeProgram, sizes: Floats, units: ConeUnits | None) -> Floats:
    """Return the size at which each variable would be as large as the other terms of its rows.

    It is a geometric mean over those rows, and 0 if they have no size. A second pass gives one to
    variables whose neighbours are at 0 too. A row in which the variable has a tiny coefficient
    does not count, for it would excuse any error in the others.
    """
    A, (lower, upper) = program.slopes, program.box
    has_variables, typical = program.counts > 0, np.zeros(len(sizes))
    row_units = 1.0 if units is None else units.rows
    shares = A.data * np.where(program.is_bound, 0, 1 / row_units).take(program.rows)
    largest = np.zeros(len(sizes))
    np.maximum.at(largest, program.columns, shares)
    is_telling = shares > (_TINY_COEFFICIENT * largest).take(program.columns)
    logs = np.log(A.data)
    for _ in range(2):
        rows = np.where(
            has_variables, A @ np.maximum(sizes, _CANCELLED * typical), program.constants
        )
        rows = program.cones.units(rows, has_variables)
        has_size = rows > 0
        counted = is_telling & has_size.take(program.rows)
        ratios = np.log(np.where(has_size, rows, 1)).take(program.rows) - logs
        total, count = program.by_variable(ratios * counted), program.by_variable(counted)
        typical = np.where(count > 0, np.exp(total / np.maximum(count, 1)), 0.0)
    return np.minimum(typical, np.maximum(np.abs(lower), np.abs(upper)))


def _lost(program: ConeProgram, x: Floats, slacks: Floats, rows: Floats) -> Any:
    """Mark the linear rows whose constant is not met at all, and which their size would excuse.

    Where the objective is near 0 too, the units were so large that the solver did not see them.
    """
    place, constants = np.arange(len(rows)), program.constants
    is_broken = (place < program.cones.n_equal) | ((place < program.cones.n_linear) & (slacks < 0))
    is_missed = program.slopes @ np.abs(x) < constants / 2
    return is_broken & is_missed & (constants < _CANCELLED * rows)


def _dual_residuals(
    program: ConeProgram, z: Floats, curved: Floats, slacks: Floats
) -> tuple[Floats, Floats, float]:
    """Return the reduced costs, the size of their terms, and the objective less the dual's.

    The duals of bounds are left out: not every solver gives them, and the reduced costs imply them.
    """
    has_objective = program.c.any() or curved.any()  # with none, duals of 0 are exact
    z = np.where(program.is_bound | ~np.isfinite(slacks) | (not has_objective), 0, z)
    inequalities = slice(program.cones.n_equal, program.cones.n_linear)
    z[inequalities] = np.maximum(z[inequalities], 0)
    terms = program.A.data * z.take(program.rows)
    return (
        program.c + curved - program.by_variable(terms),
        np.abs(program.c) + np.abs(curved) + program.by_variable(np.abs(terms)),
        abs(float(z @ np.where(z != 0, slacks, 0))),
    )


def _is_at_zero(program: ConeProgram, x: Floats, curved: Floats, units: ConeUnits) -> Any:
    """Tell whether the point is 0 but for the solver's error, so that it gives no sizes."""
    sizes = np.abs(x)
    if (sizes > _AT_ZERO * units.variables).any() or program.excludes_zero.any():
        return False
    terms = np.concatenate([program.slopes @ sizes, sizes, sizes, np.abs(curved)])
    constants = np.abs(np.concatenate([program.b, program.lower, program.upper, program.c]))
    return (terms <= _AT_ZERO * constants)[constants > 0].all()
