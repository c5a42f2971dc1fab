"""Best-first branch and bound over which variables are held, and on which side."""

import heapq
import math
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from cvar_opt._certify.multipliers import Multipliers, export
from cvar_opt._certify.tree import LEAF
from cvar_opt._data.memory import machine_memory
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.model import Model
from cvar_opt._model.positions import Node
from cvar_opt._model.problem import Problem
from cvar_opt._solve.branch_and_bound.clash import has_too_few_positions
from cvar_opt._solve.branch_and_bound.incumbent import Incumbent
from cvar_opt._solve.branch_and_bound.leaves import Leaves, n_bytes, pack
from cvar_opt._solve.branch_and_bound.relax import Relaxed, Relaxer
from cvar_opt._solve.diagnosis import has_clash
from cvar_opt._solve.workspace import Workspace

_BYTES_FOR_NODE, _BYTES_FOR_VARIABLE = 2500, 25  # Python's objects; a box and a point
_CLOSING, _QUIET_SECONDS = 0.8, 1.0  # progress is noted when the gap or the clock has moved so far


@dataclass(frozen=True, eq=False)
class _Proof:
    """A lower bound, its packed multipliers, and the relaxation's point. Children inherit it."""

    bound: float = -math.inf
    multipliers: Multipliers = field(default_factory=Multipliers)
    rests_on_residuals: bool = False
    x: Floats | None = None
    counted: bool = False


@dataclass(eq=False)
class _Branch:
    proof: _Proof
    variable: int = LEAF
    children: tuple["_Branch", ...] = ()


