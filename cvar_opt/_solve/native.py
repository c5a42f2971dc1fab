"""The native solver: an inner solver on a band of rows, and working sets of columns and limits.

Screening only ever proposes. The one way to finish is that the judge passes the full problem.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cvar_opt._certify.judge import Verdict, judge, verdict_on
from cvar_opt._certify.point import Point
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.direct import solve_directly
from cvar_opt._solve.equilibration import Equilibrated
from cvar_opt._solve.finishing import purified
from cvar_opt._solve.interior_point.mehrotra import interior_point
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening import sizing
from cvar_opt._solve.screening.cuts import start_from_cuts
from cvar_opt._solve.screening.goal import set_goal
from cvar_opt._solve.screening.outcomes import (
    RUNAWAY_PRICE,
    Round,
    by_penalty_method,
    next_plan,
)
from cvar_opt._solve.screening.plan import Plan, Purpose
from cvar_opt._solve.screening.relaxation import Answer, Relaxation
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.start import Start, by_inspection, cold_start, first_verdict

_MOST_ROUNDS = 200  # the working sets grow geometrically, so this is only a guard
_MOST_SAMPLE_ROUNDS = 6
_SNAP_TOLERANCE = 1e-10  # in units of x: a thousandth of the default tol, so it costs no gap
# In multiples of a sample's tolerance: a gap at which its point is worth keeping, and is final.
_USABLE_GAP, _FINAL_GAP = 100, 5
_MOSTLY_UNDECIDED = 0.5  # of a sample's rows: the band will then be every row, whatever it says
_CLEAR = 0.5  # of tol, where the scale is all rounding: the judge's own rounding may be the rest
_DUST = 1e-5  # in units of x: where a gap of 1e-10 leaves a position whose cost is a square
_BREACH = 1e-12  # of a row's size: more than the rounding of a sum of thousands of terms
_LOOSENING = 1e-3  # of a cap's scale: far more than tol, and less than the way to the next vertex


def solve_native(
    model: Model,
    tol: float,
    start: Start | None,
    monitor: Monitor,
    suffices: Callable[[Verdict], bool] = lambda _: False,
) -> Verdict:
    """Return the first verdict that is optimal or `suffices`, or else the best point and bound."""
    guess = None if start is None else start.x
    quick = by_inspection(model, tol) or solve_directly(model, tol, guess, monitor)
    if quick is not None and (_is_clear(quick) or not model.has_choice or suffices(quick)):
        monitor.record(quick, estimated=True)
        return quick
    if mixed := Equilibrated.of(model):
        scaled = _solve_in_rounds(
            mixed.scaled, tol, mixed.start(start), monitor, lambda at: suffices(mixed.verdict(at))
        )
        found = mixed.verdict(scaled)
    else:
        found = _solve_in_rounds(model, tol, start, monitor, suffices)
    passed = quick is not None and quick.certificate.optimal
    return quick if quick and passed and not _is_clear(found) else found


def _is_clear(verdict: Verdict) -> bool:
    """Tell whether a point is optimal by a margin that exact arithmetic would leave."""
    result = verdict.certificate
    is_close = result.relative_gap > _CLEAR * result.tol and verdict.point.scale.is_rounding(0)
    return result.optimal and not is_close


def _solve_in_rounds(
    model: Model,
    tol: float,
    start: Start | None,
    monitor: Monitor,
    suffices: Callable[[Verdict], bool],
) -> Verdict:
    start = start.improved() if start and start.improved else start
    start = start or start_from_cuts(model, monitor) or _sampled_start(model, monitor)
    best = proof = passed = None
    for done in islice(_final_rounds(model, start, tol, monitor), _MOST_ROUNDS):
        monitor.record(verdict := done.verdict)
        if passed is not None and not _is_clear(verdict):
            return passed
        if verdict.certificate.optimal and not _is_clear(verdict):
            passed = verdict  # one more round may widen its margin
        elif verdict.certificate.optimal:
            return _with_least_prices(_inside_rows(_tidied(verdict)), done.answer, monitor)
        if suffices(verdict):
            return verdict
        best = verdict if best is None or verdict.better_than(best) else best
        proof = verdict if verdict.tighter_than(proof) else proof
        if done.is_held_back:  # before any round that only loosens the region or the penalty
            monitor.suspect(None if monitor.is_aside else best)
    if passed is not None:
        return passed
    if best is None or proof is None or not best.feasible or monitor.expired:
        verdict = first_verdict(start.point(model), tol, lambda: monitor.expired)
        best = verdict if best is None or verdict.better_than(best) else best
        proof = verdict if proof is None or verdict.tighter_than(proof) else proof
    verdict = verdict_on(best.point, proof.lagrangian, tol)
    return verdict if verdict.certificate.optimal else purified(best, monitor) or verdict


def _final_rounds(model: Model, start: Start, tol: float, monitor: Monitor) -> Iterator[Round]:
    """Play the rounds. If they give up close to a feasible point, go on by the penalty method."""
    closest = None
    for done in _rounds(model, start, Purpose.FINAL, tol, monitor):
        yield done
        closest = done if closest is None or done.error < closest.error else closest
    plan = None if closest is None or monitor.expired else by_penalty_method(closest)
    while plan is not None and not monitor.expired:
        yield (done := _play(plan, tol, monitor))
        plan = None if monitor.expired else next_plan(done, monitor)


def _rounds(
    model: Model, start: Start, purpose: Purpose, tol: float, monitor: Monitor
) -> Iterator[Round]:
    """Solve a relaxation, check the answer on the whole, learn from the outcome, and repeat."""
    plan = None if monitor.expired else Plan.first(model, start, purpose)
    while plan is not None and not monitor.expired:
        done = _play(plan, tol, monitor)
        yield done
        plan = None if monitor.expired else next_plan(done, monitor)
        if start.doubtful and not monitor.expired and (not plan or plan.misses or plan.retries):
            # The units and the region come from the start, so no retry mends a wild one.
            start = _sampled_start(model, monitor)
            plan = Plan.first(model, start, purpose)


def _play(plan: Plan, tol: float, monitor: Monitor) -> Round:
    """Solve one plan's relaxation, and let the judge see the answer."""
    relaxation = Relaxation(plan)
    goal = set_goal(relaxation, plan.purpose, tol * plan.region.rescaling**0.5)
    result = None
    if plan.simplex and len(relaxation.steps):
        result = simplex.solve(relaxation.program, lambda: monitor.expired, 0 * relaxation.steps)
        monitor.say(f"{relaxation}, in {result.iterations} simplex steps ({result.status.value})")
        if result.status not in (Status.CONVERGED, Status.TIME_LIMIT):
            result, plan = None, replace(plan, simplex=False)
    if result is None:
        result = interior_point(relaxation.program, goal, monitor.countdown())
        monitor.say(f"{relaxation}, in {result.iterations} iterations ({result.status.value})")
    answer = relaxation.answer(result, goal.target)
    monitor.estimate(answer.trace)
    point = Point(plan.reference.model, answer.x)
    verdict = judge(point, answer.dual, tol, lambda: monitor.expired)
    if plan.purpose is Purpose.FINAL and not verdict.certificate.optimal:
        verdict = _without_dust(verdict, monitor)
    return Round(plan, relaxation.bands, answer, verdict)


