"""What the interior point asks of a block, and the storage that it lends it.

Every inequality is a pair of a slack s and a multiplier z. Newton's method on ``s z = mu`` gives::

    d z = rhs - scaling * d s,        scaling = z / s,    rhs = mu / s - z

A block solves these for its own pairs in closed form. What is left is one small symmetric system,
whose unknowns are x, all the alphas, and the prices of the caps and the linear constraints.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats

# The box and the constraints together weigh this much beside a block's rows, which weigh 1. With
# less, the rows push the variables so near their bounds that the steps grow short.
BOX_WEIGHT = 0.15


class Pairs:
    """Views of some pairs. All pairs lie in one table, so a step length is a single operation.

    The central path keeps each product ``s z`` in proportion to the pair's entry in `weights`.
    """

    def __init__(self, table: Floats) -> None:
        self.table = table
        self.slacks, self.multipliers, self.d_slacks, self.d_multipliers = table[:4]
        self.scaling, self.rhs, self.weights = table[4:]

    @classmethod
    def empty(cls, count: int) -> "Pairs":
        """Return storage for this many pairs."""
        return cls(np.empty((7, count)))

    def split(self, *shapes: tuple[int, ...]) -> list["Pairs"]:
        """Cut the pairs, along their first axis, into parts of these shapes."""
        return [Pairs(part) for part in cut(self.table, shapes, axis=1)]


@dataclass(frozen=True, eq=False)
class Place:
    """Where a block sits in the system, and how the objective and the caps weigh its values."""

    pairs: Pairs
    coupling: Floats
    alphas: slice
    first_price: int


class Equations(ABC):
    """A block's part of Newton's equations.

    `variables` are x and then the alphas. `prices` are 1, for the objective, and then the caps'.
    Only the lower triangle outside the x block need be written to the matrix. The methods that are
    not abstract suit a block of one value and no pairs.
    """

    is_curved = False  # whether its slacks follow tangents. Only then are the two costs asked for

    def start(self, variables: Floats, prices: Floats, gap: float) -> None:  # noqa: B027
        """Put the block's pairs near the central path, at this duality gap."""

    def first_values(self) -> Floats:
        """Return about how high each value can be near x = 0."""
        return np.zeros(1)

    @abstractmethod
    def add_residuals(
        self, variables: Floats, prices: Floats, gradient: Floats, outputs: Floats
    ) -> None:
        """Add to the Lagrangian's gradient, and to the values of the objective and the caps."""

    @abstractmethod
    def add_matrix(self, matrix: Floats) -> None:
        """Linearise at the point of the last `add_residuals`, and add to the system's matrix."""

    def add_rhs(self, target: Floats) -> None:  # noqa: B027
        """Add what the pairs' right-hand sides do to the system's residual."""

    def add_second_order(self, step: Floats, residual: Floats) -> None:  # noqa: B027
        """Add what the linearisation leaves out of the residual after a step."""

    def expand(self, step: Floats) -> None:  # noqa: B027
        """Write the pairs' steps, now that the system's step is known."""

    def cost_of_errors(self) -> float:
        """Return what the errors in its rows' slacks could add to the gap."""
        return 0.0

    def cost_of_curvature(self) -> float:
        """Return the price of what its rows' tangents leave out over the step."""
        return 0.0

    def line_search(self, length: float, gap: float) -> float:
        """Return how much of the step, up to `length`, its rows' tangents are good for."""
        return length

    def result(self, variables: Floats) -> Any:
        """Return what the block's term needs of the solution."""
        return None


def total(values: Floats) -> Floats:
    """Sum over the first axis, with no copy in the usual case that it has one entry."""
    return values[0] if len(values) == 1 else values.sum(axis=0)


def cut(values: Floats, shapes: Iterable[tuple[int, ...]], axis: int = 0) -> list[Floats]:
    """Return views of runs along an axis, with that axis of each in one of these shapes."""
    parts, start, before, after = [], 0, values.shape[:axis], values.shape[axis + 1 :]
    for shape in shapes:
        stop = start + math.prod(shape)
        run = values[(slice(None),) * axis + (slice(start, stop),)]
        parts.append(run.reshape(before + shape + after))
        start = stop
    return parts
