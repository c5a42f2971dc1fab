"""How good a solver's point is, by sizes that are taken at that point and so hold in any units.

A solver's own tolerances are absolute below 1, and relative to the largest number above it. So in
poor units it calls a wrong point optimal. Here each row is held to its own terms, and the duality
gap to the objective.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._any_model.conic.balance import broken_at_zero
from cvar_opt._any_model.conic.program import Program, Reply, Units
from cvar_opt._checks import Floats

# Of the size at which it would matter: a variable near 0, or terms that cancel, count as this much.
# A solver that works to 1e-4 of tol then has a factor of ten to spare.
_CANCELLED = 1e-3
_ZERO_OBJECTIVE = 1e-5  # likewise, for an objective all of whose terms are near 0
_AT_ZERO = 1e-4  # of its units: an interior point ends this near to an optimum at 0
_UNEXPLAINED = 1e-3  # of its terms: a reduced cost this large is a cost that the solver overlooked
_NEXT_UNIT = 0.1  # of the size at which it would matter: the next unit of a variable near 0


@dataclass(frozen=True, eq=False)
class Measure:
    """A point of the program, moved into its bounds, and its errors.

    Attributes
    ----------
    value, bound : float
        The objective, and the solver's bound on the optimum, or minus infinity.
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


def measure(program: Program, reply: Reply, x: Floats, units: Units | None) -> Measure:
    """Measure the point `x` of a reply, which came from a solve in these units."""
    x = np.clip(np.where(program.is_integer, np.round(x), x), *program.box)
    x = np.clip(x, program.lower, program.upper)  # if the bounds cross, let a row show it
    curved = np.zeros(len(x)) if program.P is None else program.P @ x
    moving = float(program.c @ x + curved @ x / 2)
    terms = float(np.abs(program.c) @ np.abs(x) + curved @ x / 2)
    is_at_zero = units is not None and _is_at_zero(program, x, curved, units)
    typical = units.variables if units and is_at_zero else _typical(program, np.abs(x))
    floor = np.abs(program.c) @ typical * _ZERO_OBJECTIVE
    if program.P is not None:
        floor += program.P.diagonal() @ typical**2 * _ZERO_OBJECTIVE**2
    if units and is_at_zero:
        floor = units.objective
    value = moving + program.offset
    scale = max(min(abs(moving), abs(value)), _CANCELLED * terms, float(floor))

    slacks = program.A @ x + program.b
    rows = program.slopes @ np.maximum(np.abs(x), _CANCELLED * typical)
    rows = np.maximum(np.where(program.is_bound, 0, rows), program.constants)
    rows = program.cones.units(rows, program.counts > 0)
    rows = np.where(rows > 0, rows, 1 if units is None else units.rows)
    violation = float(program.cones.violations(program.cones.divided(slacks, rows)).max(initial=0))

    variables = np.maximum(np.abs(x), _NEXT_UNIT * typical)
    bound, error = reply.bound, None
    if reply.z is not None:
        gap, overlooked = _duality_gap(program, x, reply.z, curved, slacks, variables, scale)
        variables = np.maximum(variables, np.nan_to_num(overlooked, posinf=0))
        bound, error = value - gap, gap / scale if scale else math.inf if gap else 0.0
    variables = np.where(variables > 0, variables, 1 if units is None else units.variables)
    return Measure(x, value, bound, scale, violation, error, rows, variables)


def _typical(program: Program, sizes: Floats) -> Floats:
    """Return the size at which each variable would be as large as the other terms of its rows.

    It is a geometric mean over those rows, and 0 if they have no size. A second pass gives one to
    variables whose neighbours are at 0 too.
    """
    A, (lower, upper) = program.slopes, program.box
    logs, typical = np.log(A.data), np.zeros(len(sizes))
    for _ in range(2):
        rows = A @ np.maximum(sizes, _CANCELLED * typical)
        rows = program.cones.units(np.where(program.counts, rows, program.constants), program.counts > 0)
        counted = (rows > 0) & ~program.is_bound
        weights = counted[A.row].astype(float)
        ratios = (np.log(np.where(counted, rows, 1))[A.row] - logs) * weights
        total, count = (np.bincount(A.col, each, len(sizes)) for each in (ratios, weights))
        typical = np.where(count > 0, np.exp(total / np.maximum(count, 1)), 0.0)
    return np.minimum(typical, np.maximum(np.abs(lower), np.abs(upper)))


def _duality_gap(
    program: Program, x: Floats, z: Floats, curved: Floats, slacks: Floats, sizes: Floats, scale: float
) -> tuple[float, Floats]:
    """Return the objective less the dual objective, and how far each overlooked cost might move x.

    A reduced cost that is not 0 is charged for a move of its variable's size, or up to its bound.
    """
    (lower, upper), cones = program.box, program.cones
    z = np.where(program.is_bound | ~np.isfinite(slacks), 0, z)
    z[cones.n_equal : cones.n_linear].clip(0, None, z[cones.n_equal : cones.n_linear])
    prices = program.A.data * z[program.A.row]
    reduced = program.c + curved - np.bincount(program.A.col, prices, len(x))
    terms = np.abs(program.c) + np.abs(curved) + np.bincount(program.A.col, np.abs(prices), len(x))
    room = np.where(reduced > 0, x - lower, upper - x)
    is_overlooked = (np.abs(reduced) > _UNEXPLAINED * terms) & (program.c != 0)
    far = np.minimum(np.where(is_overlooked, scale / terms if scale else np.inf, 0), room)
    moves = np.minimum(np.maximum(sizes, far), room)
    complementary = abs(float(z @ np.where(z != 0, slacks, 0)))
    return complementary + float(np.abs(reduced) @ moves), far


def _is_at_zero(program: Program, x: Floats, curved: Floats, units: Units) -> Any:
    """Tell whether the point is 0 but for the solver's error, so that it gives no sizes."""
    sizes = np.abs(x)
    if (sizes > _AT_ZERO * units.variables).any() or broken_at_zero(program).any():
        return False
    terms = np.concatenate([program.slopes @ sizes, sizes, sizes, np.abs(curved)])
    constants = np.abs(np.concatenate([program.b, program.lower, program.upper, program.c]))
    return (terms <= _AT_ZERO * constants)[constants > 0].all()
