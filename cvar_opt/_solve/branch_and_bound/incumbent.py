"""The best portfolio found so far, and the heuristics that look for a better one."""

import math

import numpy as np

from cvar_opt._certify.judge import Verdict
from cvar_opt._data.types import Floats
from cvar_opt._model.positions import Node
from cvar_opt._solve.branch_and_bound.clash import has_too_few_positions
from cvar_opt._solve.branch_and_bound.relax import Relaxer


class Incumbent:
    """A node whose bound reaches the `cutoff` holds nothing better, within the tolerance."""

    def __init__(self, root: Node, relaxer: Relaxer, tol: float) -> None:
        self.root, self.relaxer, self.tol = root, relaxer, tol
        self.verdict: Verdict | None = None
        self.objective = self.cutoff = math.inf
        self._tried = set[bytes]()

    def offer(self, verdict: Verdict) -> bool:
        """Take a point whose positions are allowed, if it is feasible and better."""
        if better := verdict.feasible and verdict.point.objective < self.objective:
            self.verdict, self.objective = verdict, verdict.point.objective
            self.cutoff = (
                self.objective
                - self.relaxer.settings.pruning * self.tol * verdict.point.scale.of(0)
            )
        return better

    def try_rounding(self, x: Floats) -> bool:
        """Offer the best point on the largest positions of x. Return whether it was better."""
        node = self.root.rounded(x)
        if (key := node.lower.tobytes() + node.upper.tobytes()) in self._tried:
            return False
        self._tried.add(key)
        return self.offer(self.relaxer.solve(node, x, self.cutoff, False).verdict)

    def try_thinning(self, node: Node, x: Floats) -> bool:
        """Drop the smallest positions a few at a time, solving in between, and then round."""
        while not self.relaxer.monitor.expired:
            held = node.undecided & (x != 0)
            if (surplus := np.count_nonzero(held) - node.quota) <= 1:
                return self.try_rounding(x)
            smallest = np.argsort(np.where(held, np.abs(x), np.inf))
            held[smallest[: math.ceil(self.relaxer.settings.dropped * surplus)]] = False
            relaxed = self.relaxer.solve(node := node.without(~held), x, self.cutoff, False)
            if relaxed.bound >= self.cutoff or not relaxed.verdict.feasible:
                break
            x = relaxed.x
        return False

    def try_careful_dive(self, x: Floats) -> None:
        """Decide the largest positions first, but never so that too few are left for the limits."""
        node, relaxer = self.root, self.relaxer
        while (violators := node.violators(x)).any():
            variable = int(np.argmax(np.abs(x) * violators))
            children = sorted(node.children(variable), key=lambda each: each.distances(x)[variable])
            for node in children:
                if relaxer.monitor.expired:
                    return
                if not has_too_few_positions(relaxer.workspace, relaxer.model, node):
                    relaxed = relaxer.solve(node, x, self.cutoff, False)
                    if relaxed.verdict.feasible:
                        break
            else:
                return
            x = relaxed.x
        self.try_rounding(x)

    def try_exchanges(self) -> None:
        """Let in the outsiders with the best reduced costs, and thin, for as long as that gains."""
        batches = self.relaxer.settings.exchange_batches
        while self.verdict is not None and any(map(self._try_exchange, batches)):
            pass

    def _try_exchange(self, count: int) -> bool:
        assert self.verdict is not None
        x, costs, root = self.verdict.point.x, self.verdict.reduced_costs, self.root
        gains = np.maximum(-costs * (root.upper > 0), costs * (root.lower < 0)) * (x == 0)
        kept = x != 0
        kept[np.argsort(-gains * root.undecided)[:count]] = True
        if self.relaxer.monitor.expired:
            return False
        relaxed = self.relaxer.solve(node := root.without(~kept), x, self.cutoff, False)
        return relaxed.bound < self.cutoff and self.try_thinning(node, relaxed.x)
