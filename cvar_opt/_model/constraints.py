"""Bounds and linear constraints on the variables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.caching import cached_property
from cvar_opt._data.rows.host import stacked
from cvar_opt._data.types import Floats, Mask

_EPS, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny
_MOST_PROJECTIONS = 20  # each one pins at least one more variable to a bound; a few usually do
_CACHED_ENTRIES = 2**16  # rows are worked through in stretches that stay in the cache
_RUNAWAY = 1e9  # times a right-hand side: terms whose rounding misses it by more than 1e-7
#: Beside ordinary sizes, this is a zero that was computed, as a neutral book's sum is.
COMPUTED_ZERO = 1e-8
RANK_TOLERANCE = 1e-13  # rows that differ by less are redundant equalities, written with rounding


@dataclass(frozen=True, eq=False)
class Constraints:
    """``lower <= x <= upper``, and ``matrix @ x <= rhs`` with equality where `equal` holds.

    `matrix` is a NumPy array, or SciPy's CSR if any rows were given as a sparse matrix.
    `sources` gives the argument that each row came from: "budget", "b_eq", "b_ub" or "subject_to".
    `labels` gives the name that the user gave it, or None.
    """

    lower: Floats
    upper: Floats
    matrix: Any
    rhs: Floats
    equal: Mask
    sources: NDArray[np.str_]
    labels: tuple[Any, ...]

    @classmethod
    def box(cls, lower: Floats, upper: Floats) -> "Constraints":
        """Return bounds alone."""
        matrix, equal = np.empty((0, len(lower))), np.empty(0, dtype=bool)
        return cls(lower, upper, matrix, np.empty(0), equal, np.empty(0, dtype=str), ())

    def with_rows(
        self, matrix: Any, rhs: Floats, equal: bool, source: str, labels: Any = None
    ) -> "Constraints":
        """Return the constraints with some more rows."""
        if len(rhs) == 0:
            return self
        return Constraints(
            self.lower,
            self.upper,
            matrix=stacked(self.matrix, matrix),
            rhs=np.concatenate([self.rhs, rhs]),
            equal=np.concatenate([self.equal, [equal] * len(rhs)]),
            sources=np.concatenate([self.sources, [source] * len(rhs)]),
            labels=(*self.labels, *(labels or [None] * len(rhs))),
        )

    def rows(self, chosen: Any = slice(None)) -> Floats:
        """Return some rows as a dense array."""
        return _dense(self.matrix[chosen])

    @cached_property
    def equalities(self) -> Floats:
        """The rows of the equalities."""
        return self.rows(self.equal)

    @cached_property
    def magnitudes(self) -> Any:
        """The entries' sizes, stored as the matrix is."""
        return abs(self.matrix)

    @cached_property
    def largest(self) -> Floats:
        """The size of each row's largest entry."""
        return _dense(self.magnitudes.max(axis=1)).ravel()

    @cached_property
    def lengths(self) -> Floats:
        """Each row's Euclidean length."""
        return np.sqrt((self.matrix * self.matrix).sum(axis=1))

    def in_units(self, units: Floats) -> "Constraints":
        """Return the constraints on ``x / units``."""
        lower, upper = self.lower / units, self.upper / units
        return replace(self, lower=lower, upper=upper, matrix=_by_row(self.matrix * units))

    def normalized(self) -> tuple["Constraints", Floats]:
        """Return the rows with a largest entry of 1, and the size by which each was divided."""
        sizes = np.where(self.largest > 0, self.largest, 1)
        matrix = _by_row(self.matrix * (1 / sizes[:, None]))
        return replace(self, matrix=matrix, rhs=self.rhs / sizes), sizes

    def describe(self, row: int) -> str:
        """Name a row as the user gave it."""
        source, label = str(self.sources[row]), self.labels[row]
        if source == "budget":
            return f"budget={self.rhs[row]:g}"
        if source == "subject_to":
            return str(label)
        place = int(np.count_nonzero(self.sources[:row] == source))
        return f"row {place if label is None else label!r} of A{source[1:]}"

    @cached_property
    def budget(self) -> float | None:
        """The sum of x, if a budget sets it."""
        return float(self.rhs[0]) if len(self.rhs) and self.sources[0] == "budget" else None

    @cached_property
    def bounded(self) -> dict[str, Mask]:
        """Which variables have a bound, under "lower" and "upper" if any do."""
        finite = {"lower": self.lower > -np.inf, "upper": self.upper < np.inf}
        return {name: mask for name, mask in finite.items() if np.count_nonzero(mask)}

    @cached_property
    def forced_sizes(self) -> Floats:
        """The least amount of each variable that would by itself meet a limit which x = 0 breaks.

        Under a budget, that is the budget. It is never more than the width of the variable's
        bounds, and it is 0 for a variable that has no part in such a limit.
        """
        by_bounds = np.maximum(self.lower, -self.upper)
        needs = np.where(self.equal, np.abs(self.rhs), -self.rhs)
        sizes = self.least_amounts(needs)
        sizes = np.minimum(sizes, np.where(by_bounds > 0, by_bounds, np.inf))
        return np.where(sizes < np.inf, np.minimum(sizes, self.upper - self.lower), 0.0)

    @cached_property
    def forced_size(self) -> float:
        """How large the constraints make the largest variable, about, at the least."""
        needs = np.where(self.equal, np.abs(self.rhs), -self.rhs)
        by_rows = needs / np.where(self.largest > 0, self.largest, np.inf)
        return float(max(by_rows.max(initial=0), self.lower.max(), -self.upper.min()))

    def least_amounts(self, sizes: Floats) -> Floats:
        """Return the least amount of each variable that makes up some row's size, or infinity.

        A row whose size is not above zero is left out.
        """
        if not len(sizes):
            return np.full(len(self.lower), np.inf)
        with np.errstate(divide="ignore", over="ignore"):
            shares = (
                self.magnitudes * np.where(sizes > 0, 1 / np.maximum(sizes, _TINY), 0.0)[:, None]
            )
            return 1 / _dense(shares.max(axis=0)).ravel()

    def row_sizes(self, x: Floats) -> Floats:
        """Return the larger of each row's right-hand side and the sizes summed on its left."""
        return np.maximum(self.side_sizes, self.magnitudes.dot(np.abs(x)))

    def are_lost_beside(self, x: Floats) -> bool:
        """Tell whether x is so large that a right-hand side is lost in its row's rounding."""
        sides = np.abs(self.rhs)
        return bool(np.any((self.row_sizes(x) > _RUNAWAY * sides) & (sides > COMPUTED_ZERO)))

    @cached_property
    def widest_equality(self) -> Floats | None:
        """The coefficients of the first equality with the most variables: any budget's."""
        rows = self.equalities
        if len(rows) > 1:
            return np.asarray(rows[np.argmax(np.count_nonzero(rows, axis=1))])
        return rows[0] if len(rows) else None

    def excess(self, x: Floats) -> Floats:
        """Return by how much x breaks each row."""
        residual = self.matrix.dot(x) - self.rhs
        return np.maximum(np.minimum(-residual, self._is_equal), residual)

    @cached_property
    def _is_equal(self) -> Floats:
        """Infinity for an equality, and 0 for an inequality."""
        return np.where(self.equal, np.inf, 0.0)

    @cached_property
    def least_prices(self) -> Floats:
        """An inequality's price is at least 0, and an equality's has either sign."""
        return 0.0 - self._is_equal

    @cached_property
    def side_sizes(self) -> Floats:
        """The sizes of the right-hand sides."""
        return np.abs(self.rhs)

    @cached_property
    def movable(self) -> Floats:
        """1 for each variable that the bounds do not fix, and otherwise 0."""
        return (self.lower < self.upper).astype(np.float64)

    @cached_property
    def has_choice(self) -> bool:
        """Whether the bounds leave more than one point."""
        return bool(np.count_nonzero(self.lower != self.upper))

    @cached_property
    def is_plainly_met(self) -> bool:
        """Whether the bounds clash neither with each other nor, even by rounding, with a budget."""
        if np.count_nonzero(self.lower > self.upper):
            return False
        return self.budget is None or bool(self.lower.sum() <= self.budget <= self.upper.sum())

    def overhang(self, x: Floats) -> Floats:
        """Return by how much x breaks each variable's bounds."""
        return np.maximum(np.maximum(self.lower - x, x - self.upper), 0)

    def distance_to_bounds(self, x: Floats) -> Floats:
        """Return each variable's distance from its nearer bound."""
        return np.maximum(np.minimum(x - self.lower, self.upper - x), 0)

    def as_inequalities(self) -> tuple[Any, Floats]:
        """Return the rows, followed by the equalities' other sides."""
        return (
            stacked(self.matrix, -self.matrix[self.equal]),
            np.concatenate([self.rhs, -self.rhs[self.equal]]),
        )

    @cached_property
    def implied_box(self) -> Floats:
        """The bounds as two rows, completed by what single rows imply.

        On a simplex, say, no weight exceeds 1.
        """
        box = np.array([self.lower, self.upper])
        if not (len(self.rhs) and np.count_nonzero(is_open := np.isinf(box))):
            return box
        if len(self.rhs) == 1 and self.budget is not None and not np.count_nonzero(is_open[0]):
            # The usual case, in a third of the time: each takes what the others' floors leave.
            left = self.budget - self.lower.sum() + 2 * _EPS * np.abs(self.lower).sum()
            box[1] = np.where(is_open[1], self.lower + max(left, 0), self.upper)
            return box
        matrix, rhs = self.as_inequalities()
        step = _CACHED_ENTRIES // len(self.lower) + 1
        lower, upper = self._implied_by(_dense(matrix[:step]), rhs[:step])
        for start in range(step, len(rhs), step):
            rows = slice(start, start + step)
            low, high = self._implied_by(_dense(matrix[rows]), rhs[rows])
            lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        return np.where(
            is_open, [np.minimum(lower, self.upper), np.maximum(upper, self.lower)], box
        )

    def _implied_by(self, matrix: Floats, rhs: Floats) -> tuple[Floats, Floats]:
        rising, falling = matrix > 0, matrix < 0
        least = matrix * np.where(rising, self.lower, np.where(falling, self.upper, 0))
        unlimited = np.isinf(least)
        least[unlimited] = 0
        # Leave each variable out of its row; the others bound it only if all have a limit.
        slack = rhs - least.sum(axis=1) + 2 * _EPS * np.abs(least).sum(axis=1)
        known = unlimited.sum(axis=1, keepdims=True) == unlimited
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            edge = (slack[:, None] + least) / matrix
        lower = np.where(falling & known, edge, -np.inf).max(axis=0)
        return lower, np.where(rising & known, edge, np.inf).min(axis=0)

    @cached_property
    def is_open(self) -> bool:
        """Whether that box lacks a bound."""
        return bool(np.count_nonzero(np.isinf(self.implied_box)))

    @cached_property
    def far(self) -> Floats:
        """The largest size that each variable can have in that box."""
        return np.abs(self.implied_box).max(axis=0)

    @cached_property
    def largest_sums(self) -> Floats:
        """The most that the sizes on both sides of each row can add up to, in that box."""
        return self.side_sizes + self.magnitudes.dot(self.far)

    @cached_property
    def least_sizes(self) -> Floats:
        """The sizes of the right-hand sides, with the least number above zero in place of zero."""
        return np.maximum(self.side_sizes, _TINY)

    @cached_property
    def as_outputs(self) -> tuple[Floats, Floats]:
        """The rows as ``constants + linear @ x``, under a first row of zeros for an objective."""
        return np.append(0, -self.rhs), np.vstack([np.zeros(len(self.lower)), self.rows()])

    @cached_property
    def is_free(self) -> Mask:
        """Which variables have no limit in either direction."""
        return np.isinf(self.implied_box[0]) & np.isinf(self.implied_box[1])

    def restore(self, x: Floats, mobility: Floats, held: Mask | None = None) -> Floats:
        """Move x into the bounds and on to the equalities, each variable as freely as given.

        The rows in `held`, if it is given, take the place of the equalities.
        """
        rows = self.equalities if held is None else self.rows(np.flatnonzero(held))
        rhs = self.rhs[self.equal if held is None else held]
        x, mobility = np.clip(x, self.lower, self.upper), mobility.copy()
        for _ in range(_MOST_PROJECTIONS if len(rows) else 0):
            moved = x + mobility * least_norm(rows * mobility, rhs - rows @ x)
            x = np.clip(moved, self.lower, self.upper)
            if (x == moved).all():
                break
            mobility[x != moved] = 0
        return x


def _dense(array: Any) -> Floats:
    return array if isinstance(array, np.ndarray) else array.toarray()


def _by_row(matrix: Any) -> Any:
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()


def least_norm(matrix: Floats, target: Floats) -> Floats:
    """Return the shortest least-squares solution of ``matrix @ solution = target``."""
    if min(matrix.shape) > 1:
        return np.asarray(
            np.linalg.lstsq(matrix, target, rcond=RANK_TOLERANCE)[0], dtype=np.float64
        )
    # One row or column, as with a budget alone, needs no factorisation.
    return matrix.T @ target / (np.vdot(matrix, matrix) or 1.0)
