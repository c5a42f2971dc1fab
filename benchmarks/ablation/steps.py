"""The steps that can be turned off, and what takes the place of each."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from cvar_opt._solve.screening import finishing, outcomes, rounds
from cvar_opt._solve.screening.outcomes import Outcome
from cvar_opt._solve.screening.plan import Purpose, first_plan


@dataclass(frozen=True)
class Step:
    """A function of the solver, under a key of a table or a module, and its stand-in."""

    table: dict[Any, Any]
    key: Any
    stand_in: Callable[..., Any]
    cause: "Step | None" = None  # what to replace instead, so that the step is never called for

    def turned_off(self) -> AbstractContextManager[Any]:
        """Do without it, for a while."""
        return self.cause.turned_off() if self.cause else self.replaced_by(self.stand_in)

    def replaced_by(self, function: Callable[..., Any]) -> AbstractContextManager[Any]:
        """Put another function in its place, for a while."""
        return patch.dict(self.table, {self.key: function})


def _unchanged(verdict: Any, *_: Any) -> Any:
    return verdict


def _nothing(*_: Any) -> None:
    return None


_HANDLERS = outcomes._HANDLERS
_GROW = _HANDLERS[Outcome.WORKING_SET_GREW]


def _grow_and_finish(done: outcomes.Round) -> Any:
    return replace(outcomes._grow(done), purpose=Purpose.FINAL, exchanges=0)


def _plan_no_scout(model: Any, start: Any, purpose: Purpose, settings: Any) -> Any:
    plan = first_plan(model, start, purpose, settings)
    return plan if plan.exchanges else replace(plan, purpose=purpose)


_NO_SCOUT = Step(vars(rounds), "first_plan", _plan_no_scout)
STEPS = {
    "outcome: the worst rows changed": Step(
        _HANDLERS, Outcome.WORST_ROWS_CHANGED, _grow_and_finish
    ),
    "outcome: many rows crossed": Step(_HANDLERS, Outcome.BAND_TOO_NARROW, _GROW),
    "outcome: scouted": Step(_HANDLERS, Outcome.SCOUTED, _nothing, _NO_SCOUT),
    "outcome: rows, columns or limits entered": Step(_HANDLERS, Outcome.WORKING_SET_GREW, _nothing),
    "outcome: stalled": Step(_HANDLERS, Outcome.STALLED, _nothing),
    "the penalty method": Step(vars(rounds), "by_penalty_method", _nothing),
    "an exact zero": Step(vars(finishing), "at_exact_zero", _unchanged),
    "sparse multipliers": Step(vars(finishing), "by_sparse_multipliers", _nothing),
    "snapping to bounds": Step(vars(finishing), "snapped", _unchanged),
    "back inside the rows": Step(vars(finishing), "inside_rows", _unchanged),
    "the least prices": Step(vars(finishing), "at_least_prices", _unchanged),
}


@contextmanager
def watching() -> Iterator[set[str]]:
    """Collect the names of the steps that change something."""
    used = set[str]()

    def watched(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(first: Any, *others: Any) -> Any:
            result = function(first, *others)
            if result is not None and result is not first:
                used.add(name)
            return result

        return call

    with ExitStack() as stack:
        for name, step in STEPS.items():
            stack.enter_context(step.replaced_by(watched(name, step.table[step.key])))
        yield used