def _without_dust(verdict: Verdict, monitor: Monitor) -> Verdict:
    """Put x exactly on an optimum at which the objective or a cap vanishes, if that certifies.

    Near such an optimum the scale shrinks with the gap, so no point that is only close will do.
    """
    point, tol = verdict.point, verdict.certificate.tol
    if not any(point.guess.is_at_zero(output) for output in range(len(point.model.mix))):
        return verdict
    points = [point.model.tidy(point.x, point.guess.unit, _DUST)]
    if point.guess.is_at_zero(0) and not point.model.constraints.forced_size:
        points.append(0 * point.x)  # its positions cancel, and holding nothing is as good
    for x in points:
        again = judge(Point(point.model, x), verdict.offered.dual, tol, lambda: monitor.expired)
        if again.certificate.optimal:
            return again
    return verdict


def _tidied(verdict: Verdict) -> Verdict:
    """Put whatever is a hair from a bound or a kink on it, if the point stays optimal."""
    model, x, unit = verdict.point.model, verdict.point.x, verdict.point.guess.unit
    room = model.distance_to_kinks(x) / unit
    if not ((room > 0) & (room < _SNAP_TOLERANCE)).any():
        return verdict
    point = Point(model, model.tidy(x, unit, _SNAP_TOLERANCE))
    snapped = verdict_on(point, verdict.lagrangian, verdict.certificate.tol)
    return snapped if snapped.certificate.optimal else verdict


