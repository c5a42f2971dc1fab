"""The compiled simplex as an inner solver. It is optional at install."""

from contextlib import suppress
from functools import partial

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex.kink_form import KinkForm, Vertex, kink_form, read_vertex
from cvar_opt._solve.simplex.segments import Segments
from cvar_opt._solve.simplex.working_rows import descend

AVAILABLE = False
with suppress(ModuleNotFoundError):
    from cvar_opt._solve.simplex.kernel import Simplex, Stop

    AVAILABLE = True

_ENDINGS = Status.CONVERGED, Status.UNBOUNDED, Status.TOO_DENSE, Status.BROKE_DOWN  # as in `Stop`


def solve(
    program: Program,
    start: Floats | None,
    unit: float,
    settings: Settings,
    monitor: Monitor,
    cap_prices: Floats | None = None,
) -> Result:
    """Go to an optimal vertex of a piecewise linear program, unless the time runs out.

    A `start` gives the basis to restart from: that of the kinks on which it lies. `unit` is about
    the size of the variables, and `cap_prices` are a guess.
    """
    segments = Segments.of(program)
    form, warm = kink_form(program, segments), start is not None
    x = np.zeros(len(program.lower)) if start is None else start
    x = segments.split(x) if segments else x
    vertex = descend(
        form, x, warm, cap_prices, partial(run_kernel, unit, settings, monitor), settings
    )
    return read_vertex(program, segments, vertex)


def run_kernel(
    unit: float,
    settings: Settings,
    monitor: Monitor,
    form: KinkForm,
    x: Floats,
    warm: bool,
    cap_prices: Floats | None,
) -> Vertex:
    """Run the kernel, in batches between which Python sees the clock and Ctrl-C."""
    simplex = Simplex(form, x, cap_prices, settings.simplex_free)
    most_steps = settings.steps_for_free * simplex.most_free * (1 + form.n_caps)
    most_steps += settings.steps_for_variable * len(x)
    batch = min(settings.work_between_checks // simplex.work_in_step + 1, most_steps)
    simplex.start(unit, warm, batch * simplex.most_free)  # its steps have few free variables
    stop = simplex.run(batch)
    while stop == Stop.PAUSED and simplex.steps < most_steps and not monitor.expired:
        stop = simplex.run(batch)
    monitor.stats.pivots += simplex.steps
    paused = Status.ITERATION_LIMIT if simplex.steps >= most_steps else Status.TIME_LIMIT
    return Vertex((paused, *_ENDINGS)[stop], *simplex.finish(), simplex.steps)
