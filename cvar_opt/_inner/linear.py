"""The block of a linear loss, ``l(x) = design @ x``, which has no pairs of its own."""

from cvar_opt._checks import Floats
from cvar_opt._inner.equations import Index, Pairs
from cvar_opt._inner.tails import LossBlock, LossEquations
from cvar_opt._matrices import Matrix


class LinearBlock(LossBlock, LossEquations):
    """It keeps nothing between calls, so it serves as its own equations."""

    design: Matrix

    def __init__(self, design: Matrix, variables: Index) -> None:
        self.design = self.design_of_kinks = design
        self.variables = variables

    def equations(self, pairs: Pairs) -> LossEquations:
        return self

    def losses(self, x: Floats) -> Floats:
        return self.design.product(x)

    def gradient(self, tail_weights: Floats) -> Floats:
        return self.design.transposed_product(tail_weights)

    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, float]:
        return self.design.gram(response), self.design.transposed_product(border), 0.0

    def reduce(self, d_weights: Floats) -> tuple[Floats, float]:
        return self.design.transposed_product(d_weights), 0.0

    def move(self, dx: Floats, edge: Floats) -> Floats:
        return self.design.product(dx)
