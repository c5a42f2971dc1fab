"""The last resort: multipliers without the trace that an interior point leaves on every row.

A free variable needs a gradient of exactly zero. Where few rows decide the optimum, theirs cannot
cancel what the traces add to it.
"""

from dataclasses import replace
from typing import Any

from cvar_opt._certify.judge import Verdict, judge
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.start import first_verdict

_TRACE = 1e-6  # of the largest tail weight: ten times the default tol, which bounds the barrier's


def purified(verdict: Verdict, monitor: Monitor) -> Verdict | None:
    """Certify a point by the weights that can be read off it, or by its own less their traces."""
    if monitor.expired or not verdict.feasible:
        return None
    point, dual, tol = verdict.point, verdict.offered.dual, verdict.certificate.tol
    found = first_verdict(point, tol, lambda: monitor.expired)
    if not found.certificate.optimal:
        pairs = zip(point.model.terms, dual.terms, strict=True)
        terms = tuple(_without_traces(own) if term.has_rows else own for term, own in pairs)
        found = judge(point, replace(dual, terms=terms), tol, lambda: monitor.expired)
    return found if found.certificate.optimal else None


def _without_traces(weights: Any) -> Any:
    tails = (
        tail.replaced(tail.values * (tail.values > _TRACE * tail.values.max(initial=0)))
        if tail and tail.backend.on_host
        else tail
        for tail in weights.tails
    )
    return replace(weights, tails=tuple(tails))
