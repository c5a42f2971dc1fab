"""The native solver: an inner solver on a band of rows, and working sets of columns and limits.

Screening only ever proposes. The one way to finish is that the judge passes the full problem.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cvar_opt._certify.judge import Verdict, verdict_on
from cvar_opt._certify.point import Point
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Result, Status
from cvar_opt._solve.inspection import by_own_multipliers
from cvar_opt._solve.interior_point.mehrotra import interior_point
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening import finishing, sizing
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.cuts import start_from_cuts
from cvar_opt._solve.screening.drawdown_cuts import start_from_many_cuts
from cvar_opt._solve.screening.goal import set_goal
from cvar_opt._solve.screening.outcomes import Round, by_penalty_method, in_finer_units, next_plan
from cvar_opt._solve.screening.plan import Plan, Purpose, first_plan
from cvar_opt._solve.screening.relaxation import Relaxation
from cvar_opt._solve.screening.start import Start, cold_start
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.simplex.direct import is_small, propose


def never(_: Verdict) -> bool:
    """Accept no verdict short of an optimal one."""
    return False


class Rounds:
    """Solves a model to `tol`. Afterwards, `bands` are those of the round that certified it."""

    def __init__(self, tol: float, settings: Settings, monitor: Monitor) -> None:
        self.tol, self.settings, self.monitor = tol, settings, monitor
        self.bands: tuple[Band, ...] | None = None

    def solve(
        self, model: Model, start: Start | None, suffices: Callable[[Verdict], bool] = never
    ) -> Verdict:
        """Return the first verdict that is optimal or `suffices`, or else the best one."""
        settings, monitor = self.settings, self.monitor
        if start is None or start.doubtful:  # cuts cost little beside the bands of a poor start
            start = self._start_from_many_cuts(model) or start
        start = start or start_from_cuts(model, settings, monitor) or self._sampled_start(model)
        best = proof = None
        for done in islice(self._final_rounds(model, start), settings.most_rounds):
            monitor.record(verdict := done.verdict)
            if verdict.certificate.optimal:
                return self._finished(self._refined(done))
            if suffices(verdict):
                return verdict
            best = verdict if best is None or verdict.better_than(best) else best
            proof = verdict if verdict.tighter_than(proof) else proof
            if done.is_held_back:  # before any round that only loosens the region or the penalty
                monitor.suspect(None if monitor.is_auxiliary else best)
        if best is None or proof is None or not best.feasible or monitor.expired:
            verdict = by_own_multipliers(start.point(model), self.tol, monitor)
            best = verdict if best is None or verdict.better_than(best) else best
            proof = verdict if proof is None or verdict.tighter_than(proof) else proof
        verdict = verdict_on(best.point, proof.lagrangian, self.tol)
        if verdict.certificate.optimal:
            return verdict
        return finishing.by_sparse_multipliers(best, monitor) or verdict

    def _final_rounds(self, model: Model, start: Start) -> Iterator[Round]:
        """Play the rounds. If they give up near a feasible point, go on by the penalty method."""
        closest, monitor = None, self.monitor
        for done in self._rounds(model, start, Purpose.FINAL):
            yield done
            closest = done if closest is None or done.error < closest.error else closest
        plan = None if closest is None or monitor.expired else by_penalty_method(closest)
        while plan is not None and (retry := self._play_in_time(plan)):
            yield retry
            plan = None if monitor.expired else next_plan(retry, monitor)

    def _rounds(self, model: Model, start: Start, purpose: Purpose) -> Iterator[Round]:
        """Solve a relaxation, check the answer on the whole, learn from the outcome, and repeat."""
        monitor = self.monitor
        plan = None if monitor.expired else first_plan(model, start, purpose, self.settings)
        while plan is not None and (done := self._play_in_time(plan)):
            yield done
            plan = None if monitor.expired else next_plan(done, monitor)
            if start.doubtful and not monitor.expired and (not plan or plan.misses or plan.retries):
                # The units and the region come from the start, so no retry mends a wild one.
                start = self._sampled_start(model)
                plan = first_plan(model, start, purpose, self.settings)

    def _play_in_time(self, plan: Plan) -> Round | None:
        """Return None if the time runs out before a solver has a point."""
        with self.monitor.while_in_time():
            return None if self.monitor.expired else self._play(plan)
        return None

    def _play(self, plan: Plan) -> Round:
        """Solve one plan's relaxation, and let the judge see the answer."""
        relaxation, monitor = Relaxation(plan), self.monitor
        goal = set_goal(relaxation, plan.purpose, self.tol * plan.region.rescaling**0.5)
        if plan.bands is not None:  # they serve one round, and the next cuts its own
            plan = replace(plan, bands=None)
        result = self._by_simplex(relaxation)
        if result is None:
            plan = replace(plan, simplex=False)
            result = interior_point(relaxation.program, goal, monitor.countdown())
            monitor.stats.iterations += result.iterations
            monitor.say(f"{relaxation}, in {result.iterations} iterations ({result.status.value})")
        self._count(relaxation)
        answer = relaxation.answer(result, goal.target)
        monitor.estimate(answer.trace)
        # No multipliers can balance the columns that a scout has yet to free.
        hasty = plan.purpose is Purpose.SCOUT and not plan.columns.all()
        verdict = monitor.judge(Point(plan.reference.model, answer.x), answer.dual, self.tol, hasty)
        if plan.purpose is Purpose.FINAL and not verdict.certificate.optimal:
            verdict = finishing.at_exact_zero(verdict, self.settings, monitor)
        return Round(plan, relaxation.bands, answer, verdict)

    def _by_simplex(self, relaxation: Relaxation) -> Result | None:
        """Restart from the basis of the reference point, if the plan is to try the simplex."""
        if not (relaxation.plan.simplex and len(relaxation.steps)):
            return None
        reference, monitor = np.zeros(len(relaxation.program.lower)), self.monitor
        prices = relaxation.cap_prices
        settings = replace(self.settings, most_tied=np.inf)  # a band's ties are merged already
        n_own = len(reference) - len(relaxation.steps)
        settings = replace(
            settings, simplex_free=settings.simplex_free + min(n_own, settings.most_own)
        )
        result = simplex.solve(relaxation.program, reference, 1.0, settings, monitor, prices)
        monitor.say(f"{relaxation}, in {result.iterations} simplex steps ({result.status.value})")
        return result if result.status in (Status.CONVERGED, Status.TIME_LIMIT) else None

    def _count(self, relaxation: Relaxation) -> None:
        stats = self.monitor.stats
        stats.rounds += 1
        stats.reused_bands += relaxation.plan.bands is not None
        if not self.monitor.is_auxiliary:
            stats.screened_rounds += relaxation.is_screened
            stats.note(relaxation.size)

    def _refined(self, done: Round) -> Round:
        """Play one more round if the verifier, in exact arithmetic, might not pass the point."""
        again = (
            None if finishing.is_clear(done.verdict) else self._play_in_time(in_finer_units(done))
        )
        if again is None:
            return done
        self.monitor.record(again.verdict)
        return again if finishing.is_clear(again.verdict) else done

    def _finished(self, done: Round) -> Verdict:
        """Tidy an optimal point and its prices, by steps that keep it optimal."""
        self.bands, settings = done.bands, self.settings
        verdict = finishing.inside_rows(finishing.snapped(done.verdict, settings))
        if self.monitor.is_auxiliary:
            return verdict
        finer = Rounds(self.tol * settings.loosened_tol, settings, self.monitor.auxiliary())
        return finishing.at_least_prices(verdict, done.answer, settings, self.monitor, finer.solve)

    def _start_from_many_cuts(self, model: Model) -> Start | None:
        settings, monitor = self.settings, self.monitor

        def solve(master: Model, start: Start) -> Verdict:
            alone = monitor.auxiliary().for_seconds(np.inf)  # so that it raises no suspicion
            return Rounds(settings.cut_error / 10, settings, alone).solve(master, start)

        return start_from_many_cuts(model, settings, monitor, solve)

    def _sampled_start(self, model: Model) -> Start:
        """Solve a sample of the rows loosely, starting in turn from a sample of the sample."""
        settings, monitor = self.settings, self.monitor
        sample, coarseness = sizing.sample(model, settings)
        if sample is model or monitor.expired:
            return cold_start(model, settings)
        monitor.stats.samples += 1
        tol = sizing.sample_tolerance(sample, settings)
        loose = Rounds(tol, settings, monitor.auxiliary(monitor.verbose))
        if is_small(sample, settings):
            vertex = propose(sample, {}, None, None, settings, loose.monitor)
            if vertex and (found := vertex.judged(tol, loose.monitor)).certificate.optimal:
                return Start(found.x, coarseness, found.offered_costs, found.dual.caps)
        return replace(loose._improved(sample, self._sampled_start(sample)), coarseness=coarseness)

    def _improved(self, sample: Model, start: Start) -> Start:
        """Return the best start that a few rounds on a sample give."""
        settings = self.settings
        if start.undecided >= settings.mostly_undecided:
            return start
        for done in islice(
            self._rounds(sample, start, Purpose.SAMPLE), settings.most_sample_rounds
        ):
            verdict, gap = done.verdict, done.gap_in_range / self.tol
            if done.answer.at_radius and not any(done.too_narrow) and sample.has_full_tail:
                self.monitor.suspect(None)
            if self.monitor.expired and not verdict.feasible:
                break  # the start will be the answer
            if verdict.certificate.lower_bound == -np.inf:
                continue  # the sample may well be unbounded, and its point far astray
            point, costs, prices = verdict.point, verdict.offered_costs, verdict.dual.caps
            is_usable = gap < settings.usable_sample_gap
            if is_usable or point.objective < Point(sample, start.x).objective:
                undecided = sizing.undecided_share(verdict, settings)
                start = Start(point.x, 1.0, costs, prices, undecided)
            if gap <= settings.final_sample_gap:
                break
        return start