def _inside_rows(verdict: Verdict) -> Verdict:
    """Take back what snapping to the bounds cost an inequality, if the point stays optimal."""
    point, constraints = verdict.point, verdict.point.model.constraints
    if verdict.certificate.violation <= _BREACH or constraints.equal.all():
        return verdict
    errors, sizes = constraints.matrix @ point.x - constraints.rhs, constraints.row_sizes(point.x)
    if not (errors > _BREACH * sizes).any():
        return verdict
    binding = constraints.equal | (errors > -verdict.certificate.violation * sizes)
    mobility = np.minimum(point.model.distance_to_kinks(point.x), np.abs(point.x))
    moved = Point(point.model, constraints.restore(point.x, mobility, binding))
    mended = verdict_on(moved, verdict.lagrangian, verdict.certificate.tol)
    is_better = mended.certificate.violation <= verdict.certificate.violation
    return mended if is_better and _is_clear(mended) else verdict


def _with_least_prices(verdict: Verdict, answer: Answer, monitor: Monitor) -> Verdict:
    """Price a cap that is at its least value by what loosening it would gain.

    Any higher price is as valid there, and an interior point ends among the high ones.
    """
    point, model, tol = verdict.point, verdict.point.model, verdict.certificate.tol
    binding = np.flatnonzero(point.cap_slack < answer.cap_pressure).tolist()
    at_zero = any(point.guess.is_at_zero(1 + cap) for cap in binding)
    if monitor.is_aside or not (at_zero or answer.highest_cap_price > RUNAWAY_PRICE):
        return verdict
    room = [_LOOSENING * point.guess.scale(1 + cap) for cap in range(len(model.caps))]
    start = Start(point.x, 1.0, states=point.states)
    loosened = solve_native(
        replace(model, caps=model.caps + room), tol / 100, start, monitor.aside()
    )
    repriced = judge(point, loosened.dual, tol)
    return repriced if repriced.certificate.optimal else verdict


def _sampled_start(model: Model, monitor: Monitor) -> Start:
    """Solve a sample of the rows loosely, starting in turn from a sample of the sample."""
    sample, coarseness = sizing.sample(model)
    if sample is model or monitor.expired:
        return cold_start(model)
    tol, aside = sizing.sample_tolerance(sample), monitor.aside(monitor.verbose)
    if (quick := solve_directly(sample, tol, None, aside)) and quick.certificate.optimal:
        return Start(quick.point.x, coarseness, quick.offered_costs, quick.dual.caps)
    start = _sampled_start(sample, monitor)
    if start.undecided < _MOSTLY_UNDECIDED:
        rounds = _rounds(sample, start, Purpose.SAMPLE, tol, aside)
        for done in islice(rounds, _MOST_SAMPLE_ROUNDS):
            verdict, gap = done.verdict, done.gap_in_reach / tol
            if done.answer.at_radius and not any(done.too_narrow) and sizing.shows_a_ray(sample):
                monitor.suspect(None)
            if verdict.certificate.lower_bound == -np.inf:
                continue  # the sample may well be unbounded, and its point far astray
            if gap < _USABLE_GAP or verdict.point.objective < Point(sample, start.x).objective:
                undecided = sizing.undecided_share(verdict)
                start = Start(
                    verdict.point.x, 1.0, verdict.offered_costs, verdict.dual.caps, undecided
                )
            if gap <= _FINAL_GAP:
                break
    return replace(start, coarseness=coarseness)
