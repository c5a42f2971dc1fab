"""Solve the convex relaxation of one node, and let the judge bound the node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvar_opt._certify.bound import Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict, verdict_on
from cvar_opt._certify.point import Point
from cvar_opt._certify.tree import is_empty, leaf_bound, priced_limits
from cvar_opt._data.types import Floats
from cvar_opt._model.constraints import least_norm
from cvar_opt._model.model import Model
from cvar_opt._model.positions import Node
from cvar_opt._model.terms.absolute import AbsoluteTerm
from cvar_opt._solve.screening.start import Start
from cvar_opt._solve.workspace import NATIVE, Restart, Workspace

_PASSING = 5.0  # times a node's tol, which is a tenth of the search's: a gap that will still pass


@dataclass(frozen=True, eq=False)
class Relaxed:
    """A node's point, and the bound that a Lagrangian on its box proves: infinite if empty."""

    verdict: Verdict
    lagrangian: Lagrangian
    bound: float
    rests_on_residuals: bool
    counted: bool  # whether the solve had a cap on the count

    @property
    def x(self) -> Floats:
        """The relaxation's solution."""
        return self.verdict.point.x


class Relaxer:
    """Solves the nodes of one problem."""

    def __init__(self, workspace: Workspace, model: Model) -> None:
        self.model, self.monitor, self.settings = model, workspace.monitor, workspace.settings
        self.tol, self.n_solves = self.settings.node_tol * workspace.tol, 0
        self.workspace = workspace.varied(tol=self.tol, monitor=self.monitor.auxiliary())

    def solve(self, node: Node, guess: Floats | None, cutoff: float, counted: bool) -> Relaxed:
        """Solve a node, but stop once its bound reaches the `cutoff`.

        A cap on the count is added if the node's parent needed one, or this point does.
        """
        box = self.model.within(node.lower, node.upper)
        relaxed = self._solve(node, box, guess, cutoff, counted)
        if not counted and relaxed.bound < cutoff and self.is_overfull(node, box, relaxed.x):
            return self._solve(node, box, relaxed.x, cutoff, True)
        return relaxed

    def is_overfull(self, node: Node, box: Model, x: Floats) -> bool:
        """Tell whether the undecided positions, as shares of their largest, exceed the quota."""
        if np.count_nonzero(x[node.undecided]) <= node.quota:
            return False
        return bool(_count(node, box).evaluate(x).values[0] > node.quota + self.settings.overfull)

    def _solve(
        self, node: Node, box: Model, guess: Floats | None, cutoff: float, counted: bool
    ) -> Relaxed:
        counted = counted and bool(np.count_nonzero(node.undecided) > node.quota)
        workspace, start = self.workspace, None
        workspace.update(_with_count(node, box) if counted else box)
        workspace.monitor.history.clear()
        if guess is not None:
            start = Start(np.clip(guess, node.lower, node.upper), self.settings.parent_coarseness)
        self.n_solves += 1
        self.monitor.stats.nodes += 1

        def suffices(verdict: Verdict) -> bool:
            return _judged(node, box, verdict).bound >= cutoff

        def is_settled(verdict: Verdict | None) -> bool:
            return verdict is not None and (verdict.certificate.optimal or suffices(verdict))

        # No other solver gives the multipliers that prove a node empty.
        verdict = None if workspace.solver in NATIVE else workspace.solve()
        if verdict is None or not is_settled(verdict):
            verdict = workspace.solve_natively(start, suffices)
        if not is_settled(verdict):
            second = workspace.second_opinion()
            verdict = second if second is not None and is_settled(second) else verdict
        if verdict.certificate.optimal and not (counted or node.violators(verdict.point.x).any()):
            verdict = self._sharpened(verdict)
        relaxed = _judged(node, box, verdict)
        if verdict.feasible or relaxed.bound >= cutoff or not relaxed.lagrangian.dual.caps.any():
            return relaxed
        return relaxed if self.monitor.expired else self._emptied(node, relaxed) or relaxed

    def _sharpened(self, verdict: Verdict) -> Verdict:
        """Close a leaf's gap by the whole problem's scale, which can be far less than its own."""
        point, result = verdict.point, verdict.certificate
        scale = Point(self.model, point.x, point.states).scale.of(0)
        if result.gap <= _PASSING * self.tol * scale:
            return verdict
        finer = self.workspace.varied(tol=self.tol * scale / result.scale)
        again = finer.solve_natively(Restart(1.0))
        return (
            verdict_on(point, again.lagrangian, self.tol)
            if again.tighter_than(verdict)
            else verdict
        )

    def _emptied(self, node: Node, relaxed: Relaxed) -> Relaxed | None:
        """Prove a box empty by the least of its priced caps, with the objective out of the way."""
        box, dual = relaxed.lagrangian.model, relaxed.lagrangian.dual
        least = self.workspace.beside(priced_limits(box, dual)[0], self.tol).solve_natively()
        proof = Lagrangian(box, replace(least.dual, caps=dual.caps))
        if not is_empty(node, proof, relaxed.verdict.point):
            return None
        return replace(relaxed, lagrangian=proof, bound=math.inf, rests_on_residuals=False)


