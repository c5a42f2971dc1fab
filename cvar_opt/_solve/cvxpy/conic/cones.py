"""The cones of a compiled program, and the changes of units that map each one onto itself.

A linear row may have any unit. In another cone only the `leading` rows may, and the unit of every
other row is a geometric mean of theirs: in ``x**a * y**(1 - a) >= |z|`` the unit of z follows from
those of x and y.

CVXPY writes ``4 * u * v >= |z|**2`` as the second-order cone ``(u + v, u - v, z)``, which hides a u
of 1e-12 beside a v of 1. Here such a cone has the rows ``(u, v, z)``, and `from_solver` and
`to_solver` convert.
"""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Indices

_INSIDE = 1e-9  # of a row's size: how far inside a cone's edge to take a logarithm or a root
# Of a cone's other rows: the least size of its leading ones, which are 0 at the cone's tip.
_TIP = 1e-3
_NO_SIZE = 1e-100  # a unit under this is a mean that takes in a size of 0


@dataclass(frozen=True, eq=False)
class Triangle:
    """The rows of a semidefinite cone, and the place in the matrix and the factor of each."""

    rows: Indices
    first: Indices
    second: Indices
    factors: Floats

    def matrix(self, values: Floats) -> Floats:
        """Return the symmetric matrix that a vector of all rows holds here."""
        matrix = np.zeros((self.first.max() + 1,) * 2)
        entries = values[self.rows] / self.factors
        matrix[self.first, self.second] = matrix[self.second, self.first] = entries
        return matrix


