"""The tails of a smooth loss: Newton's method for curved constraints (Nocedal and Wright, 19.3).

The tails' slacks follow each loss's tangent, so a step leaves an error in the equation that ties
them to the loss. The next step clears it, and a line search keeps it small beside the progress.
The loss's own curvature, times its row's weight, joins the Newton matrix.
"""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.tails import TailBlock, TailResult
from cvar_opt._solve.interior_point.equations import Place
from cvar_opt._solve.interior_point.smooth import SmoothEquations
from cvar_opt._solve.interior_point.tails import TailEquations

_ARMIJO = 0.25  # of the descent that the tangents promise, the share that a step must keep
_MOST_HALVINGS = 20  # a step of a millionth is a jam, which the interior point deals with


class CurvedTailEquations(TailEquations):
    """`errors`, of shape (tails, n), are the rows' true excesses less those that the slacks say."""

    is_curved = True
    loss: SmoothEquations

    def __init__(self, block: TailBlock, place: Place) -> None:
        super().__init__(block, place)
        self.errors, self.limits = np.zeros((2, *block.limits.shape))
        self.totals = np.zeros(len(block.p))  # each row's weight, from the tails and the mean

    def add_residuals(
        self, variables: Floats, prices: Floats, gradient: Floats, outputs: Floats
    ) -> None:
        block, slacks = self.block, self.tails.pairs.slacks
        self.limits = (prices @ self.on_tails)[:, None] * block.limits
        self.totals = self.weights.sum(axis=0) + (prices @ self.on_mean) * block.p
        losses = self.loss.linearize(variables[self.xs], self.totals)
        excess = block.excess + losses + (variables[self.alphas] @ self.by_alphas)[:, None]
        self.errors = excess + slacks[0] - slacks[1]
        super().add_residuals(variables, prices, gradient, outputs)

    def _reduce(self) -> None:
        tails = self.tails
        tails.reduce()
        tails.d_weight += tails.curvature * self.errors
        tails.d_maximum += tails.on * self.errors

    def expand(self, step: Floats) -> None:
        super().expand(step)
        self.tails.pairs.d_slacks[0] -= self.errors

    def cost_of_errors(self) -> float:
        breaches = np.maximum(self.errors - self.tails.pairs.slacks[0], 0)
        return float(np.vdot(self.weights, np.abs(self.errors)) + np.vdot(self.limits, breaches))

    def cost_of_curvature(self) -> float:
        return float(self.totals @ self.loss.second_order())

    def line_search(self, length: float, gap: float) -> float:
        descent = 2 * self.cost_of_curvature()  # as for any Newton step
        for _ in range(_MOST_HALVINGS):
            lost = self.totals @ self.loss.remainders(length)
            if lost <= length * ((1 - _ARMIJO) * descent + gap):
                break
            length /= 2
        return length

    def result(self, variables: Floats) -> TailResult:
        self.loss.linearize(variables[self.xs], self.totals)
        return super().result(variables)
