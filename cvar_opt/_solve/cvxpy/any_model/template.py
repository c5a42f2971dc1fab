"""The user's model with a placeholder variable for each tail. The original is never changed."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.transforms import indicator
from scipy import sparse

from cvar_opt._solve.cvxpy.any_model.atoms import Match, is_unevaluated, match, tail_lengths
from cvar_opt._solve.cvxpy.any_model.expressions import reduced, signed_like, with_args
from cvar_opt._solve.cvxpy.any_model.reader import TALL, condensed, read_rows
from cvar_opt._solve.cvxpy.any_model.tails import TailSum

_LEAST_ASPECT = 10  # rows for each column: measured, merging fewer pays in no kind of model


class Template:
    """A problem to minimise: `sign` times the user's objective, under the user's constraints.

    A constraint that is rewritten keeps its id, by which CVXPY matches duals. The `caps` are
    those that hold a tail.
    """

    def __init__(self, problem: cp.Problem) -> None:
        self.tails: list[TailSum] = []
        self._rewritten: dict[int, cp.Expression] = {}  # an atom used twice is merged once
        self.variables: list[cp.Variable] = problem.variables()
        self._lifted: list[cp.Constraint] = []
        self.sign = 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0
        objective = self._rewrite(problem.objective.expr)
        self.objective = objective if self.sign > 0 else -objective
        self.constraints = [
            with_args(each, [self._rewrite(arg) for arg in each.args])
            for each in problem.constraints
        ]
        self.constraints += self._lifted
        self.caps = list(
            {each.id: each for each in self.constraints if self.held_by(each)}.values()
        )
        # Outside its domain an atom such as inv_pos still has a value, which means nothing.
        parts = [self.objective, *(cap.expr for cap in self.caps)]
        domains = (each for part in parts if self.held_by(part) for each in part.domain)
        self.domain = [each for each in domains if self.held_by(each)]

    def held_by(self, part: Any) -> set[int]:
        """Return the positions of the tails in the objective or in a constraint."""
        ids = {variable.id for variable in part.variables()}
        return {place for place, tail in enumerate(self.tails) if tail.placeholder.id in ids}

    def other_entries(self) -> int:
        """Return the count of the variables and the constants that every round must compile."""
        inputs = [block.inputs for tail in self.tails for block in tail.rows.all_blocks()]
        parts = [self.objective, *self.constraints, *(x for x in inputs if not x.is_affine())]
        variables = {each.id: each.size for part in parts for each in part.variables()}
        given = [each.value for part in parts for each in (*part.constants(), *part.parameters())]
        counts = (each.nnz if sparse.issparse(each) else np.count_nonzero(each) for each in given)
        return sum(variables.values()) + int(sum(counts))

    def _rewrite(self, node: cp.Expression) -> cp.Expression:
        if is_unevaluated(node):
            return self._lift(node)
        if not isinstance(node, Atom):
            return node
        if node.id not in self._rewritten:
            found = match(node)
            new = self._placeholders(node, found) if found else condensed(node)
            if new is node:
                new = with_args(node, [self._rewrite(arg) for arg in node.args])
            self._rewritten[node.id] = new
        return self._rewritten[node.id]

    def _lift(self, node: Any) -> cp.Expression:
        """Move an atom into the constraints, so that the solver gives its value."""
        if isinstance(node, indicator):
            self._lifted += node.args
            return cp.Constant(0.0)
        value = cp.Variable(node.shape)
        self.variables = [*self.variables, value]
        self._lifted.append(node <= value if node.is_convex() else node >= value)
        return signed_like(node, value)

    def _placeholders(self, node: cp.Expression, found: Match) -> cp.Expression:
        """Return what stands for an atom, which is itself if it has too few rows."""
        if found.losses.size < TALL * node.size:
            return node
        if any(n >= TALL for n in tail_lengths(found.losses)):  # the inner tail is merged instead
            return node
        tails = []
        for places in reduced(found.losses.shape, found.axis):
            weights = np.ones(len(places)) if found.weights is None else found.weights
            rows = read_rows(found.losses, places[weights > 0])
            tail = TailSum(rows, weights[weights > 0], found.count, node.is_nonneg())
            if len(places) < _LEAST_ASPECT * tail.n_columns:
                return node
            tails.append(tail)
        self.tails += tails
        values: cp.Expression = tails[0].placeholder
        if node.shape != ():
            values = cp.reshape(cp.hstack([each.placeholder for each in tails]), node.shape, "F")
        return values if found.factor == 1 else found.factor * values
