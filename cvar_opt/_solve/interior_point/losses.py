"""What the tails ask of their loss, and the answer of a linear one."""

from abc import ABC, abstractmethod
from typing import Any

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.tails import LinearBlock


class LossEquations(ABC):
    """A loss's block of Newton's equations, on the variables that it depends on.

    The loss meets the tails only through each row's weight in the Lagrangian, whose step is::

        d weight = response * d loss + edge @ border + d_weights

    Here `edge` holds the steps in the block's alphas and in the prices of its caps, which border
    the x block of the matrix, and `d_weights` is what the tails' right-hand sides cause.
    """

    @abstractmethod
    def losses(self, x: Floats) -> Floats:
        """Return l(x)."""

    def start_slacks(self, x: Floats, weights: Floats, products: Floats) -> Floats:
        """Return l(x), with its own pairs' slacks made to suit these weights of the rows."""
        return self.losses(x)

    def start_multipliers(self, weights: Floats) -> None:  # noqa: B027
        """Give its own pairs multipliers that add up to these weights of the rows."""

    @abstractmethod
    def gradient(self, tail_weights: Floats) -> Floats:
        """Return its part of the Lagrangian's gradient."""

    def mean(self, x: Floats) -> float:
        """Return ``p @ l``, as its own pairs bound it. A linear mean is no part of a block."""
        return 0.0

    @abstractmethod
    def eliminate(self, response: Floats, border: Floats) -> tuple[Floats, Floats, Floats | float]:
        """Return its blocks of the matrix: x by x, edge by x, and edge by edge."""

    @abstractmethod
    def reduce(self, d_weights: Floats) -> tuple[Floats, Floats | float]:
        """Return the residual's parts for x and the edge."""

    @abstractmethod
    def move(self, dx: Floats, edge: Floats) -> Floats:
        """Return the step in l."""

    def expand(self, d_weights: Floats) -> None:  # noqa: B027
        """Write its own pairs' steps, given the whole step in each row's weight."""

    def result(self) -> Any:
        """Return its own multipliers, for a row of weight 1."""
        return None


class LinearEquations(LossEquations):
    """A `LinearBlock` has no pairs of its own."""

    def __init__(self, block: LinearBlock) -> None:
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
