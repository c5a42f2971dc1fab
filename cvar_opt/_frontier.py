"""The efficient frontier between the least CVaR and the least mean."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from cvar_opt._certificate import judge
from cvar_opt._certificate.dual import Dual
from cvar_opt._checks import Floats, check_count
from cvar_opt._errors import ConvergenceWarning, TimeLimitError, UnboundedError
from cvar_opt._portfolio import portfolio_problem
from cvar_opt._problem import Problem, arguments
from cvar_opt._problem.point import Point
from cvar_opt._solution import Solution, build_solution
from cvar_opt._solution.multipliers import overlay
from cvar_opt._solvers import propose, solve_by, start_monitor
from cvar_opt._solvers.monitor import Monitor
from cvar_opt._solvers.native.start import Start
from cvar_opt._terms.algebra import Expression
from cvar_opt._terms.risk import Mean

# Weights for the mean, as shares of the frontier's natural slope, that break a tie in CVaR without
# leaving it. The first resolves the mean finely; the second suits a frontier that rises gently.
_TIE_BREAKERS = 1e-4, 1e-6
_SAME_MEAN = 1e-5  # of the frontier's length: what those weights can resolve
_NO_TIE = 1e-3  # of that length: a step to the next corner, on a frontier with thousands
# How good a start is, as in `Start`: the last point, and the line through the last two.
_LAST_POINT, _ON_THE_LINE, _NEAR_THE_END = 8.0, 4.0, 120.0

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Frontier(Sequence[Solution]):
    """A sequence of certified solutions, from the least CVaR to the least mean."""

    _points: tuple[Solution, ...]
    _means: tuple[float, ...]

    @property
    def means(self) -> np.ndarray:
        """Each point's mean loss, or its value of the term that was given as `mean`."""
        return np.array(self._means)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "Frontier": ...
    def __getitem__(self, index: int | slice) -> "Solution | Frontier":
        if isinstance(index, slice):
            return Frontier(self._points[index], self._means[index])
        return self._points[index]

    def __len__(self) -> int:
        return len(self._points)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each point: mean, cvar, value_at_risk, optimal, and then the weights."""
        import pandas as pd

        figures = [(one.cvar, one.value_at_risk, one.certificate.optimal) for one in self]
        table = pd.DataFrame(figures, columns=["cvar", "value_at_risk", "optimal"])
        table.insert(0, "mean", self.means)
        return pd.concat([table, pd.DataFrame([one.weights for one in self])], axis=1)

    def __repr__(self) -> str:
        lines = [
            f"{place:5} {self._means[place]:12.6g} {one.cvar:12.6g} {np.count_nonzero(one.x):7} "
            f"{one.certificate.optimal!s:>8}"
            for place, one in enumerate(self)
        ]
        return "\n".join(["point         mean         cvar  assets  optimal", *lines])


def efficient_frontier(
    losses: Any,
    beta: float = 0.95,
    *,
    n_points: int = 20,
    sample_weight: Any = None,
    l2: Any = 0.0,
    lower: Any = 0.0,
    upper: Any = None,
    budget: float | None = 1.0,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    max_cvar: Any = None,
    mean: Expression | None = None,
    subject_to: Any = None,
    solver: str = "auto",
    tol: float = 1e-7,
    time_limit: float | None = None,
    verbose: bool = False,
) -> Frontier:
    """Trace the least CVaR for each mean loss, from the least CVaR of all to the least mean.

    Each point after the first is `minimize_cvar` with a `max_mean`, evenly spaced, and has its own
    certificate. Its ``shadow_prices["max_mean"]`` is the frontier's slope. If several portfolios
    tie for the least CVaR, the first point is the one with the least mean.

    Parameters
    ----------
    n_points : int, default 20
        At least 2.
    mean : a term, optional
        What to trade against CVaR in place of the scenarios' mean, such as ``Linear(-forecast)``,
        or that plus fees. Larger is worse.
    subject_to : list or dict of limits, optional
        As in `minimize`. They hold at every point.
    time_limit : float, optional
        Seconds for the whole frontier. When they run out, the points so far come with a warning.
    losses, beta, and the rest
        As in `minimize_cvar`.

    Returns
    -------
    A sequence of `Solution`. It prints as a table, ``to_frame()`` gives a DataFrame, and
    ``means`` each point's mean, or its value of the term `mean`.

    Examples
    --------
    >>> efficient_frontier([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, n_points=3)
    point         mean         cvar  assets  optimal
        0     0.666667      1.33333       2     True
        1     0.583333      1.66667       2     True
        2          0.5            2       1     True
    """
    n_points = check_count(n_points, "n_points", minimum=2)
    monitor = start_monitor(time_limit, verbose)
    problem = portfolio_problem(
        losses, beta, sample_weight=sample_weight, l2=l2, lower=lower, upper=upper, budget=budget,
        A_ub=A_ub, b_ub=b_ub, A_eq=A_eq, b_eq=b_eq, max_cvar=max_cvar,
    )  # fmt: skip
    tracer = _Tracer(problem, mean, subject_to, solver, tol, monitor)
    found = []
    try:
        for solution, value in tracer.points(n_points):
            found.append((solution, value))
    except TimeLimitError:
        if not found:
            raise
        message = f"time_limit={time_limit:g} ran out after {len(found)} of {n_points} points."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    solutions, means = zip(*found, strict=True)
    return Frontier(solutions, means)


class _Tracer:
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
        self._capped(0.0)  # refuses a clash of names before any work is done

    def points(self, count: int) -> Iterator[tuple[Solution, float]]:
        """Yield each solution with its mean."""
        solution, point = self._solve(self.safest, None)
        try:
            end = self._solve(self.boldest, None)[1]
        except UnboundedError:
            raise UnboundedError(
                "The frontier has no end, as the mean has no minimum. Set lower and upper."
            ) from None
        solution, point = self._break_tie(solution, point, end)
        yield solution, self._mean_at(point)

        caps, before = (
            np.linspace(max(self._mean_at(point), end.objective), end.objective, count),
            None,
        )
        for left, cap in zip(range(count - 1, 0, -1), caps[1:].tolist(), strict=True):
            self.monitor.say(f"point {count - left + 1} of {count}: max_mean={cap:.6g}")
            start = Start(end.x, 1.0) if left == 1 else _guess(solution, point, before, left)
            before, (solution, point) = point, self._solve(self._capped(cap), start)
            yield solution, self._mean_at(point)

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
            tilted = self.safest._restated(
                self.risk + share * point.scale.of(0) / length * self.mean, self.limits
            )
            found = propose(
                tilted, self.solver, self.tol * _TIE_BREAKERS[0], self.monitor.aside(), start
            )
            if (
                found is None
                or (gain := (first - self._mean_at(found.point)) / length) < _SAME_MEAN
            ):
                break
            for other in [end] * (gain > 1 - _SAME_MEAN) + [found.point]:
                verdict = judge(Point(model, other.x, other.states), dual, self.tol)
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
