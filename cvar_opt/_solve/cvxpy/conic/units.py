"""Units for the rows and columns of a user's cone program, of which only the numbers are known.

With no point to go by, they bring those numbers as near to 1 as they can be, by least squares on
their logarithms (Curtis and Reid, 1972). A change of the user's units only shifts that fit, so the
solver sees the same numbers in any units, to a factor of 2, and says the same of an infeasible one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.cvxpy.conic.program import ConeProgram, ConeUnits

# Weights in the fit, where a coefficient of a constraint has 1. The objective settles only what the
# constraints leave open, since a term of it may be negligible on purpose.
_OBJECTIVE_WEIGHT, _IGNORED = 1e-2, 1e-6
# A coefficient this far under the fit is taken for rounding noise, and left out of the next fit.
# Constants this near to the one that sets the size of x count too.
_NEAR = math.log(1e3)
_MOST_FITS, _FEW = 4, 0.01  # so few noisy coefficients do not move a fit
_ROUNDING = 1e-10  # of a coefficient: what is left when a million like it cancel
_FIT_TOLERANCE, _MOST_STEPS = 1e-10, 1_000  # a fit usually takes under 100 steps
_EXTREME = 1e6  # Clarabel's own equilibration spans 1e4, and beyond this it often stalls
_LARGEST_COST = 1e8  # beyond the inverse of its tolerance, Clarabel finds rays that are not there
_INTEGER_OBJECTIVE = 1e-2  # of its largest term: a search stops at an absolute gap, often of 1e-6


def balanced_units(
    program: ConeProgram,
    check_time: Callable[..., None],
    *,
    widest: bool = False,
    is_noisy: bool = False,
) -> ConeUnits:
    """Return units in which the coefficients, and the constants that set x's size, are near 1.

    Those are the largest constants that keep x from 0, since x is at least that large. If 0 is
    feasible they are the middle ones, unless a quadratic objective stops x sooner. With `widest`
    they are the largest of all.

    Where coefficients disagree, the fit cannot tell which is rounding noise. With `is_noisy` it
    takes those that are tiny as written, beside the others of their variable.

    `check_time` is called between the steps of each fit, and may raise.
    """
    design, logs, weights, is_constant, is_forcing = _entries(program)
    if is_noisy:
        largest = program.slopes.max(axis=0).toarray().ravel()[program.columns]
        weights[np.flatnonzero(program.slopes.data < _ROUNDING * largest)] = _IGNORED
    for _ in range(_MOST_FITS):
        residuals = logs + design @ _fit(design, logs, weights, check_time)
        is_noise = (residuals < -_NEAR) & ~is_constant & (weights > _IGNORED)
        weights[is_noise] = _IGNORED
        if is_noise.sum() <= _FEW * len(logs):
            break
    if is_constant.any():
        if is_forcing.any() and not widest:
            counts = is_forcing & (residuals >= residuals[is_forcing].max() - _NEAR)
        else:
            level = np.quantile(residuals[is_constant], 1 if widest else 0.5, method="lower")
            counts = np.abs(residuals - level) <= _NEAR
        weights[is_constant & ~counts] = _IGNORED
    fitted = _fit(design, logs, weights, check_time)[: len(program.c)]
    if program.P is not None and program.c.any() and not (is_forcing.any() or widest):
        by_curvature = _fit(design, logs, np.where(is_constant, _IGNORED, weights), check_time)
        fitted = min(fitted, by_curvature[: len(fitted)], key=np.sum)
    return units_for(program, np.exp(fitted), None)


def is_extreme(program: ConeProgram) -> bool:
    """Tell whether some number is so large that a solve as written would be time lost."""
    numbers = program.slopes.data, program.constants, np.abs(program.c)
    return any(each.max(initial=0) > _EXTREME for each in numbers)


def units_for(program: ConeProgram, variables: Floats, objective: float | None) -> ConeUnits:
    """Return the units that go with these sizes of the variables, as powers of 2, which are exact.

    Each row has that of its largest term, and so has the objective unless it is given one.
    """
    variables, rows = _power_of_two(variables), program.constants.copy()
    np.maximum.at(rows, program.rows, program.slopes.data * variables[program.columns])
    rows = program.cones.units(_power_of_two(rows), program.counts > 0)
    terms = np.abs(program.c) * variables
    if program.P is not None:
        terms += program.P.diagonal() * variables**2
    if objective is None:
        objective = terms.max() * (_INTEGER_OBJECTIVE if program.is_integer.any() else 1)
    objective = max(objective, terms.max() / _LARGEST_COST)
    # An integer keeps its unit. If it is large its coefficients are small, so all else grows.
    growth = 1 / _power_of_two(np.sqrt(variables[program.is_integer].max(initial=1)))
    variables = np.where(program.is_integer, 1, growth * variables)
    rows = growth * np.where(rows > 0, rows, 1)
    return ConeUnits(variables, rows, float(growth * _power_of_two(objective or 1.0)))


def hides_a_limit(program: ConeProgram, units: ConeUnits) -> bool:
    """Tell whether some constant is too far out for a solve in these units to meet it."""
    extent = np.maximum(*(np.abs(np.nan_to_num(side, posinf=0, neginf=0)) for side in program.box))
    terms = program.slopes @ units.variables
    far = np.append(extent / units.variables, program.constants[terms > 0] / terms[terms > 0])
    return bool(far.max() > math.exp(_NEAR))


def _entries(program: ConeProgram) -> tuple[sparse.csr_array, Floats, Floats, Any, Any]:
    """List the program's numbers: how the units move the logarithm of each, and that logarithm.

    The unknowns are the logarithms of the units of the variables, the rows and the objective. Also
    return the weights, and mark the constants of rows with variables, and those that rule out 0.
    """
    A, cones, (m, n) = program.A, program.cones, program.A.shape
    columns = sparse.eye_array(n, n + m + 1, format="csr")
    led, leaders, shares = cones.leaders
    rows = sparse.csr_array((shares, (led, n + leaders)), (m, n + m + 1))
    objective = sparse.eye_array(1, n + m + 1, k=n + m, format="csr")
    costs = np.flatnonzero(program.c)
    curvatures = np.zeros(n) if program.P is None else program.P.diagonal()
    curved = np.flatnonzero(curvatures)
    given = np.flatnonzero(program.constants)
    is_broken = np.zeros(m)
    is_broken[cones.starts] = program.excludes_zero
    sides = np.append(program.lower, program.upper)
    bounded = np.flatnonzero(np.isfinite(sides) & (sides != 0))
    raised, least = _floors_of_logarithms(program)

    parts = [
        (columns[program.columns] - rows[program.rows], A.data, 1.0),
        (columns[costs] - objective[0 * costs], program.c[costs], _OBJECTIVE_WEIGHT),
        (2 * columns[curved] - objective[0 * curved], curvatures[curved], _OBJECTIVE_WEIGHT),
        (-rows[given], program.b[given], 1.0),
        (-columns[bounded % n], sides[bounded], 1.0),
        (-rows[raised], least, 1.0),
    ]
    others = np.zeros(A.nnz + len(costs) + len(curved), dtype=bool)
    is_constant = np.concatenate([others, program.counts[given] > 0, bounded >= 0, raised >= 0])
    excludes = (sides[bounded] > 0) == (bounded < n)
    is_forcing = np.concatenate(
        [others, cones.over_cone(is_broken)[given] > 0, excludes, raised >= 0]
    )
    return (
        sparse.vstack([design for design, _, _ in parts], format="csr"),
        np.log(np.abs(np.concatenate([values for _, values, _ in parts]))),
        np.concatenate([np.full(len(values), weight) for _, values, weight in parts]),
        is_constant,
        is_constant & is_forcing,
    )


def _floors_of_logarithms(program: ConeProgram) -> tuple[Indices, Floats]:
    """Return the rows whose logarithm is held up, and the size that this gives each.

    In ``sum(log(w)) >= 100`` the constant is a logarithm, and w has to be near ``exp(100 / n)``.
    """
    A, b, x = program.A, program.b, program.cones.exponentials
    x = x[(program.counts[x] == 1) & (program.counts[x + 1] == 0) & (program.counts[x + 2] > 0)]
    is_log = np.isin(np.arange(A.shape[1]), program.columns[np.isin(program.rows, x)])
    is_floor = (program.slopes @ ~is_log == 0) & (np.arange(len(b)) < program.cones.n_linear)
    entries = is_floor[program.rows] & (A.data > 0)
    levels = np.full(A.shape[1], -np.inf)
    shares = -b / (program.slopes @ np.ones(A.shape[1]))
    np.maximum.at(levels, program.columns[entries], shares[program.rows[entries]])
    least = b[x + 1] * np.exp((A @ levels + b)[x] / b[x + 1])
    is_held = np.isfinite(least) & (least > 0)
    return x[is_held] + 2, least[is_held]


def _fit(
    design: sparse.csr_array, logs: Floats, weights: Floats, check_time: Callable[..., None]
) -> Floats:
    """Minimise ``weights @ (logs + design @ unknowns) ** 2``."""
    check_time()
    weighted = design.T @ sparse.diags_array(weights)
    normal = sparse.csr_array(weighted @ design)
    diagonal = normal.diagonal()
    jacobi = sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1))
    return cg(
        normal,
        -(weighted @ logs),
        rtol=_FIT_TOLERANCE,
        maxiter=_MOST_STEPS,
        M=jacobi,
        callback=check_time,
    )[0]


def _power_of_two(sizes: Any) -> Any:
    return np.where(sizes > 0, np.exp2(np.round(np.log2(np.where(sizes > 0, sizes, 1)))), 0.0)
