"""Newton's equations for a `LinearBlock`, which has no pairs of its own."""

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.tails import LinearBlock
from cvar_opt._solve.interior_point.equations import Pairs
from cvar_opt._solve.interior_point.tails import LossEquations


class LinearEquations(LossEquations):
    def __init__(self, block: LinearBlock, pairs: Pairs) -> None:
        self.design = block.design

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
