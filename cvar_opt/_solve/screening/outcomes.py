"""Why a round did not certify, and what to solve next. `_HANDLERS` is the whole plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Indices, Mask
from cvar_opt._model.standard_form.program import Status
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening import sizing
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import entering_columns
from cvar_opt._solve.screening.limits import WorkingLimits
from cvar_opt._solve.screening.plan import Plan, Purpose, Region
from cvar_opt._solve.screening.relaxation import Answer
from cvar_opt._solve.screening.selection import Window
from cvar_opt._solve.typical_sizes import TypicalSizes

_ROUNDING = 1e-9  # a violation that is no real breach


class Outcome(Enum):
    """What stood between a round and a certificate. The first that applies counts."""

    WORST_ROWS_CHANGED = "the worst rows changed"
    BAND_TOO_NARROW = "many rows crossed"
    SCOUTED = "scouted"
    WORKING_SET_GREW = "rows, columns or limits entered"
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
        point, plan, costs = self.verdict.point, self.plan, self.verdict.offered_costs
        return entering_columns(point.model, point.x, costs, plan.columns, plan.settings)

    @cached_property
    def limits(self) -> WorkingLimits:
        """The working limits, with those that broke."""
        return self.plan.limits.with_broken(self.verdict.point, self.plan.settings)

    @property
    def gap_in_range(self) -> float:
        """The gap over how far the objective can move, which for a mean is not far."""
        if self.limits is not self.plan.limits:
            return np.inf
        result = self.verdict.certificate
        return result.relative_gap * result.scale / self.answer.range

    @cached_property
    def typical_scale(self) -> float:
        """The scale of the objective that the solver aims at, at the new point."""
        return TypicalSizes(self.verdict.point).scale(0)

    @property
    def error(self) -> float:
        """The worse of the violation, and the gap over that scale."""
        result = self.verdict.certificate
        return max(result.relative_gap * result.scale / self.typical_scale, result.violation)

    @property
    def is_held_back(self) -> bool:
        """Whether the region or the penalty stopped it, and more columns would not mend that."""
        return self.answer.at_radius or (self.answer.at_penalty and not self.entering.any())

    def outcome(self) -> Outcome:
        """Return the first that applies."""
        crossed, scouting = any(map(len, self.violators)), self.plan.purpose is Purpose.SCOUT
        if self.plan.exchanges > 0 and (crossed or scouting):
            return Outcome.WORST_ROWS_CHANGED
        if any(self.too_narrow):
            return Outcome.BAND_TOO_NARROW
        if scouting:
            return Outcome.SCOUTED
        if crossed or self.limits is not self.plan.limits or self.entering.any():
            return Outcome.WORKING_SET_GREW
        return Outcome.STALLED


def next_plan(done: Round, monitor: Monitor) -> Plan | None:
    """Plan the round after one that did not certify, or give up."""
    outcome = done.outcome()
    monitor.say(f"outcome: {outcome.value}")
    monitor.stats.outcomes[outcome.name] += 1
    return _HANDLERS[outcome](done)


def by_penalty_method(done: Round) -> Plan | None:
    """Plan to go on from a round, with a low penalty that rises gradually.

    Where the limits leave no interior, any price above some least one is optimal, or none is high
    enough. An interior point ends near the penalty, and the bound pays for the rounding of that
    price. So the lowest penalty that meets the limits within tol proves the most.
    """
    settings = done.plan.settings
    if done.verdict.certificate.violation > settings.nearly_feasible:
        return None
    region = Region(settings.lowest_penalty, done.plan.region.stretch)
    plan = replace(_moved_on(done), cap_prices=None, region=region, purpose=Purpose.FINAL)
    return replace(plan, gradual=True, retries=0)


def in_finer_units(done: Round) -> Plan:
    """Plan to refine a round's point: on the same rows and columns, in smaller steps."""
    plan, growth = done.plan, done.plan.settings.growth
    region = replace(plan.region, rescaling=plan.region.rescaling / growth)
    return replace(_on_same_rows(done), columns=plan.columns, purpose=Purpose.FINAL, region=region)


def _on_same_rows(done: Round) -> Plan:
    pairs = zip(done.plan.windows, done.bands, strict=True)
    windows = tuple(Window(old.size, band.index) for old, band in pairs)
    return replace(_moved_on(done), windows=windows, narrowed=True)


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
    sizers = sizing.sizers(point.model, plan.settings)
    counts = [each.exchange(point.model.n_variables) for each in sizers]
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


