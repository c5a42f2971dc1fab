"""The solves along a frontier: at even steps in the mean, or at its corners."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict, judge
from cvar_opt._certify.multipliers import overlay
from cvar_opt._certify.point import Point
from cvar_opt._data.errors import TimeLimitError, UnboundedError
from cvar_opt._data.types import Floats
from cvar_opt._model import arguments
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.risk.atoms import Mean
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solution.solution import Solution, build_solution
from cvar_opt._solve.solve import solve_by
from cvar_opt._solve.start import Start
from cvar_opt._solve.workspace import propose

# Weights for the mean, as shares of the frontier's natural slope, that break a tie in CVaR without
# leaving it. The first resolves the mean finely; the second suits a frontier that rises gently.
_TIE_BREAKERS = 1e-4, 1e-6
_SAME_MEAN = 1e-5  # of the frontier's length: what those weights can resolve
_NO_TIE = 1e-3  # of that length: a step to the next corner, on a frontier with thousands
# How good a start is, as in `Start`: the last point, and the line through the last two.
_LAST_POINT, _ON_THE_LINE, _NEAR_THE_END = 8.0, 4.0, 120.0
# Of tol: how far under the chord of its neighbours a corner must lie, and how finely to look.
_CORNER_DEPTH, _CORNER_TOL = 1e-2, 1e-3
_TINY = float(np.finfo(np.float64).tiny)


class _Place(NamedTuple):
    """A point within `gap` of the frontier, with the slope and the multipliers that found it."""

    point: Point
    mean: float
    risk: float
    gap: float
    slope: float
    dual: Dual | None


class Tracer:
    """The problems along a frontier. All have the same terms, so each knows what the last found."""

    def __init__(
        self, base: Problem, mean: Any, subject_to: Any, solver: str, tol: float, monitor: Monitor
    ) -> None:
        self.solver, self.tol, self.monitor, self.risk = solver, tol, monitor, base.terms
        self.mean = (
            Mean(base._first_risk("mean")._sample)
            if mean is None
            else arguments.read_objective(mean, "mean")
        )
        self.limits = base._limits + arguments.read_limits(subject_to)
        base = base._named_for([self.mean, *(each.limit.term for each in self.limits)])
        self.safest = base._restated(self.risk + 0 * self.mean, self.limits)
        self.boldest = self.safest._restated(0 * self.risk + self.mean, self.limits)
        self.unproven_edges = 0
        self._capped(0.0)  # refuses a clash of names before any work is done

    def points(self, count: int) -> Iterator[tuple[Solution, float]]:
        """Yield each solution with its mean."""
        solution, point, end = self._ends()
        yield solution, self._mean_at(point)

        caps, before = (
            np.linspace(max(self._mean_at(point), end.objective), end.objective, count),
            None,
        )
        for left, cap in zip(range(count - 1, 0, -1), caps[1:].tolist(), strict=True):
            self.monitor.say(f"point {count - left + 1} of {count}: max_mean={cap:.6g}")
            guess = partial(_guess, solution, point, before, left)
            start = Start(end.x, 1.0) if left == 1 else Start(point.x, _LAST_POINT, improved=guess)
            before, (solution, point) = point, self._solve(self._capped(cap), start)
            yield solution, self._mean_at(point)

    def corners(self) -> Iterator[tuple[Solution, float]]:
        """Yield the solution at each corner, with its mean."""
        model = self.safest._model
        if any(np.any(term.sizes.curvatures) for term in model.terms):
            raise ValueError(
                "With a ridge or a Quadratic the frontier is curved, and has no corners. Give "
                "n_points a number."
            )
        solution, point, end = self._ends()
        yield solution, self._mean_at(point)
        if self._mean_at(point) - end.objective <= self.tol * end.scale.of(0):
            return
        last, final = self._solve(self._capped(end.objective), Start(end.x, 1.0))
        before = self._place(point, solution.certificate.gap)
        places = self._on_frontier(before, self._place(final, last.certificate.gap))
        for here, after in pairwise(places):
            if self._depth(before, here, after) > 0:  # or else it lies inside an edge
                yield self._certified(before := here), here.mean
        yield last, self._mean_at(final)

    def _on_frontier(self, left: _Place, last: _Place) -> Iterator[_Place]:
        """Yield the points after `left` up to `last`, in order, with all corners among them.

        The least CVaR plus the mean at a chord's slope lies under that chord, or else proves it to
        be an edge (Aneja and Nair, 1979).
        """
        pending = [last]
        while pending:
            right = pending[-1]
            slope = max(right.risk - left.risk, 0) / max(left.mean - right.mean, _TINY)
            found = self._tilted(slope, self.tol * _CORNER_TOL, Start(left.point.x, _ON_THE_LINE))
            if self.monitor.expired:
                raise TimeLimitError
            if found is not None and found.feasible:
                here = self._place(found.point, found.certificate.gap, slope, found.dual)
                if right.mean < here.mean < left.mean and self._depth(left, here, right) > 0:
                    pending.append(here)
                    continue
            self.unproven_edges += found is None or not self._supports(found, left, right, slope)
            yield (left := pending.pop())

    def _supports(self, tilted: Verdict, left: _Place, right: _Place, slope: float) -> bool:
        """Tell whether the tilted bound puts a chord as near to the frontier as its ends may be."""
        chord = max(end.risk + slope * end.mean - end.gap for end in (left, right))
        return chord - tilted.certificate.lower_bound <= self.tol * tilted.point.scale.of(0)

    def _place(
        self, point: Point, gap: float, slope: float = 0.0, dual: Dual | None = None
    ) -> _Place:
        point = Point(self.safest._model, point.x, point.states)
        return _Place(point, self._mean_at(point), point.objective, max(gap, 0.0), slope, dual)

    def _depth(self, left: _Place, here: _Place, right: _Place) -> float:
        """Return how far a point lies under a chord, beyond what a solve can resolve."""
        share = (left.mean - here.mean) / (left.mean - right.mean)
        chord = left.risk + share * (right.risk - left.risk)
        resolution = self.tol * left.point.scale.of(0)
        doubt = min(left.gap + here.gap + right.gap, resolution)
        return chord - here.risk - max(doubt, _CORNER_DEPTH * resolution)

    def _certified(self, place: _Place) -> Solution:
        """Report a tilted solve as the solution under a cap, whose price is the tilt."""
        problem, dual, point = self._capped(place.mean), place.dual, place.point
        slot = problem._assembly.slots[0]
        assert dual is not None
        if slot.is_cap:
            dual = replace(dual, caps=np.insert(dual.caps, slot.index, place.slope))
        else:
            dual = replace(dual, linear=np.insert(dual.linear, slot.index, place.slope))
        verdict = self._judge(Point(problem._model, point.x, point.states), dual)
        if not verdict.certificate.optimal:
            return self._solve(problem, Start(point.x, 1.0))[0]
        monitor, name = self.monitor.aside(), "native" if self.solver == "auto" else self.solver
        monitor.record(verdict, estimated=True)
        return build_solution(problem, verdict, name, tuple(monitor.history))

    def _ends(self) -> tuple[Solution, Point, Point]:
        """Return the first solution with its point, and a point of least mean."""
        solution, point = self._solve(self.safest, None)
        try:
            end = self._solve(self.boldest, None)[1]
        except UnboundedError:
            raise UnboundedError(
                "The frontier has no end, as the mean has no minimum. Set lower and upper."
            ) from None
        return *self._break_tie(solution, point, end), end

    def _tilted(self, slope: float, tol: float, start: Start) -> Verdict | None:
        """Minimise the risk plus so much of the mean."""
        problem = self.safest._restated(self.risk + slope * self.mean, self.limits)
        return propose(problem._model, self.solver, tol, self.monitor.aside(), start)

    def _judge(self, point: Point, dual: Dual) -> Verdict:
        return judge(point, dual, self.tol, lambda: self.monitor.expired)

    def _solve(self, problem: Problem, start: Start | None) -> tuple[Solution, Point]:
        return solve_by(problem, self.solver, self.tol, self.monitor, start)

    def _capped(self, cap: float) -> Problem:
        return self.safest._restated(
            self.safest.terms, (arguments.mean_cap(self.mean, cap), *self.limits)
        )

    def _mean_at(self, point: Point) -> float:
        return Point(self.boldest._model, point.x, point.states).objective

    def _break_tie(self, solution: Solution, point: Point, end: Point) -> tuple[Solution, Point]:
        """Return the point of least mean among those of least CVaR.

        A light weight on the mean finds it. It stands if the first point's bound certifies it.
        """
        model, first = self.safest._model, self._mean_at(point)
        if (length := first - end.objective) <= self.tol * end.scale.of(0):
            return solution, point
        dual = overlay(self.safest, Dual.read_off(point), solution.multipliers)
        start = Start(point.x, 1.0, _reduced_costs(solution), dual.caps, states=point.states)
        for share in _TIE_BREAKERS:
            slope = share * point.scale.of(0) / length
            found = self._tilted(slope, self.tol * _TIE_BREAKERS[0], start)
            if (
                found is None
                or (gain := (first - self._mean_at(found.point)) / length) < _SAME_MEAN
            ):
                break
            for other in [end] * (gain > 1 - _SAME_MEAN) + [found.point]:
                verdict = self._judge(Point(model, other.x, other.states), dual)
                if verdict.certificate.optimal:
                    return build_solution(
                        self.safest, verdict, solution.solver, solution.history
                    ), verdict.point
            if gain < _NO_TIE:
                break
        return solution, point


def _reduced_costs(solution: Solution) -> Floats:
    prices = solution.shadow_prices
    return prices.get("lower", 0.0) + prices.get("upper", np.zeros(len(solution.x)))


def _guess(solution: Solution, last: Point, before: Point | None, left: int) -> Start:
    """Continue the line through the last two points. Linear losses follow it without a pass."""
    pairs = zip(last.states, before.states if before else (), strict=False)
    states = tuple(filter(None, (state.extrapolated(earlier) for state, earlier in pairs)))
    if before is None or len(states) < len(last.states):
        return Start(last.x, _LAST_POINT, _reduced_costs(solution))
    x = 2 * last.x - before.x
    slots = zip(
        solution.problem._assembly.slots, np.asarray(solution.multipliers.caps), strict=True
    )
    prices = np.array([price for slot, price in slots if slot.is_cap])
    coarseness = _ON_THE_LINE + _NEAR_THE_END / left**2  # it bends most sharply near the least mean
    return Start(x, coarseness, _reduced_costs(solution), prices, states=states)
