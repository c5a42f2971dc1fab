"""A book's task as a `Problem`, whose variables are the shares moved away from a first guess."""

from typing import Any

import numpy as np
from scipy import sparse

from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.arguments import NamedLimit
from cvar_opt._model.losses.linear import LinearLoss
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.algebra import Expression
from cvar_opt._model.terms.linear import Linear
from cvar_opt._model.terms.risk.atoms import CVaR
from cvar_opt._solve.book.task import BookTask


class BookProgram:
    """Each example has a variable for each action but its `guess`, which takes what they leave."""

    def __init__(self, task: BookTask, guess: Indices) -> None:
        outcomes, n_actions = task.scenarios.outcomes, len(task.allowed)
        self._task, self._guess, self._examples = task, guess, np.arange(len(guess))
        self._others = (guess[:, None] + np.arange(1, n_actions)) % n_actions
        # With the likeliest outcome taken out as a linear term, most entries are zero.
        surprises = outcomes.costs - outcomes.likeliest[:, None]
        moves = np.take_along_axis(surprises, self._others[:, None], 2)
        own = surprises[self._examples, :, guess]
        moves = (moves - own[:, :, None]) * task.allowed[self._others][:, None]
        loss = LinearLoss(task.scenarios.matrix(moves), task.scenarios.totals(own))
        self._risk = CVaR(loss, task.beta) + self._summed(outcomes.likeliest)
        self._mean = self._summed(outcomes.means)

    def problem(self, whole: bool = False) -> Problem:
        """Return the problem of shares, or of `whole` actions."""
        task, (n_examples, width) = self._task, self._others.shape
        pairs = zip(task.names, task.amounts, task.sides.tolist(), strict=True)
        limits = [
            NamedLimit(name, self._summed(amounts) <= side, name, "least sum", (name,))
            for name, amounts, side in pairs
        ]
        if (cap := task.max_cvar) is not None:
            words = f"max_cvar={cap:.9g}", "least CVaR of the total"
            limits.append(NamedLimit("max_cvar", self._risk <= cap, *words, ("max_cvar",)))
        parts = zip(task.weights, (self._mean, self._risk), strict=True)
        first, *others = (weight * term for weight, term in parts if weight)
        options: dict[str, Any] = {"min_position": 1.0} if whole else {}
        if width > 1:
            one_each = sparse.kron(sparse.eye_array(n_examples), np.ones((1, width)), format="csr")
            options |= {"A_ub": one_each, "b_ub": np.ones(n_examples)}
        upper = 1.0 * task.allowed[self._others].ravel()
        bare = Problem.from_terms(self._mean, lower=0.0, upper=upper, **options)
        return bare._restated(sum(others, first), tuple(limits))

    def shares(self, x: Floats) -> Floats:
        """Return each example's shares of all the actions."""
        moved = x.reshape(self._others.shape)
        shares = np.zeros((len(moved), len(self._task.allowed)))
        np.put_along_axis(shares, self._others, moved, 1)
        shares[self._examples, self._guess] = np.maximum(1 - moved.sum(axis=1), 0)
        return shares / shares.sum(axis=1, keepdims=True)

    def _summed(self, amounts: Floats) -> Expression:
        """Return the sum of some (examples, actions) amounts over the book, as a term."""
        own = amounts[self._examples, self._guess]
        moves = np.take_along_axis(amounts, self._others, 1) - own[:, None]
        return Linear((moves * self._task.allowed[self._others]).ravel()) + float(own.sum())
