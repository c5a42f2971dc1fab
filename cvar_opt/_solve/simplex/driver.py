"""The compiled simplex as an inner solver. It is optional at install."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._solve.simplex.kink_form import KinkForm

AVAILABLE = find_spec(f"{__package__}.kernel") is not None

#: With more free variables than this, the steps are so many that the interior point is the faster.
MOST_FREE = 100
_STEPS_FOR_FREE, _STEPS_FOR_VARIABLE = 20, 4  # several times what a solve takes
# Measured: a cold start first takes one scenario in so many, if that leaves enough of them.
_THINNING, _LEAST_THINNED = 7, 500
_WORK_BETWEEN_CHECKS = 10_000_000  # entries read between looks at the clock: some milliseconds


def solve(
    program: Program, expired: Callable[[], bool], start: Floats | None, unit: float = 1.0
) -> Result:
    """Go to an optimal vertex of a piecewise linear program, unless the clock has `expired`.

    A `start` gives the basis to restart from: that of the kinks on which it lies. `unit` is about
    the size of the variables.
    """
    x = np.minimum(np.maximum(0 if start is None else start, program.lower), program.upper)
    form, warm = KinkForm(program, x), start is not None
    rows = form.columns, form.offsets, form.weights
    if not warm and form.n_scenarios > _THINNING * _LEAST_THINNED:
        # The first steps of a cold start only find the neighbourhood, which few rows can show.
        warm = _run(form, _thinned(form), unit, False, expired)[0] is Status.CONVERGED
        form = form if warm else KinkForm(program, x)
    return form.read(*_run(form, rows, unit, warm, expired))


def _thinned(form: KinkForm) -> tuple[Floats, Floats, Floats]:
    some = np.arange(0, form.n_scenarios, _THINNING)
    kept = np.append(some, np.arange(form.n_scenarios, len(form.offsets)))
    weights = form.weights[kept]
    weights[: len(some)] *= form.weights[: form.n_scenarios].sum() / (
        weights[: len(some)].sum() or 1
    )
    return np.take(form.columns, kept, axis=1), form.offsets[kept], weights


def _run(
    form: KinkForm,
    rows: tuple[Floats, Floats, Floats],
    unit: float,
    warm: bool,
    expired: Callable[[], bool],
) -> tuple[Status, Floats, Floats, int]:
    """Run the kernel on some rows, in batches between which Python sees the clock and Ctrl-C."""
    from cvar_opt._solve.simplex.kernel import Simplex, Stop

    n_variables, n_rows = rows[0].shape
    n_x, n_scenarios = n_variables - form.n_alphas, form.n_scenarios + n_rows - len(form.offsets)
    most_free = min(MOST_FREE, n_x) + form.n_alphas
    most_steps = _STEPS_FOR_FREE * most_free + _STEPS_FOR_VARIABLE * n_x
    batch = min(_WORK_BETWEEN_CHECKS // ((n_variables + n_rows) * most_free) + 1, most_steps)
    cost, lower, upper, x = form.by_variable
    simplex = Simplex(
        *rows, cost, lower, upper, x, n_scenarios, form.n_alphas, most_free, unit, warm
    )
    stop = simplex.run(batch)
    while stop == Stop.PAUSED and simplex.steps < most_steps and not expired():
        stop = simplex.run(batch)
    shares, excess = np.empty((2, n_rows))
    simplex.finish(shares, excess)
    paused = Status.ITERATION_LIMIT if simplex.steps >= most_steps else Status.TIME_LIMIT
    statuses = paused, Status.CONVERGED, Status.UNBOUNDED, Status.TOO_DENSE, Status.BROKE_DOWN
    return statuses[stop], shares, excess, simplex.steps
