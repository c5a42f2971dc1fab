"""The small program that an inner solver gets, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import Any

from cvar_opt._data.types import Floats, Mask


class Block(ABC):
    """The part of a term that is not linear: a few convex values of x, and of its own alphas."""

    @property
    @abstractmethod
    def n_pairs(self) -> int:
        """The number of inequalities that it adds, each with a slack and a multiplier."""

    @property
    @abstractmethod
    def alpha_slopes(self) -> Floats:
        """The linear part of each value in each of its alphas, of shape (values, alphas)."""

    @property
    def tail_mass(self) -> float:
        """The most weight that its rows can take: how far a unit step can move a value."""
        return 1.0

    @property
    def first_gap(self) -> float:
        """The duality gap, at a price of 1, from which an interior point gets going fastest."""
        return 0.0


@dataclass(eq=False)
class Program:
    """Minimise output 0 over a box, with the other outputs at most zero, or zero where `equal`.

    The outputs are the objective, the caps and then the linear constraints::

        constants + linear @ x + sum over blocks of coupling @ (the block's values)

    A coupling has rows for the objective and the caps alone.

    The interior point needs units near 1 and a program that has an optimum: the box is finite, and
    a constraint is elastic, which is to say that it may be broken at the price `penalty`. The
    simplex also takes a problem as the user stated it, with an infinite penalty.
    """

    constants: Floats  # (outputs,)
    linear: Floats  # (outputs, variables)
    blocks: tuple[Block, ...]
    couplings: tuple[Floats, ...]  # each (1 + n_caps, the block's values)
    lower: Floats
    upper: Floats
    alpha_bound: float  # on the size of any block's alphas
    n_caps: int
    equal: Mask  # (outputs - 1,)
    penalty: float


class Status(Enum):
    """Why an inner solver stopped. None of these is a proof: only the judge gives one."""

    CONVERGED = "converged"
    STALLED = "stalled"
    BROKE_DOWN = "broke down"
    ITERATION_LIMIT = "ran out of iterations"
    TOO_DENSE = "had too many free variables"
    TIED = "had too many tied rows"
    UNBOUNDED = "found no end"
    TIME_LIMIT = "ran out of time"


@dataclass(eq=False)
class Result:
    """The best point that an inner solver reached."""

    status: Status
    x: Floats
    prices: Floats  # (outputs - 1,)
    #: (2, variables): of the lower and the upper bounds. A vertex has none: it is on them exactly.
    bound_prices: Floats | None
    blocks: tuple[Any, ...]  # each block's own variables and multipliers
    trace: list[tuple[float, float, float]]  # each iteration's time, objective and error
    iterations: int
    largest_alpha: float = 0.0  # in size, from a solver that holds the alphas to their bound
