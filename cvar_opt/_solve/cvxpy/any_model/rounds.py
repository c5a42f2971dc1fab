"""The loop: solve on merged rows, check on all of them, and split the groups that straddle."""

import math

import cvxpy as cp
import numpy as np

from cvar_opt._data.errors import TimeLimitError
from cvar_opt._data.rows.partition import Merged, Partition
from cvar_opt._solve.cvxpy.any_model.check import Check, check_point
from cvar_opt._solve.cvxpy.any_model.relaxation import adopt, relax
from cvar_opt._solve.cvxpy.any_model.result import Outcome, outcome_of
from cvar_opt._solve.cvxpy.any_model.template import Template
from cvar_opt._solve.cvxpy.conic.backend import Answer, SolverBackend, out_of_time

# Measured: a larger sample or finer bands cost more than the rounds that they save.
_SAMPLE_PER_COLUMN, _LEAST_SAMPLE = 8, 200
_ALONE_PER_COLUMN, _LEAST_ALONE = 0.3, 12
_NEARLY_BINDING = 0.1  # of a cap's size: about the error of a CVaR on the sample
_MOST_ROUNDS = 100  # several times what any solve has taken
_MOST_SHARE = 0.5  # of the rows: two more rounds of this size cost as much as the rows themselves
# The trust region starts at a few times the model's own size, and ends where rounding swamps that.
_RADII = 10.0 ** np.arange(1, 13, 2)
_MAY_BE_UNBOUNDED = cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE


class GroupedRounds:
    """The state of one solve: each tail's groups, and the best point and bound."""

    def __init__(self, template: Template, backend: SolverBackend) -> None:
        self.count = 0
        self._template, self._backend = template, backend
        self._partitions = [Partition.one_group(len(tail.weights)) for tail in template.tails]
        self._radii = list(_RADII)
        self._kinks = [kink for tail in template.tails for kink in tail.rows.all_kinks()]
        self._bound = -math.inf
        self._best: Check | None = None

    def run(self) -> Outcome | None:
        """Return how the solve ended, or None if only the model as written can settle it."""
        try:
            outcome = self._converge()
        except (cp.SolverError, TimeLimitError) as error:
            self._backend.monitor.say(str(error))
            outcome = None
        if outcome or not self._backend.monitor.expired:
            return outcome
        return self.at_time_limit()

    def at_time_limit(self) -> Outcome:
        """Return the best feasible point so far, or raise `TimeLimitError`."""
        if self._best is None:
            raise out_of_time(self._backend.monitor)
        return self._outcome(cp.USER_LIMIT, self._best)

    def _converge(self) -> Outcome | None:
        self._start_from_sample()
        while self._may_go_on():
            answer, check = self._solve(self._merged())
            if answer.status == cp.INFEASIBLE:  # and the model allows no more than this did
                return outcome_of(answer, self._backend.tol)
            if answer.status in _MAY_BE_UNBOUNDED and self._refine_far_out(answer):
                continue
            if check is None or answer.point is None or answer.status == cp.USER_LIMIT:
                return None
            self._bound = max(self._bound, answer.point.bound)
            if check.is_exact(self._backend.tol) or not self._refine(check):
                # Whatever the round still misses is the solver's own error.
                is_met = (
                    check.is_feasible(self._backend.tol) and abs(check.gap) <= self._backend.tol
                )
                return self._outcome(answer.status if is_met else cp.OPTIMAL_INACCURATE, check)
        return None

    def _outcome(self, status: str, check: Check) -> Outcome:
        is_feasible = check.is_feasible(self._backend.tol)
        solver = self._backend.name
        return Outcome(status, check.solution, solver, check.objective, self._bound, is_feasible)

    def _start_from_sample(self) -> None:
        """Group the rows by where they lie at a sample's optimum, which bounds nothing."""
        if self._backend.monitor.expired:
            return
        samples = [
            tail.sample(max(_SAMPLE_PER_COLUMN * tail.n_columns, _LEAST_SAMPLE))
            for tail in self._template.tails
        ]
        _, check = self._solve(samples, kind="sampled rows")
        if check:
            self._refine(check, _NEARLY_BINDING)

    def _refine_far_out(self, unbounded: Answer) -> bool:
        """Split the groups where an unbounded relaxation leads, and tell whether that was done.

        The rows that would stop it may be merged away. So solve within a trust region, and widen
        that whenever it has nothing more to show.
        """
        adopt(self._template, unbounded.at_its_units())
        size = max(tail.largest_move() for tail in self._template.tails)
        while size and self._radii and self._may_go_on():
            answer, check = self._solve(self._merged(), size * self._radii[0])
            if check and not check.is_exact(self._backend.tol) and self._refine(check):
                return True
            if answer.status == cp.UNBOUNDED:  # in a direction that moves no row
                return False
            del self._radii[0]
        return False

    def _refine(self, check: Check, margin: float = 0.0) -> bool:
        """Split the groups of the tails that matter at this point, and tell whether any did."""
        template, size = self._template, self._size()
        wanted = template.held_by(template.objective)
        for cap, violation in zip(template.caps, check.violations, strict=True):
            if violation > -margin or check.objective == math.inf:
                wanted |= template.held_by(cap)
        for place in wanted:
            tail, reading = template.tails[place], check.readings[place]
            old = self._partitions[place]
            if old.n_groups == 1:
                alone = max(round(_ALONE_PER_COLUMN * tail.n_columns), _LEAST_ALONE)
                new = Partition.by_rank(reading.excess, alone)
            else:
                new = old.split(reading.excess)
            tail.rows.split(reading.inputs, new.groups, reading.excess >= 0)
            self._partitions[place] = new
        return self._size() > size

    def _size(self) -> int:
        """Return the number of groups and cells that the next round has."""
        groups = sum(partition.n_groups for partition in self._partitions)
        return groups + sum(kink.n_cells for kink in self._kinks)

    def _merged(self) -> list[Merged]:
        pairs = zip(self._partitions, self._template.tails, strict=True)
        return [partition.merged(tail.weights) for partition, tail in pairs]

    def _solve(
        self, merged: list[Merged], radius: float | None = None, kind: str = "groups"
    ) -> tuple[Answer, Check | None]:
        """Solve one round, and check its point on all rows if it has one."""
        answer = self._backend.solve(relax(self._template, merged, radius), is_round=True)
        size = sum(len(each.weights) for each in merged)
        self.count += 1
        region = "" if radius is None else " in a trust region"
        news = f"round {self.count}: {size} {kind}{region}, {answer.status}"
        if answer.point is None:
            self._backend.monitor.say(news)
            return answer, None
        check = check_point(self._template, answer, answer.point)
        least = self._best.objective if self._best else math.inf
        if check.is_feasible(self._backend.tol) and check.objective < least:
            self._best = check
        self._backend.monitor.say(
            f"{news}; on all rows: objective {self._template.sign * check.objective:.9g}, "
            f"relative gap {check.gap:.1e}, violation {check.violation:.1e}"
        )
        return answer, check

    def _may_go_on(self) -> bool:
        """Judge by the next round alone: the more that was spent, the nearer the end is."""
        whole = sum(partition.n_rows for partition in self._partitions)
        whole += sum(len(kink.owners) for kink in self._kinks)
        is_cheap = self.count < _MOST_ROUNDS and self._size() <= _MOST_SHARE * whole
        return is_cheap and not self._backend.monitor.expired
