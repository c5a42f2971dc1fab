"""Newton's equations for a `SquaresBlock`, which has no pairs."""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.smooth_terms import SquaresBlock
from cvar_opt._solve.interior_point.equations import Equations, Place


class SquaresEquations(Equations):
    def __init__(self, block: SquaresBlock, place: Place) -> None:
        self.block, self.coupling = block, place.coupling[:, 0]
        self.xs = slice(len(block.hessian))
        self.caps = slice(place.first_price, place.first_price + len(self.coupling) - 1)
        self.is_capped = bool(self.coupling[1:].any())
        self.price, self.slope = 0.0, np.zeros(len(block.hessian))

    def add_residuals(
        self, variables: Floats, prices: Floats, gradient: Floats, outputs: Floats
    ) -> None:
        x = variables[self.xs]
        self.price, self.slope = float(prices @ self.coupling), self.block.slope(x)
        gradient[self.xs] += self.price * self.slope
        outputs += self.coupling * (self.slope @ x / 2)

    def add_matrix(self, matrix: Floats) -> None:
        hessian = self.block.hessian
        if hessian.ndim == 1:
            matrix.reshape(-1)[:: len(matrix) + 1][self.xs] += self.price * hessian
        else:
            matrix[self.xs, self.xs] += self.price * hessian
        if self.is_capped:
            matrix[self.caps, self.xs] += self.coupling[1:, None] * self.slope

    def add_second_order(self, step: Floats, residual: Floats) -> None:
        if self.is_capped:
            d_slope = self.block.slope(step[self.xs])
            residual[self.xs] += (step[self.caps] @ self.coupling[1:]) * d_slope
            residual[self.caps] += self.coupling[1:] * (d_slope @ step[self.xs] / 2)
