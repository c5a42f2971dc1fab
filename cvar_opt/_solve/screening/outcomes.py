"""Why a round did not certify, and what to solve next. `_HANDLERS` is the whole plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._data.types import Indices, Mask
from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening import sizing
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import FEW, count_free, entering_columns
from cvar_opt._solve.screening.limits import WorkingLimits
from cvar_opt._solve.screening.plan import Plan, Purpose
from cvar_opt._solve.screening.relaxation import Answer
from cvar_opt._solve.screening.selection import Window
from cvar_opt._solve.screening.units import Region

_MOST_RETRIES = 6  # at `_GROWTH` each, they span the twelve digits that float64 can use
_GROWTH = 100.0  # of the trust region, the penalty or the precision, in one retry
_HIGHEST_PENALTY = 1e10  # beyond this a price only magnifies rounding
# The penalty method starts just above ordinary prices, and reaches the highest in 13 steps.
_LOWEST_PENALTY, _GRADUAL_GROWTH, _MOST_GRADUAL_RETRIES = 10.0, 5.0, 18
_OVERSHOOT = 1.3  # of the penalty that would leave a breach of exactly tol
RUNAWAY_PRICE = 100.0  # of a cap, in units in which prices are near 1
_TENFOLD = 10.0  # a change of scale that does a remedy's work, being the square root of its growth
_NARROWING = 6  # the band after a scout is this much smaller, and this many times its violators
_NEARLY_FEASIBLE = 0.05  # mending a smaller violation moves x less than a band is wide
_ROUNDING = 1e-9  # a violation that is no real breach


class Outcome(Enum):
    """What stood between a round and a certificate. The first that applies counts."""

    WORST_ROWS_CHANGED = "the worst rows changed"
    BAND_TOO_NARROW = "many rows crossed"
    SCOUTED = "scouted"
    LIMITS_BROKEN = "limits broke"
    ROWS_CROSSED = "rows crossed"
    COLUMNS_ENTERED = "columns entered"
    TRUST_REGION_HIT = "trust region hit"
    PENALTY_HIT = "penalty hit"
    STOPPED_SHORT = "the inner solver stopped short"
    STALLED = "stalled"


@dataclass(frozen=True, eq=False)
class Round:
    """A plan, and what came of it."""

    plan: Plan
    bands: tuple[Band, ...]
    answer: Answer
    verdict: Verdict

    @cached_property
    def _crossings(self) -> list[tuple[Indices, bool]]:
        point, model = self.verdict.point, self.verdict.point.model
        # The objective's values have a say, and those of the caps that are broken or priced.
        binding = model.mix[np.append(True, point.cap_slack < self.answer.cap_pressure)].any(axis=0)
        return [
            band.violators(state, reading, binding[part])
            for band, state, reading, part in zip(
                self.bands, point.states, self.answer.readings, model.slices, strict=True
            )
        ]

    @property
    def violators(self) -> list[Indices]:
        """For each term, the frozen rows that changed sides."""
        return [rows for rows, _ in self._crossings]

    @property
    def too_narrow(self) -> list[bool]:
        """For each term, whether those are many."""
        return [not few for _, few in self._crossings]

    @cached_property
    def entering(self) -> Mask:
        """The held variables to free."""
        point = self.verdict.point
        return entering_columns(point.model, point.x, self.verdict.offered_costs, self.plan.columns)

    @cached_property
    def limits(self) -> WorkingLimits:
        """The working limits, with those that broke."""
        return self.plan.limits.with_broken(self.verdict.point)

    @property
    def gap_in_reach(self) -> float:
        """The gap over how far the objective can move, which for a mean is not far."""
        if self.limits is not self.plan.limits:
            return np.inf
        result = self.verdict.certificate
        return result.relative_gap * result.scale / self.answer.reach

    @property
    def error(self) -> float:
        """The worse of the violation, and the gap over the scale that the solver aims at."""
        result, scale = self.verdict.certificate, self.verdict.point.guess.scale(0)
        return max(result.relative_gap * result.scale / scale, result.violation)

    @property
    def is_held_back(self) -> bool:
        """Whether the region or the penalty stopped it, and more columns would not mend that."""
        return self.answer.at_radius or (self.answer.at_penalty and not self.entering.any())

    @property
    def is_at_rounding(self) -> bool:
        """Whether two points in turn were as exact as they can be, and still proved no bound."""
        unproved = self.verdict.certificate.lower_bound == -np.inf and not self.is_held_back
        points = self.plan.reference, self.verdict.point
        return unproved and self.plan.retries > 1 and all(at.scale.is_rounding(0) for at in points)

    def outcome(self) -> Outcome:
        """Return the first that applies."""
        crossed, scouting = any(map(len, self.violators)), self.plan.purpose is Purpose.SCOUT
        applies = {
            Outcome.WORST_ROWS_CHANGED: self.plan.exchanges > 0 and (crossed or scouting),
            Outcome.BAND_TOO_NARROW: any(self.too_narrow),
            Outcome.SCOUTED: scouting,
            Outcome.LIMITS_BROKEN: self.limits is not self.plan.limits,
            Outcome.ROWS_CROSSED: crossed,
            Outcome.COLUMNS_ENTERED: self.entering.any(),
            Outcome.TRUST_REGION_HIT: self.answer.at_radius,
            Outcome.PENALTY_HIT: self.answer.at_penalty,
            Outcome.STOPPED_SHORT: self.answer.status is not Status.CONVERGED,
        }
        return next((outcome for outcome, holds in applies.items() if holds), Outcome.STALLED)


def next_plan(done: Round, monitor: Monitor) -> Plan | None:
    """Plan the round after one that did not certify, or give up."""
    outcome = done.outcome()
    monitor.say(f"outcome: {outcome.value}")
    return _HANDLERS[outcome](done)


def by_penalty_method(done: Round) -> Plan | None:
    """Plan to go on from a round, with a low penalty that rises gradually.

    Where the limits leave no interior, any price above some least one is optimal, or none is high
    enough. An interior point ends near the penalty, and the bound pays for the rounding of that
    price. So the lowest penalty that meets the limits within tol proves the most.
    """
    if done.verdict.certificate.violation > _NEARLY_FEASIBLE or done.is_at_rounding:
        return None
    region = Region(stretch=done.plan.region.stretch, penalty=_LOWEST_PENALTY)
    plan = replace(_moved_on(done), cap_prices=None, region=region, purpose=Purpose.FINAL)
    return replace(plan, gradual=True, retries=0)


def _moved_on(done: Round) -> Plan:
    """Return the same plan around the new point, with the columns and limits it asks for."""
    return replace(
        done.plan,
        reference=done.verdict.point,
        columns=done.plan.columns | done.entering,
        limits=done.limits,
        cap_prices=done.answer.dual.caps,
    )


def _exchange(done: Round) -> Plan:
    """Keep the rows that carry weight, and swap the others for the worst at the new point."""
    point, plan = done.verdict.point, done.plan
    counts = [each.exchange(point.model.n_variables) for each in sizing.sizers(point.model)]
    close = sum(map(len, done.violators)) < sum(counts) / 4 or plan.exchanges == 1
    windows = list(plan.windows)
    for term, state in point.scenario_states.items():
        support = done.bands[term].support(done.answer.readings[term])
        worst = state.worst_rows(counts[term] + close * (len(support) // 2))
        windows[term] = Window(plan.windows[term].size, np.union1d(support, worst))
    return replace(
        plan,
        reference=point,
        windows=tuple(windows),
        purpose=Purpose.FINAL if close else Purpose.SCOUT,
        exchanges=plan.exchanges - 1,
        narrowed=True,
    )


def _widen(done: Round) -> Plan | None:
    """Double the bands that were far too narrow, around the new point only if that is better."""
    plan, point, before = done.plan, done.verdict.point, done.plan.reference
    windows = tuple(
        Window(
            (1 + wider) * max(old.size, len(band.index) - len(old.keep)), np.union1d(old.keep, rows)
        )
        for old, band, rows, wider in zip(
            plan.windows, done.bands, done.violators, done.too_narrow, strict=True
        )
    )
    plan = replace(plan, windows=windows, limits=done.limits, misses=plan.misses + 1)
    if point.objective >= before.objective or point.violation > max(before.violation, _ROUNDING):
        return plan
    plan = replace(plan, reference=point, columns=plan.columns | done.entering)
    return _retry(done, plan, _stretched) if done.answer.at_radius else plan


def _after_scouting(done: Round) -> Plan:
    """Go for the certificate, unless so much has changed that the point is still far off."""
    point = done.verdict.point
    many = np.count_nonzero(done.entering) > max(count_free(point.model, point.x), FEW)
    if not many and (done.limits is done.plan.limits or point.violation < _NEARLY_FEASIBLE):
        return replace(_grow(done), purpose=Purpose.FINAL)
    pairs = zip(done.plan.windows, done.violators, strict=True)
    windows = tuple(Window(old.size, np.union1d(old.keep, rows)) for old, rows in pairs)
    return replace(_moved_on(done), windows=windows)


def _grow(done: Round) -> Plan:
    """Add the rows, columns and limits that were missed. Once, the bands may shrink instead."""
    plan, point = done.plan, done.verdict.point
    sizers, n_free = sizing.sizers(point.model), count_free(point.model, point.x)
    # After that one time the working sets only grow, so the rounds must end.
    narrow = not plan.narrowed and plan.purpose is not Purpose.SAMPLE
    undecided, windows = sizing.undecided_share(done.verdict) if narrow else 0.0, []
    for sizer, old, band, rows in zip(
        sizers, plan.windows, done.bands, done.violators, strict=True
    ):
        size = max(sizer.least_band(n_free), _NARROWING * len(rows))
        if narrow and sizer.is_tall:
            size = max(size, len(band.index) // _NARROWING) * (2 if done.entering.any() else 1)
            size = max(size, int(2 * undecided * sizer.profile.n_rows))
            windows.append(Window(min(size, 2 * old.size), rows))
        else:
            size = min(max(size, old.size // 2), old.size) if len(band.index) else old.size
            windows.append(Window(size, np.union1d(band.index, rows)))
    return replace(_moved_on(done), windows=tuple(windows), narrowed=plan.narrowed or narrow)


def _stretched(done: Round, plan: Plan) -> Plan:
    # The region grows with the scale too, so it needs no help if that has grown tenfold.
    return (
        plan
        if _scale_growth(done) > _TENFOLD
        else _with_region(plan, stretch=plan.region.stretch * _GROWTH)
    )


def _rescaled(done: Round, plan: Plan) -> Plan:
    # The units shrink with the scale too, so they need no help if that has fallen tenfold.
    if _scale_growth(done) < 1 / _TENFOLD or plan.region is not done.plan.region:
        return plan
    return _with_region(plan, rescaling=plan.region.rescaling / _GROWTH)


def _loosened(done: Round, plan: Plan) -> Plan:
    # An interior point needs an interior, which caps that leave a single point do not have.
    if len(done.answer.cap_pressure) and not plan.region.cap_slack:
        return _with_cap_slack(done, plan)
    return _rescaled(done, plan)


def _with_cap_slack(done: Round, plan: Plan) -> Plan:
    return _with_region(plan, cap_slack=done.verdict.certificate.tol / 4)


def _retry(done: Round, plan: Plan, remedy: Callable[[Round, Plan], Plan] | None) -> Plan | None:
    """Solve again with a remedy, and with those that the caps' prices call for; or give up."""
    answer, region = done.answer, plan.region
    highest = region.penalty >= _HIGHEST_PENALTY
    hopeless = answer.at_penalty and highest and not answer.at_radius
    most = _MOST_GRADUAL_RETRIES if plan.gradual and answer.at_penalty else _MOST_RETRIES
    hopeless |= done.is_at_rounding
    if hopeless or plan.retries >= (1 if plan.purpose is Purpose.SAMPLE else most):
        return None
    if answer.at_penalty and not highest:
        growth = _gradual_growth(done) if plan.gradual else _GROWTH
        plan = _with_region(plan, penalty=growth * region.penalty)
    if answer.highest_cap_price > RUNAWAY_PRICE and not (region.cap_slack or plan.gradual):
        # A cap at its least value leaves no interior, and its price runs away. Some of the
        # tolerance, spent on the cap, restores one.
        plan = _with_cap_slack(done, plan)
    return replace(remedy(done, plan) if remedy else plan, retries=plan.retries + 1)


