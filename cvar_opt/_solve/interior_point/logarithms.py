"""Newton's equations for a `LogarithmsBlock`. It has no pairs: the box keeps ``1 + u`` positive.

Newton's method on ``-1 / (1 + u)`` only doubles an argument that is too small, and throws one that
is too large against its bound. So the matrix is that of the primal-dual equation
``(1 + u) * z = 1``, as for any barrier (Nocedal and Wright, section 19.3).
"""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.smooth_terms import LogarithmsBlock
from cvar_opt._solve.interior_point.equations import Equations, Place

_LEAST_PRODUCT = 0.1  # of an argument and its z: a step that would make z negative stops here


class LogarithmsEquations(Equations):
    def __init__(self, block: LogarithmsBlock, place: Place) -> None:
        self.weights, self.rates = place.coupling[0, 0] * block.weights, block.rates
        self.xs = slice(len(block.rates))
        self.arguments, self.z = np.ones((2, len(block.rates)))

    def start(self, variables: Floats, prices: Floats, gap: float) -> None:
        self.arguments = 1 + self.rates * variables[self.xs]
        self.z = 1 / self.arguments

    def add_residuals(
        self, variables: Floats, prices: Floats, gradient: Floats, outputs: Floats
    ) -> None:
        moves = self.rates * variables[self.xs]
        before, self.arguments = self.arguments, 1 + moves
        newton = (1 - self.z * (self.arguments - before)) / before
        self.z = np.maximum(newton, _LEAST_PRODUCT / self.arguments)
        gradient[self.xs] += self.weights * self.rates * moves / self.arguments
        outputs[0] += self.weights @ (moves - np.log1p(moves))

    def add_matrix(self, matrix: Floats) -> None:
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal[self.xs] += self.weights * self.rates**2 * self.z / self.arguments