def _widen(done: Round) -> Plan:
    """Double the bands that were far too narrow, around the new point only if that is better."""
    plan, point, before = done.plan, done.verdict.point, done.plan.reference
    windows = []
    for old, band, rows, doubles in zip(
        plan.windows, done.bands, done.violators, done.too_narrow, strict=True
    ):
        size = max(old.size, len(band.index) - len(old.keep))
        windows.append(Window(2 * size if doubles else size, np.union1d(old.keep, rows)))
    plan = replace(plan, windows=tuple(windows), limits=done.limits, misses=plan.misses + 1)
    if point.objective >= before.objective or point.violation > max(before.violation, _ROUNDING):
        return plan
    return replace(plan, reference=point, columns=plan.columns | done.entering)


def _after_scouting(done: Round) -> Plan:
    """Go for the certificate, unless so much has changed that the point is still far off."""
    point, settings = done.verdict.point, done.plan.settings
    usual = max(point.model.count_free(point.x), settings.few_columns)
    is_inside = done.limits is done.plan.limits or point.violation < settings.nearly_feasible
    if is_inside and np.count_nonzero(done.entering) <= usual:
        return replace(_grow(done), purpose=Purpose.FINAL)
    pairs = zip(done.plan.windows, done.violators, strict=True)
    windows = tuple(Window(old.size, np.union1d(old.keep, rows)) for old, rows in pairs)
    return replace(_moved_on(done), windows=windows)


def _grow(done: Round) -> Plan:
    """Add the rows, columns and limits that were missed. Once, the bands may shrink instead."""
    plan, point, settings = done.plan, done.verdict.point, done.plan.settings
    sizers, n_free = sizing.sizers(point.model, settings), point.model.count_free(point.x)
    # After that one time the working sets only grow, so the rounds must end.
    narrow = not plan.narrowed and plan.purpose is not Purpose.SAMPLE
    undecided, windows = sizing.undecided_share(done.verdict, settings) if narrow else 0.0, []
    for sizer, old, band, rows in zip(
        sizers, plan.windows, done.bands, done.violators, strict=True
    ):
        size = max(sizer.least_band(n_free), settings.narrowing * len(rows))
        if narrow and sizer.is_tall:
            size = max(size, len(band.index) // settings.narrowing)
            size *= 2 if done.entering.any() else 1
            size = max(size, int(2 * undecided * sizer.profile.n_rows))
            windows.append(Window(min(size, 2 * old.size), rows))
        else:
            size = min(max(size, old.size // 2), old.size) if len(band.index) else old.size
            windows.append(Window(size, np.union1d(band.index, rows)))
    return replace(_moved_on(done), windows=tuple(windows), narrowed=plan.narrowed or narrow)


def _retry(done: Round) -> Plan | None:
    """Solve again on the same rows, as screening was not to blame, or give up."""
    plan, answer, settings = done.plan, done.answer, done.plan.settings
    most = 1 if plan.purpose is Purpose.SAMPLE else settings.most_retries
    if plan.gradual and answer.at_penalty:
        most = settings.most_gradual_retries
    is_at_highest = answer.at_penalty and plan.region.penalty >= settings.highest_penalty
    if plan.retries >= most or (is_at_highest and not answer.at_radius):
        return None
    return replace(
        _on_same_rows(done),
        region=_relaxed_region(done),
        simplex=plan.simplex and plan.retries < settings.simplex_retries,
        retries=plan.retries + 1,
    )


def _relaxed_region(done: Round) -> Region:
    """Ease whatever held a round back. If nothing did, ask for more digits."""
    plan, answer, settings, region = done.plan, done.answer, done.plan.settings, done.plan.region
    # The region is in steps, which grow with the scale. So it may have grown enough by itself.
    scale_growth = done.typical_scale / plan.typical.scale(0)
    if answer.at_radius and scale_growth**2 <= settings.growth:
        region = replace(region, stretch=region.stretch * settings.growth)
    if answer.at_penalty and region.penalty < settings.highest_penalty:
        growth = settings.gradual_growth if plan.gradual else settings.growth
        region = replace(region, penalty=region.penalty * growth)
    is_held = answer.at_radius or answer.at_penalty
    # A cap at its least value leaves no interior: its price runs away, or the solver stops short.
    ran_away = answer.highest_cap_price > settings.runaway_price and not plan.gradual
    stopped = answer.status is not Status.CONVERGED and not is_held
    if (ran_away or stopped) and len(answer.cap_pressure) and not region.cap_slack:
        region = replace(region, cap_slack=settings.cap_slack * done.verdict.certificate.tol)
    if region is plan.region and not is_held:
        region = replace(region, rescaling=region.rescaling / settings.growth)
    return region


_HANDLERS: dict[Outcome, Callable[[Round], Plan | None]] = {
    Outcome.WORST_ROWS_CHANGED: _exchange,
    Outcome.BAND_TOO_NARROW: _widen,
    Outcome.SCOUTED: _after_scouting,
    Outcome.WORKING_SET_GREW: _grow,
    Outcome.STALLED: _retry,
}