class Cones:
    """The rows in CVXPY's order: equalities, inequalities, and then each kind of cone."""

    def __init__(self, matrix: sparse.csc_array, dims: Any, is_upper: bool) -> None:
        self.n_rows = matrix.shape[0]
        self.n_equal, self.n_linear = dims.zero, dims.zero + dims.nonneg
        self.is_linear = self.n_linear == self.n_rows
        widths = self._norm_widths = np.array(dims.soc, dtype=np.intp)
        self._norms = self.n_linear + widths.cumsum() - widths
        self._after_norms = self.n_linear + sum(dims.soc)
        self._rotated = _rotated(matrix, self._norms[widths > 2])

        exponents = [[a, 1 - a] for a in dims.p3d] + list(getattr(dims, "pnd", []))
        widths = np.array([len(each) + 1 for each in exponents], dtype=np.intp)
        first_power = self.n_rows - int(widths.sum())
        first_exponential = first_power - 3 * dims.exp
        self.triangles = _triangles(dims.psd, self._after_norms, first_exponential, is_upper)
        self.exponentials = np.arange(first_exponential, first_power, 3)
        self._powers = first_power + widths.cumsum() - widths
        self._exponents = np.array([a for each in exponents for a in (*each, 0.0)])

    def from_solver(self, rows: Any) -> Any:
        """Turn each rotated cone's ``(u + v, u - v)`` into ``(u, v)``."""
        return self._turn(0.5) @ rows if self._rotated.size else rows

    def to_solver(self, rows: Any) -> Any:
        """Undo `from_solver`. Duals go the other way: this one reads them, that one writes them."""
        return self._turn(1.0) @ rows if self._rotated.size else rows

    @cached_property
    def starts(self) -> Indices:
        """The first row of each cone. Each linear row is a cone."""
        matrices = np.array([each.rows[0] for each in self.triangles], dtype=np.intp)
        curved = [self._norms, matrices, self.exponentials, self._powers]
        return np.concatenate([np.arange(self.n_linear), *curved])

    def over_cone(self, values: Floats) -> Floats:
        """Return for each row the largest value in its cone."""
        return np.maximum.reduceat(values, self.starts)[self._owners]

    @cached_property
    def leaders(self) -> tuple[Indices, Indices, Floats]:
        """Rows, their leading rows, and the exponent of the leader's unit in that of the row."""
        rows = np.arange(self.n_linear, self._after_norms)
        heads, marks = self.starts[self._owners[rows]], np.zeros(self.n_rows, dtype=bool)
        marks[self._rotated] = True
        linear, x = np.arange(self.n_linear), self.exponentials
        parts: list[tuple[Indices, Indices, Any]] = [
            (linear, linear, 1.0),
            (rows, heads + (marks[heads] & (rows == heads + 1)), 0.5),
            (rows, heads + (marks[heads] & (rows > heads)), 0.5),
        ]
        if x.size:
            parts += [(x, x + 1, 1.0), (x + 1, x + 1, 1.0), (x + 2, x + 2, 1.0)]
        for each in self.triangles:
            diagonal = each.rows[each.first == each.second]
            parts += [(each.rows, diagonal[side], 0.5) for side in (each.first, each.second)]
        if self._powers.size:
            bases = self._powers[0] + np.flatnonzero(self._exponents)
            last = np.append(self._powers[1:], self.n_rows) - 1
            shares = self._exponents[self._exponents > 0]
            parts += [(bases, bases, 1.0), (last[np.searchsorted(last, bases)], bases, shares)]
        return (
            np.concatenate([rows for rows, _, _ in parts]),
            np.concatenate([leaders for _, leaders, _ in parts]),
            np.concatenate([np.full(len(rows), share) for rows, _, share in parts]),
        )

    def units(self, sizes: Floats, has_variables: Any) -> Floats:
        """Return units near the rows' sizes that keep every cone. A cone with no size has 0."""
        if self.is_linear:
            return sizes
        if self._after_norms == self.n_rows and not self._rotated.size:  # only the first rows lead
            heads, units = self._norms, sizes.copy()
            least = _TIP * np.maximum.reduceat(sizes, heads) * has_variables[heads]
            units[self.n_linear :] = np.maximum(sizes[heads], least).repeat(self._norm_widths)
            return units * (units > _NO_SIZE)
        logs = np.log(np.maximum(sizes, sys.float_info.min))
        led = self._led(logs)
        # Only leaders that hold variables grow, and first those that have no size at all.
        for grows in (has_variables & (sizes == 0), has_variables):
            if grows.any() and (lack := logs + math.log(_TIP) - led).max() > 0:
                share = self._led(grows)
                growth = np.maximum(lack, 0) / np.where(share > 0, share, np.inf)
                logs += grows * self.over_cone(growth)
                led = self._led(logs)
        units = np.exp(led)
        return np.where(units > _NO_SIZE, units, 0.0)

    def divided(self, rows: Any, units: Floats) -> Any:
        """Return rows in these units. In ``y * exp(x / y) <= z``, a unit for z / y shifts x."""
        if not self.exponentials.size and rows.ndim == 1:
            return rows / units
        return self.divisor(units) @ rows

    def divisor(self, units: Floats) -> sparse.csr_array:
        """Return the matrix of `divided`."""
        x, every = self.exponentials, np.arange(self.n_rows)
        values = np.append(1 / units, np.log(units[x + 1] / units[x + 2]) / units[x + 1])
        places = np.append(every, x), np.append(every, x + 1)
        return sparse.csr_array((values, places), (self.n_rows, self.n_rows))

    def violations(self, rows: Floats) -> Floats:
        """Return by how much each cone is broken, for rows that are in units near 1."""
        parts = [np.abs(rows[: self.n_equal]), -rows[self.n_equal : self.n_linear]]
        if self._norms.size:
            plain = self.to_solver(rows)[: self._after_norms]
            squares = plain**2
            squares[self._norms] = 0
            parts.append(np.sqrt(np.add.reduceat(squares, self._norms)) - plain[self._norms])
        parts += [-np.linalg.eigvalsh(each.matrix(rows))[:1] for each in self.triangles]
        if self.exponentials.size:
            x, y, z = (rows[self.exponentials + k] for k in range(3))
            outside, y, z = -np.minimum(y, z), np.maximum(y, _INSIDE), np.maximum(z, _INSIDE)
            excess = np.minimum(y * np.exp(x / y) - z, x - y * np.log(z / y))
            parts.append(np.maximum(excess, outside))
        if self._powers.size:
            own, starts = rows[self._powers[0] :], self._powers - self._powers[0]
            logs = self._exponents * np.log(np.maximum(own, _INSIDE))
            excess = np.abs(own[self._exponents == 0]) - np.exp(np.add.reduceat(logs, starts))
            outside = np.maximum.reduceat(np.where(self._exponents > 0, -own, 0), starts)
            parts.append(np.maximum(excess, outside))
        return np.concatenate(parts)

    @cached_property
    def _owners(self) -> Indices:
        return np.searchsorted(self.starts, np.arange(self.n_rows), "right") - 1

    def _led(self, logs: Floats) -> Floats:
        rows, leaders, shares = self.leaders
        return np.bincount(rows, shares * logs[leaders], self.n_rows).astype(np.float64, copy=False)

    def _turn(self, factor: float) -> sparse.csr_array:
        u, every = self._rotated, np.arange(self.n_rows)
        diagonal = np.ones(self.n_rows)
        diagonal[u], diagonal[u + 1] = factor, -factor
        values = np.append(diagonal, np.full(2 * len(u), factor))
        places = np.concatenate([every, u, u + 1]), np.concatenate([every, u + 1, u])
        return sparse.csr_array((values, places), (self.n_rows, self.n_rows))


def _rotated(matrix: sparse.csc_array, heads: Indices) -> Indices:
    """Return the second-order cones whose first two rows hold the same variables."""
    if not heads.size:
        return heads
    marks = np.sqrt(np.arange(matrix.shape[1]) + math.pi)  # other variables give another sum
    entries = marks.repeat(np.diff(matrix.indptr)) * (matrix.data != 0)
    sums = np.bincount(matrix.indices, entries, matrix.shape[0])
    return heads[(sums[heads] > 0) & (sums[heads] == sums[heads + 1])]


def _triangles(orders: list[int], start: int, stop: int, is_upper: bool) -> list[Triangle]:
    """Lay out the semidefinite cones. A solver takes whole matrices, or a triangle by columns."""
    triangles, is_whole = [], sum(order**2 for order in orders) == stop - start
    for order in orders:
        if is_whole:
            first, second = np.divmod(np.arange(order**2), order)
        else:
            first, second = (np.tril_indices if is_upper else np.triu_indices)(order)
        factors = np.where(is_whole | (first == second), 1, math.sqrt(2))
        triangles.append(Triangle(start + np.arange(len(first)), first, second, factors))
        start += len(first)
    return triangles