def _gradual_growth(done: Round) -> float:
    """Aim just inside tol. At a smooth cap's least value, a breach falls as the price squared."""
    result = done.verdict.certificate
    needed = _OVERSHOOT * (result.violation / result.tol) ** 0.5
    return min(max(needed, _OVERSHOOT), _GRADUAL_GROWTH)


def _again(remedy: Callable[[Round, Plan], Plan] | None) -> Callable[[Round], Plan | None]:
    """Return the handler that retries on the same rows, as screening was not to blame."""

    def handler(done: Round) -> Plan | None:
        pairs = zip(done.plan.windows, done.bands, strict=True)
        windows = tuple(Window(old.size, band.index) for old, band in pairs)
        by_simplex = done.plan.simplex and done.plan.retries < 2  # then the other solver has a turn
        return _retry(
            done,
            replace(_moved_on(done), windows=windows, narrowed=True, simplex=by_simplex),
            remedy,
        )

    return handler


def _with_region(plan: Plan, **changes: float) -> Plan:
    return replace(plan, region=replace(plan.region, **changes))


def _scale_growth(done: Round) -> float:
    return done.verdict.point.guess.scale(0) / done.plan.reference.guess.scale(0)


_HANDLERS: dict[Outcome, Callable[[Round], Plan | None]] = {
    Outcome.WORST_ROWS_CHANGED: _exchange,
    Outcome.BAND_TOO_NARROW: _widen,
    Outcome.SCOUTED: _after_scouting,
    Outcome.LIMITS_BROKEN: _grow,
    Outcome.ROWS_CROSSED: _grow,
    Outcome.COLUMNS_ENTERED: _grow,
    Outcome.TRUST_REGION_HIT: _again(_stretched),
    Outcome.PENALTY_HIT: _again(None),
    Outcome.STOPPED_SHORT: _again(_loosened),
    Outcome.STALLED: _again(_rescaled),
}
