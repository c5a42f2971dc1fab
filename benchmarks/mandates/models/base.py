"""What a mandate provides, and the pieces that several of them use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import cvxpy as cp
import numpy as np

from cvar_opt import Solution
from cvar_opt._data.types import Floats
from cvar_opt.datasets import make_scenarios


@dataclass(frozen=True)
class Evaluation:
    """A point's worth, found with NumPy alone.

    Attributes
    ----------
    objective : float
    usage : dict
        Each limit's value over what is allowed, so 1 where it binds.
    box_breach : float
        How far the weights are outside their bounds or off their budget.
    """

    objective: float
    usage: dict[str, float]
    box_breach: float = 0.0

    @property
    def breach(self) -> float:
        """The worst breach of any constraint."""
        return max([self.box_breach, *(used - 1 for used in self.usage.values())])


class Mandate(ABC):
    """Seeded data, and one problem stated three times: in terms, in CVXPY and in NumPy."""

    shape: ClassVar[tuple[int, int]]  # scenarios and assets, at full size
    peers: ClassVar[tuple[str, ...]] = ("clarabel", "highs")

    @abstractmethod
    def __init__(self, n_rows: int, n_assets: int) -> None:
        """Draw the data. Only this is not timed."""

    @abstractmethod
    def solve(self) -> Solution:
        """Build the terms, and solve on the native solver alone."""

    @abstractmethod
    def by_hand(self) -> tuple[cp.Problem, cp.Variable]:
        """Write the problem in CVXPY, and return it with its weights."""

    @abstractmethod
    def evaluate(self, x: Floats) -> Evaluation:
        """Measure any solver's weights, with no code of the package."""


def scenarios(n_rows: int, n_assets: int, seed: int = 0) -> Floats:
    """Draw factor losses in per cent, so that entries and optimum are near 1 for every solver."""
    losses = make_scenarios(n_rows, n_assets, random_state=seed)
    losses *= 100
    return losses


def cvxpy_cvar(losses: cp.Expression, beta: float) -> cp.Expression:
    """Write Rockafellar and Uryasev's formula."""
    alpha = cp.Variable()
    return alpha + cp.sum(cp.pos(losses - alpha)) / ((1 - beta) * losses.size)


def sorted_cvar(losses: Floats, beta: float) -> float:
    """Average the worst losses, the last of them in part."""
    count = (1 - beta) * len(losses)
    shares = np.clip(count - np.arange(len(losses)), 0, 1)
    return float(shares @ np.sort(losses)[::-1] / count)


def box_breach(x: Floats, lower: float, upper: float = np.inf) -> float:
    """Measure the worst breach of the bounds, and of a budget of 1."""
    return float(max(abs(x.sum() - 1), lower - x.min(), x.max() - upper))
