"""The small records in which losses and terms answer the judge and the solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvar_opt._data.types import Floats

if TYPE_CHECKING:
    import cvxpy as cp

ROUNDINGS = 32 * 2.0**-52  # of the sizes of its parts: how well a sum is known
CANCELLED = 1e-12  # of a difference's parts: what is left below this is rounding
#: Takes off a gradient the part that the equalities make a constant.
Net = Callable[[Floats], Floats]
#: A multiplier that a correction shrinks by more than this was meant to be zero, and is made so.
VANISHING = 1e-6


@dataclass(eq=False)
class Minorant:
    """The function ``constant + gradient @ x + curvature @ (x - center)**2``."""

    constant: float
    gradient: Floats
    curvature: Floats | None = None
    center: Floats | float = 0.0

    def slopes(self, x: Floats) -> Floats:
        """Return its gradient at x."""
        if self.curvature is None:
            return self.gradient
        return self.gradient + 2 * self.curvature * (x - self.center)


@dataclass(frozen=True, eq=False)
class Moves:
    """A way to nudge some multipliers: ``apply(t)`` adds ``gram @ t`` to a part of the gradient."""

    gram: Floats | float
    apply: Callable[[Floats], Any]


def rescaled(multipliers: Floats, factors: Floats) -> Floats:
    """Multiply multipliers that may not be negative by factors, which are usually near 1."""
    return multipliers * np.where(factors > VANISHING, factors, 0.0)


@dataclass(frozen=True, eq=False)
class Form:
    """Something in CVXPY: its expressions, the constraints that define them, and its alphas.

    After a solve, `read` turns its prices in the Lagrangian into its multipliers.
    """

    values: list[Any]
    constraints: list["cp.Constraint"]
    read: Callable[[Floats], Any]
    alphas: tuple[Any, ...] = ()
    losses: Any = None


def dual_value(constraint: "cp.Constraint") -> Floats:
    """Return a solved constraint's multipliers, with zeros for any that the solver left out."""
    value = constraint.dual_value
    shape = constraint.shape
    return np.zeros(shape) if value is None else np.nan_to_num(np.reshape(value, shape))


@dataclass(frozen=True, eq=False)
class Sizes:
    """Rough sizes, which may come from a sample. They set the solvers' units, never the judge's.

    A unit step in variable j moves the value by about ``centers[j] +- spreads[j]``, or by
    ``medians[j] +- robust_spreads[j]`` without its one-sided outliers, plus `curvatures[j]`.
    """

    centers: Floats
    spreads: Floats
    medians: Floats
    robust_spreads: Floats
    curvatures: Floats | float = 0.0
    #: The move that is natural for the value, where the variables have no unit in common, as with
    #: coefficients. It is 0 where they have one, as weights do.
    natural_move: float = 0.0

    @classmethod
    def exact(cls, centers: Floats, spreads: Floats, curvatures: Floats | float = 0.0) -> "Sizes":
        """Return the sizes of something that has no outliers."""
        return cls(centers, spreads, centers, spreads, curvatures)

    def slopes(self, x: Floats) -> Floats:
        """Return how far a unit step in each variable moves the value, less a common offset."""
        return _slopes(self.centers, self.spreads, x)

    def robust_slopes(self, x: Floats) -> Floats:
        """Return the same, without one-sided outliers."""
        return _slopes(self.medians, self.robust_spreads, x)


def _slopes(centers: Floats, spreads: Floats, x: Floats) -> Floats:
    slopes = spreads + np.abs(centers - centers[np.argmax(np.abs(x))])
    return slopes if slopes.any() else np.abs(centers)


def lower_median(table: Floats) -> Floats:
    """Return a median of each column. A sort is faster than a selection here, above all on ties."""
    return np.sort(table, axis=0)[(len(table) - 1) // 2]


def robust_spread(table: Floats, p: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and the smaller of its spreads above and below that."""
    medians = lower_median(table)
    moves = table - medians
    rises = np.maximum(moves, 0)
    up, down = p @ rises, p @ np.subtract(rises, moves, out=moves)
    return medians, np.where((up > 0) & (down > 0), 2 * np.minimum(up, down), up + down)


@dataclass(frozen=True)
class RowCosts:
    """What screening needs to know of a loss. These figures affect speed alone."""

    direct_rows: int  # so few rows are quicker to solve whole than to screen
    margin: float  # the band's size over the number of rows that a sample is expected to misplace
    n_features: int = 0  # those that a change of basis can mix; see `Rotation`
    curved: bool = False  # whether a row that counts must be in the band, as no tangent is exact


@dataclass(frozen=True, eq=False)
class Data:
    """A matrix of scenarios or features on the host. A stored file may hold only its digest."""

    matrix: Any