class Search:
    """The tree always covers every portfolio, so it can be stopped at any time."""

    def __init__(self, workspace: Workspace, problem: Problem, root: Node) -> None:
        self.workspace, self.problem, self.root = workspace, problem, root
        self.monitor, self.settings = workspace.monitor, workspace.settings
        self.relaxer = Relaxer(workspace, problem._model)
        self.incumbent = Incumbent(self.root, self.relaxer, workspace.tol)
        self.first: Relaxed | None = None  # the root's relaxation
        self.unbounded: Relaxed | None = None  # a convex node that has a point and no bound
        self._tree, self._order, self._bytes = _Branch(_Proof()), count(), 0
        self._queue: list[tuple[float, int, _Branch, Node]] = []
        self._closed = math.inf  # the least bound of the leaves that are finished
        self._unproven: list[Model | None] = []  # their relaxations, while there is no portfolio
        self._polished, self._next_dive, self._is_refuted = math.inf, 0, False
        self._noted = math.inf, math.inf, -math.inf  # the objective, the gap and the time

    @property
    def lower_bound(self) -> float:
        """The least bound of all leaves."""
        return min(self._closed, self._queue[0][0] if self._queue else math.inf)

    @property
    def out_of_memory(self) -> bool:
        """Whether the tree has taken its share."""
        return self._bytes > self.settings.tree_memory * machine_memory()

    def run(self, guess: Floats | None) -> None:
        """Search until no leaf can hold a better portfolio, or time or memory runs out."""
        if guess is not None:
            self.incumbent.try_rounding(guess)
        self._tree.proof = _Proof(x=guess)
        self._dive(self._tree, self.root)
        if self._queue and self.incumbent.verdict is None and not self._must_stop():
            self._is_refuted = has_too_few_positions(self.workspace, self.problem._model, self.root)
            if not self._is_refuted and self.first is not None:
                self.incumbent.try_careful_dive(self.first.x)
        while self._queue and self._queue[0][0] < self.incumbent.cutoff and not self._must_stop():
            self._note_progress()
            self._polish()
            _, _, branch, node = heapq.heappop(self._queue)
            if self.incumbent.verdict is None or self.relaxer.n_solves >= self._next_dive:
                self._dive(branch, node)
            else:
                self._enqueue(self._expand(branch, node))

    def proves_infeasible(self) -> bool:
        """Tell whether every leaf is empty, in a search that found no portfolio.

        A leaf's own prices show that only if they cancel exactly on its free variables. So the
        others get a witness, as a convex problem would.
        """
        if self._is_refuted or self.lower_bound == math.inf:
            return True
        return (
            not self._must_stop()
            and all(bound == math.inf for bound, *_ in self._queue)
            and all(model and has_clash(self.workspace, model) for model in self._unproven)
        )

    def proof(self) -> tuple[Indices, Leaves, bool]:
        """Return the branches, the leaves' multipliers, and whether a bound rests on residuals."""
        branches, leaves, pending = [], [], [self._tree]
        while pending:
            branches.append((branch := pending.pop()).variable)
            pending += reversed(branch.children)
            leaves += [] if branch.children else [branch.proof]
        rests = any(each.rests_on_residuals for each in leaves)
        return np.array(branches), Leaves([each.multipliers for each in leaves]), rests

    def _must_stop(self) -> bool:
        is_settled = self._is_refuted or self.unbounded is not None
        return is_settled or self.monitor.expired or self.out_of_memory

    def _dive(self, branch: _Branch, node: Node) -> None:
        """Follow the child nearest to the relaxation's point, down to a portfolio."""
        while children := self._expand(branch, node):
            if self._must_stop():
                break
            (branch, node), *others = children
            self._enqueue(others)
        self._enqueue(children)
        self._next_dive = self.relaxer.n_solves + self.settings.solves_between_dives

    def _enqueue(self, children: list[tuple[_Branch, Node]]) -> None:
        for branch, node in reversed(children):  # of equal bounds, the last in is the first out
            heapq.heappush(self._queue, (branch.proof.bound, -next(self._order), branch, node))

    def _expand(self, branch: _Branch, node: Node) -> list[tuple[_Branch, Node]]:
        """Bound a node. Close it, or else return its children, the nearest first."""
        relaxed = None if self._is_solved(branch, node) else self._solve(branch, node)
        proof = branch.proof
        assert proof.x is not None
        variable = self._choose(node, proof.x, relaxed)
        if variable is None or proof.bound >= self.incumbent.cutoff:
            self._closed = min(self._closed, proof.bound)
            if proof.bound < math.inf and self.incumbent.verdict is None:
                self._unproven.append(relaxed.verdict.point.model if relaxed else None)
            return []
        children = [(_Branch(proof), child) for child in node.children(variable)]
        branch.variable, branch.children = variable, tuple(each for each, _ in children)
        branch.proof, x = _NO_PROOF, proof.x
        self._bytes += len(children) * (_BYTES_FOR_NODE + _BYTES_FOR_VARIABLE * len(x))
        return sorted(children, key=lambda child: child[1].distances(x)[variable])

    def _is_solved(self, branch: _Branch, node: Node) -> bool:
        """Tell whether the parent's point still solves the relaxation, and still is no answer."""
        x = branch.proof.x
        if x is None or branch is self._tree or branch.proof.counted or node.distances(x).any():
            return False
        box = self.relaxer.model.within(node.lower, node.upper)
        return bool(node.violators(x).any()) and not self.relaxer.is_overfull(node, box, x)

    def _solve(self, branch: _Branch, node: Node) -> Relaxed:
        """Give a branch its own proof, and the incumbent any portfolio that turns up."""
        parent, incumbent = branch.proof, self.incumbent
        relaxed = self.relaxer.solve(node, parent.x, incumbent.cutoff, parent.counted)
        self.first = self.first or relaxed
        if relaxed.bound >= parent.bound:
            own = pack(export(self.problem, relaxed.verdict.point, relaxed.lagrangian.dual))
            self._bytes += n_bytes(own)
            proven = relaxed.bound, own, relaxed.rests_on_residuals
        else:
            proven = parent.bound, parent.multipliers, parent.rests_on_residuals
        branch.proof = _Proof(*proven, relaxed.x, relaxed.counted)
        if relaxed.verdict.feasible and not node.violators(relaxed.x).any():
            if relaxed.counted:  # its prices are not those of the user's problem
                incumbent.try_rounding(relaxed.x)
            else:
                incumbent.offer(relaxed.verdict)
        return relaxed

    def _choose(self, node: Node, x: Floats, relaxed: Relaxed | None) -> int | None:
        """Return the variable to divide on, or None if dividing cannot help."""
        if relaxed is not None and not relaxed.verdict.feasible and self.incumbent.verdict is None:
            return None  # nor could any child be closed
        violators, sizes = node.violators(x), np.abs(x)
        if np.count_nonzero(violators) > node.quota:
            return int(np.argmax(sizes * violators))  # leaving the largest out costs most
        if violators.any():
            return int(np.argmax(np.minimum(sizes, node.positions.least - sizes) * violators))
        if relaxed is not None and relaxed.bound == -math.inf and not self.monitor.expired:
            if node.undecided.any():
                return int(np.argmax(np.where(node.undecided, sizes, -1)))
            # A ray proves nothing in an empty box, and a point far out can seem to meet its rows.
            seems_feasible = relaxed.verdict.certificate.violation <= self.relaxer.tol
            if seems_feasible and not has_clash(self.workspace, relaxed.lagrangian.model):
                self.unbounded = relaxed
        return None

    def _polish(self) -> None:
        """Run the heuristics, once a search proves hard, on each new incumbent."""
        incumbent, first = self.incumbent, self.first
        if first is None or incumbent.objective >= self._polished or self._must_stop():
            return
        crowded = (
            np.count_nonzero(self.root.violators(first.x)) > self.settings.crowded * self.root.quota
        )
        if crowded or self.relaxer.n_solves >= self.settings.solves_before_heuristics:
            if self._polished == math.inf:
                incumbent.try_thinning(self.root, first.x)
            incumbent.try_exchanges()
            self._polished = incumbent.objective

    def _note_progress(self) -> None:
        objective, bound, now = self.incumbent.objective, self.lower_bound, self.monitor.seconds
        before, gap, then = self._noted
        if objective < before or objective - bound < _CLOSING * gap or now > then + _QUIET_SECONDS:
            self._noted = objective, objective - bound, now
            work = f"{self.relaxer.n_solves:,} solves, {len(self._queue):,} nodes open"
            self.monitor.record_bounds(objective, bound, work)


_NO_PROOF = _Proof()  # a node that is divided needs none
