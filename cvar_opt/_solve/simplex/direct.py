"""The way in for small problems: the simplex on all rows, with no sample, band or new units."""

from collections.abc import Sequence

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats
from cvar_opt._model.lowering import Lowering
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Program, Status
from cvar_opt._model.terms.base import Part
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.typical_sizes import natural_unit

_ON_KINK = 1e-12  # in units of x: a vertex lies on its kinks but for rounding


def solve_directly(
    model: Model,
    parts: Sequence[Part],
    guess: Floats | None,
    tol: float,
    settings: Settings,
    monitor: Monitor,
) -> Verdict | None:
    """Return the verdict on the simplex's vertex, or None if it does not finish.

    `parts` are the model's terms, each whole in standard form.
    """
    constraints, n_caps = model.constraints, len(model.caps)
    lowering, unit = Lowering(model, parts, slice(None)), natural_unit(constraints)
    program = Program(
        constants=np.concatenate([lowering.constants, -constraints.rhs]),
        linear=np.concatenate([lowering.gradients, constraints.rows()]),
        blocks=tuple(lowering.blocks),
        couplings=tuple(lowering.couplings),
        lower=constraints.lower,
        upper=constraints.upper,
        alpha_bound=np.inf,
        n_caps=n_caps,
        equal=np.concatenate([np.zeros(n_caps, dtype=bool), constraints.equal]),
        penalty=np.inf,
    )
    vertex = simplex.solve(program, guess, unit, settings, monitor)
    monitor.stats.direct_solves += 1
    if monitor.verbose:
        n_rows = sum(profile.n_rows for profile in model.profiles)
        monitor.say(
            f"{n_rows:,} rows: solved on {n_rows:,} of them and {model.count_free(vertex.x):,} "
            f"variables, in {vertex.iterations} simplex steps ({vertex.status.value})"
        )
    if vertex.status is Status.UNBOUNDED and model.has_full_tail:
        monitor.suspect(None)
    if vertex.status is not Status.CONVERGED:
        return None
    terms = tuple(reading.multipliers for reading in lowering.read(vertex, vertex.x))
    dual = Dual(vertex.prices[:n_caps], vertex.prices[n_caps:], terms)
    x = model.tidy(vertex.x, unit, _ON_KINK) if len(model.kinks) else vertex.x
    return monitor.judge(Point(model, x), dual, tol)


def is_small(model: Model, settings: Settings) -> bool:
    """Tell whether there is a simplex, and it is best given the model whole."""
    if not (simplex.AVAILABLE and model.is_piecewise_linear):
        return False
    constraints, n_free = model.constraints, model.n_variables
    n_rows = len(constraints.rhs)
    for at, term in model.scenario_terms.items():
        if not term.on_host:
            return False
        n_rows += term.count_kinks(model.used[model.slices[at]])
    # A step reads the free variables' columns. Of those on a bound, only so many are likely free.
    if n_free > (likely := settings.few_columns // 2) and not len(model.kinks):
        resting = int(np.count_nonzero((constraints.lower >= 0) | (constraints.upper <= 0)))
        n_free -= max(resting - likely, 0)
    return bool(
        n_free <= settings.simplex_free
        and n_rows * model.n_variables <= settings.direct_entries
        and n_rows * n_free <= settings.direct_step_entries
    )
