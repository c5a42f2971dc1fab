"""The one solve path: set a model up once, then `update` it and `solve`, as often as needed.

A frontier, a ratio, a search tree and a backtest are all this loop. Between solves a workspace
keeps whatever an update leaves true: the terms in standard form and in common units, the last
optimum, whose kinks are the simplex's basis, the losses there, and the band of rows near the VaR.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._data.types import Floats
from cvar_opt._model.model import Model
from cvar_opt._solve.equilibration import Equilibrated
from cvar_opt._solve.inspection import by_inspection
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.finishing import is_clear
from cvar_opt._solve.screening.rounds import Rounds, never
from cvar_opt._solve.screening.start import Start
from cvar_opt._solve.settings import DEFAULTS, Settings
from cvar_opt._solve.simplex.direct import Parts, Proposal, is_small, propose

NATIVE = ("auto", "native")  # the names under which the native solver goes first


@dataclass(frozen=True, eq=False)
class Restart:
    """Begin where the last solve ended, which is as good a start as `coarseness` says.

    If the solves follow a path, `before` is the verdict before that, and the line is continued.
    """

    coarseness: float | None = None  # see `Start`; by default, that after an ordinary update
    before: Verdict | None = None
    doubtful: bool = False


#: Where a solve begins. A `Proposal` for the very model is judged as it stands.
AnyStart = Start | Restart | Proposal | None


@dataclass(eq=False)
class _Kept:
    """The model, and what is known of its terms while they and their use stay the same."""

    model: Model
    last: Verdict | None = None
    bands: tuple[Band, ...] | None = None
    parts: Parts = field(default_factory=dict)
    units_are_chosen: bool = False
    equilibrated: Equilibrated | None = None


class Workspace:
    """A convex model, one solver, and all that its earlier solves left behind."""

    def __init__(
        self,
        model: Model,
        solver: str = "auto",
        tol: float = 1e-7,
        monitor: Monitor | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.solver, self.tol, self._kept = solver, tol, _Kept(model)
        self.monitor, self.settings = monitor or Monitor(), settings or DEFAULTS

    @property
    def model(self) -> Model:
        """The model that `solve` would solve now."""
        return self._kept.model

    @property
    def last(self) -> Verdict | None:
        """The verdict from which a `Restart` begins: the last that was optimal, or remembered."""
        return self._kept.last

    @property
    def solver_name(self) -> str:
        """The solver that `solve` uses."""
        return "native" if self.solver == "auto" else self.solver

    def update(self, model: Model | None = None, **changes: Floats) -> None:
        """Take another model, or `weights`, `caps`, `rhs`, `lower` or `upper` for this one.

        A linear cost is a weight on a linear term, or another such term. Bounds can only be
        narrowed: to widen them again, pass the model that had them.
        """
        kept, before = self._kept, self._kept.model
        kept.model = model = (model or before).changed(**changes) if changes else model or before
        if model.terms is before.terms and model.used.tobytes() == before.used.tobytes():
            return
        kept.parts = {key: part for key, part in kept.parts.items() if key[0] in model.terms}
        kept.units_are_chosen, kept.equilibrated = False, None
        if model.n_variables != before.n_variables:
            kept.last = kept.bands = None

    def solve(self, start: AnyStart = None) -> Verdict | None:
        """Return the verdict on the solver's best point, or None if an outside one gave none."""
        if self.solver in NATIVE:
            return self.solve_natively(start)
        from cvar_opt._solve.cvxpy.external import solve_external  # CVXPY is slow to import

        self.monitor.stats.solves += 1
        mixed = self._equilibrated()
        model = mixed.scaled if mixed else self.model
        found = solve_external(model, self.solver, self.tol, self.settings, self.monitor)
        return found and self._remembered(mixed.verdict(found, self.monitor) if mixed else found)

    def solve_natively(
        self, start: AnyStart = None, suffices: Callable[[Verdict], bool] = never
    ) -> Verdict:
        """Return the first verdict that is optimal or `suffices`, or else the best one."""
        model, monitor = self.model, self.monitor
        monitor.stats.solves += 1
        monitor.stats.restarts += (
            isinstance(start, (Restart, Proposal)) and self._kept.last is not None
        )
        quick = by_inspection(model, self.tol, monitor)
        proposal = start if isinstance(start, Proposal) else None
        if quick is None and (proposal := proposal or self.propose(start)):
            quick = proposal.judged(self.tol, monitor)
        if quick is not None and (
            is_clear(quick) or not model.constraints.has_choice or suffices(quick)
        ):
            monitor.record(quick, estimated=True)
            return self._remembered(quick)
        start = Start(start.x, 1.0) if isinstance(start, Proposal) else start
        first = self._resumed(start) if isinstance(start, Restart) else start
        rounds = Rounds(self.tol, self.settings, monitor)
        if mixed := self._equilibrated():

            def suffices_unscaled(found: Verdict) -> bool:
                # Judging a round in the user's units is a pass, so it is done only if asked for.
                return suffices is not never and suffices(mixed.verdict(found, monitor))

            scaled = rounds.solve(mixed.scaled, mixed.start(first), suffices_unscaled)
            found, bands = mixed.verdict(scaled, monitor), None
        else:
            found, bands = rounds.solve(model, first, suffices), rounds.bands
        if quick is not None and quick.certificate.optimal and not is_clear(found):
            found, bands = quick, None
        return self._remembered(found, bands)

    def propose(self, start: AnyStart) -> Proposal | None:
        """Return the simplex's answer, unchecked, if the model suits it whole."""
        model, last = self._kept.model, self._kept.last
        if self.monitor.expired or not is_small(model, self.settings):
            return None
        guess, prices = self.guess(start), None
        if guess is not None and last is not None and len(last.dual.caps) == len(model.caps):
            prices = last.dual.caps
        return propose(model, self._kept.parts, guess, prices, self.settings, self.monitor)

    def propose_in_turn(self, models: list[Model]) -> list[Proposal]:
        """Return the simplex's answers to models that differ only in the values of their limits.

        Each is found from the one before. The list ends where the simplex does not serve.
        """
        self.update(models[0])
        found = [self.propose(Restart()) if self.solver in NATIVE else None]
        for model in models[1:]:
            if (last := found[-1]) is None or self.monitor.expired:
                break
            parts, prices = self._kept.parts, last.dual.caps
            found.append(propose(model, parts, last.x, prices, self.settings, self.monitor))
        return [each for each in found if each is not None]

    def second_opinion(self) -> Verdict | None:
        """Under "auto", let Clarabel try a small model that the native solver did not certify."""
        terms, settings = self.model.scenario_terms.values(), self.settings
        entries = sum(term.n_entries if term.on_host else math.inf for term in terms)
        if self.solver != "auto" or entries > settings.fallback_entries or self.monitor.expired:
            return None
        monitor = self.monitor.for_seconds(settings.fallback_seconds)
        return self.varied(solver="clarabel", monitor=monitor).solve()

    def varied(
        self, *, solver: str | None = None, tol: float | None = None, monitor: Monitor | None = None
    ) -> Self:
        """Return the same workspace under other options. The two share all that it keeps."""
        other = copy.copy(self)
        other.solver, other.tol = solver or self.solver, tol or self.tol
        other.monitor = monitor or self.monitor
        return other

    def beside(self, model: Model, tol: float) -> "Workspace":
        """Return a workspace of its own for an auxiliary problem, on the same clock."""
        return Workspace(model, "native", tol, self.monitor.auxiliary(), self.settings)

    def guess(self, start: AnyStart) -> Floats | None:
        """Return the point at which a start lies."""
        if isinstance(start, Restart):
            return None if self.last is None else self.last.x
        return None if start is None else start.x

    def remember(self, verdict: Verdict, bands: tuple[Band, ...] | None = None) -> None:
        """Make a verdict the one from which a `Restart` begins."""
        if verdict is not self._kept.last:
            self._kept.last, self._kept.bands = verdict, bands

    def _remembered(self, verdict: Verdict, bands: tuple[Band, ...] | None = None) -> Verdict:
        if verdict.certificate.optimal:
            self.remember(verdict, bands)
        return verdict

    def _equilibrated(self) -> Equilibrated | None:
        kept = self._kept
        if kept.units_are_chosen:
            return kept.equilibrated and kept.equilibrated.restated(kept.model)
        kept.equilibrated, kept.units_are_chosen = Equilibrated.of(kept.model, self.settings), True
        self.monitor.stats.rescalings += kept.equilibrated is not None
        return kept.equilibrated

    def _resumed(self, restart: Restart) -> Start | None:
        """Return a start at the last optimum, with as much as is still true of it."""
        if (last := self._kept.last) is None:
            return None
        model, point, usual = self.model, last.point, self.settings.restart_coarseness
        coarseness, constraints = restart.coarseness or usual, model.constraints
        is_same_objective = np.array_equal(model.mix[0], point.model.mix[0])
        costs = last.reduced_costs if is_same_objective or coarseness <= 1 else None
        prices = last.dual.caps if len(last.dual.caps) == len(model.caps) else None
        start = Start(point.x, coarseness, costs, prices, doubtful=restart.doubtful)
        if model.terms is not point.model.terms or constraints.overhang(point.x).any():
            return replace(start, reduced_costs=None)
        if restart.before is None:
            bands = self._kept.bands if coarseness <= self.settings.band_coarseness else None
            return replace(start, states=point.states, bands=bands)
        # Linear losses follow the line through the last two points with no pass over the rows.
        pairs = zip(point.states, restart.before.point.states, strict=True)
        states = tuple(filter(None, (state.extrapolated(earlier) for state, earlier in pairs)))
        if len(states) < len(point.states):
            return replace(start, coarseness=usual)
        return replace(start, x=2 * point.x - restart.before.x, states=states)
