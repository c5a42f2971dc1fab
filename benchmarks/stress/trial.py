"""Run one case on one solver, and hold what it claims against the reference."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np

import cvar_opt as co
from benchmarks.stress.appeal import appeal
from benchmarks.stress.cases import Case
from benchmarks.stress.definitions import Floats
from benchmarks.stress.reference import Reference
from cvar_opt._solve import native
from cvar_opt._solve.simplex import driver as simplex

HANG_SECONDS = 60


@dataclass(frozen=True)
class Trial:
    """The outcome ("optimal", "infeasible", "unbounded" or "undecided"), and any fault in it.

    A `dispute` is what the first reference held against it. It is a `fault` if the more exact one
    upholds it. It was `screened` if a round on the problem itself froze rows or held columns.
    """

    outcome: str
    fault: str
    dispute: str
    seconds: float
    screened: bool


def run_trial(case: Case, reference: Reference, solver: str, verbose: bool = False) -> Trial:
    """Solve the case in its awkward units."""
    start, guess = time.process_time(), _warm_start(case, reference)
    result: co.Solution | Exception
    with _watching(case.simplex) as screened:
        try:
            result = co.solve(
                case.problem(),
                solver=solver,
                time_limit=HANG_SECONDS,
                warm_start=None if guess is None else guess * case.units,
                verbose=verbose,
            )
        except Exception as error:  # a warning too
            result = error
    seconds = time.process_time() - start
    outcome, dispute = _assess(case, reference, result)
    fault = dispute
    if dispute and outcome != "unbounded":  # that dispute is not about the reference's point
        fault = _assess(case, appeal(case.statement, reference), result)[1]
    is_hang = seconds > HANG_SECONDS / 2
    return Trial(outcome, "hang" if is_hang else fault, dispute, seconds, any(screened))


def _assess(case: Case, reference: Reference, result: co.Solution | Exception) -> tuple[str, str]:
    """Return the outcome, and what the reference holds against it."""
    if isinstance(result, co.Solution):
        outcome = "optimal" if result.certificate.optimal else "undecided"
        return outcome, _fault(case, reference, result)
    if isinstance(result, co.InfeasibleError):
        wrong = reference.x is not None or reference.status == "unbounded"
        return "infeasible", "wrong verdict" * wrong
    if isinstance(result, co.UnboundedError):
        return "unbounded", "wrong verdict" * (reference.status in ("optimal", "infeasible"))
    return "undecided", "" if isinstance(result, co.SolveError) else f"crash: {result!r}"


@contextmanager
def _watching(with_simplex: bool) -> Iterator[list[bool]]:
    """Make warnings errors, and note for each of the solver's rounds whether it screened."""
    play, screened = native._play, []

    def watched(plan: Any, tol: float, monitor: Any) -> Any:
        done, model = play(plan, tol, monitor), plan.reference.model
        counts = (profile.n_rows for profile in model.profiles)
        terms = zip(plan.windows, done.bands, counts, strict=True)
        frozen = any(max(window.size, len(band.index)) < count for window, band, count in terms)
        held = ~plan.columns & (model.constraints.lower < model.constraints.upper)
        screened.append(not monitor.is_aside and bool(frozen or held.any()))
        return done

    with (
        warnings.catch_warnings(),
        patch.object(native, "_play", watched),
        patch.object(simplex, "AVAILABLE", simplex.AVAILABLE and with_simplex),
    ):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", co.ConvergenceWarning)
        yield screened


def _warm_start(case: Case, reference: Reference) -> Floats | None:
    """A good start is at or near the optimum, a poor one anywhere near, and a wild one far off."""
    rng, d = np.random.default_rng([2, case.seed]), case.statement.n_variables
    if case.start == "none":
        return None
    if case.start == "good" and reference.x is not None:
        return np.asarray(reference.x * (1 + rng.choice([0, 1e-6, 1e-2]) * rng.normal(size=d)))
    if case.start == "wild":
        return np.asarray(rng.standard_cauchy(d) * 10 ** rng.uniform(2, 9))
    return rng.normal(size=d)


def _fault(case: Case, reference: Reference, solution: co.Solution) -> str:
    """The reference's point is feasible, so the optimum is no higher than its objective."""
    found, certificate = case.statement.measure(solution.x / case.units), solution.certificate
    if certificate.optimal and (found.breach > 1e-6 or reference.status == "unbounded"):
        return "false optimal"
    if reference.objective is None:
        finite = certificate.lower_bound > -np.inf
        return "invalid bound" * bool(reference.status == "unbounded" and finite)
    highest = reference.objective + 1e-13 * (case.shift + abs(reference.objective))
    if certificate.lower_bound / case.scale - case.shift > highest + 1e-8 * found.spread:
        return "invalid bound"
    beaten = found.objective > highest + 2e-7 * found.spread
    return "false optimal" * bool(certificate.optimal and beaten)