def _count(node: Node, box: Model) -> AbsoluteTerm:
    """Return the convex envelope of the number of undecided variables that are held."""
    lower, upper = box.box
    above = node.undecided / np.where(upper > 0, upper, np.inf)
    below = node.undecided / np.where(lower < 0, -lower, np.inf)
    return AbsoluteTerm(above, below, 0 * above, 1.0 * (node.lower >= 0) - (node.upper <= 0))


def _with_count(node: Node, box: Model) -> Model:
    mix = np.pad(box.mix, (0, 1))
    mix[-1, -1] = 1
    terms, caps = (*box.terms, _count(node, box)), np.append(box.caps, node.quota)
    return replace(box, terms=terms, mix=mix, caps=caps)


def _judged(node: Node, box: Model, verdict: Verdict) -> Relaxed:
    """Bound a node by the problem's own multipliers. `leaf_bound` needs no price on the count."""
    point, lagrangian, dual = verdict.point, verdict.lagrangian, verdict.dual
    if counted := point.model is not box:
        known = {at: each for at, each in lagrangian.minorants.items() if at < len(box.owners)}
        with np.errstate(all="ignore"):
            lagrangian = Lagrangian(box, Dual(dual.caps[:-1], dual.linear, dual.terms[:-1]), known)
    for proof in () if verdict.feasible else _proofs_of_a_clash(lagrangian, verdict):
        if is_empty(node, proof, point):
            return Relaxed(verdict, proof, math.inf, False, counted)
    bound = leaf_bound(node, lagrangian, point)
    return Relaxed(verdict, lagrangian, bound.value, bound.rests_on_residuals(box), counted)


def _proofs_of_a_clash(lagrangian: Lagrangian, verdict: Verdict) -> Iterator[Lagrangian]:
    """Yield multipliers that may prove a box empty, the cheapest to find first."""
    box, x = lagrangian.model, verdict.point.x
    point, constraints = Point(box, x, verdict.point.states[: len(box.terms)]), box.constraints
    yield lagrangian
    # Where no solver ran, as on a box of one point, each limit's breach will do as its price.
    breaches = point.row_excess * np.sign(constraints.matrix @ x - constraints.rhs)
    exact = replace(Dual.read_off(point, box.used), caps=point.cap_excess, linear=breaches)
    yield Lagrangian(box, exact.repaired(box))
    # The solver's prices also cancel the objective's gradient, which a free variable must not have.
    prices, is_open = lagrangian.dual.linear.copy(), np.isinf(box.box).any(axis=0)
    if (
        len(free := np.flatnonzero(is_open & (constraints.distance_to_bounds(x) > 0)))
        and prices.any()
    ):
        used = np.flatnonzero(constraints.equal | (prices > 0))
        weighted = constraints.rows(used)[:, free] * prices[used, None]
        prices[used] *= 1 - least_norm(weighted.T, weighted.sum(axis=0))
        yield Lagrangian(box, replace(exact, caps=0 * exact.caps, linear=prices).repaired(box))
