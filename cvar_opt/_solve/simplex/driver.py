"""The compiled simplex as an inner solver. It is optional at install."""

from importlib.util import find_spec

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex.kink_form import KinkForm

AVAILABLE = find_spec(f"{__package__}.kernel") is not None


def solve(
    program: Program, start: Floats | None, unit: float, settings: Settings, monitor: Monitor
) -> Result:
    """Go to an optimal vertex of a piecewise linear program, unless the time runs out.

    A `start` gives the basis to restart from: that of the kinks on which it lies. `unit` is about
    the size of the variables.
    """
    x = np.minimum(np.maximum(0 if start is None else start, program.lower), program.upper)
    form, warm = KinkForm(program, x), start is not None
    rows = form.columns, form.offsets, form.weights
    if not warm and form.n_scenarios > settings.thinning * settings.least_thinned:
        # The first steps of a cold start only find the neighbourhood, which few rows can show.
        warm = (
            _run(form, _thinned(form, settings.thinning), unit, False, settings, monitor)[0]
            is Status.CONVERGED
        )
        form = form if warm else KinkForm(program, x)
    return form.read(*_run(form, rows, unit, warm, settings, monitor))


def _thinned(form: KinkForm, stride: int) -> tuple[Floats, Floats, Floats]:
    some = np.arange(0, form.n_scenarios, stride)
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
    settings: Settings,
    monitor: Monitor,
) -> tuple[Status, Floats, Floats, int]:
    """Run the kernel on some rows, in batches between which Python sees the clock and Ctrl-C."""
    from cvar_opt._solve.simplex.kernel import Simplex, Stop

    n_variables, n_rows = rows[0].shape
    n_x, n_scenarios = n_variables - form.n_alphas, form.n_scenarios + n_rows - len(form.offsets)
    most_free = min(settings.simplex_free, n_x) + form.n_alphas
    most_steps = settings.steps_for_free * most_free + settings.steps_for_variable * n_x
    batch = min(
        settings.work_between_checks // ((n_variables + n_rows) * most_free) + 1, most_steps
    )
    cost, lower, upper, x = form.by_variable
    simplex = Simplex(
        *rows, cost, lower, upper, x, n_scenarios, form.n_alphas, most_free, unit, warm
    )
    stop = simplex.run(batch)
    while stop == Stop.PAUSED and simplex.steps < most_steps and not monitor.expired:
        stop = simplex.run(batch)
    shares, excess = np.empty((2, n_rows))
    simplex.finish(shares, excess)
    monitor.stats.pivots += simplex.steps
    paused = Status.ITERATION_LIMIT if simplex.steps >= most_steps else Status.TIME_LIMIT
    statuses = paused, Status.CONVERGED, Status.UNBOUNDED, Status.TOO_DENSE, Status.BROKE_DOWN
    return statuses[stop], shares, excess, simplex.steps
