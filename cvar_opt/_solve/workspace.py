"""Hand a convex model to one solver."""

import math

from cvar_opt._certify.judge import Verdict
from cvar_opt._model.model import Model
from cvar_opt._solve.equilibration import Equilibrated
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.native import solve_native
from cvar_opt._solve.start import Start

# Clarabel certifies few of the problems that the native solver leaves, so its turn is kept short.
_FALLBACK_SECONDS = 10.0
_FALLBACK_ENTRIES = 700_000  # it takes about that long for this many


def propose(
    model: Model, solver: str, tol: float, monitor: Monitor, start: Start | None
) -> Verdict | None:
    """Return the verdict on one solver's best point, or None if it gave none."""
    if solver in ("auto", "native"):
        return solve_native(model, tol, start, monitor)
    from cvar_opt._solve.cvxpy.external import solve_external  # CVXPY is slow to import

    if (mixed := Equilibrated.of(model)) is None:
        return solve_external(model, solver, tol, monitor)
    found = solve_external(mixed.scaled, solver, tol, monitor)
    return found and mixed.verdict(found)


def second_opinion(model: Model, solver: str, tol: float, monitor: Monitor) -> Verdict | None:
    """Under "auto", let Clarabel try a small model that the native solver did not certify."""
    terms = model.scenario_terms.values()
    small = sum(term.n_entries if term.on_host else math.inf for term in terms) <= _FALLBACK_ENTRIES
    if solver != "auto" or not small or monitor.expired:
        return None
    return propose(model, "clarabel", tol, monitor.for_seconds(_FALLBACK_SECONDS), None)
