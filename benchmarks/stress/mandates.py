"""Seeded random sums of terms, each written three times: as terms, in CVXPY, and in NumPy.

The last two share no code with the package.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

import cvar_opt as co
from benchmarks.stress.definitions import (
    Book,
    Drawdown,
    Fees,
    Floats,
    Parts,
    Risk,
    Squares,
    Statement,
    total,
)
from benchmarks.stress.losses import Data
from benchmarks.stress.units import draw_units, in_units
from cvar_opt.terms import Absolute, CDaR, CVaR, Linear, Mean, Quadratic

_SHORT_HISTORY = 1000  # rows: the reference takes seconds for a drawdown of more
Vary = Callable[[Floats, Floats, Floats | None], Data]  # of a matrix, its offsets and its weights


@dataclass(frozen=True)
class Sum:
    """One convex function: as a term, as a function of a CVXPY variable, and in plain arrays."""

    term: Any
    expression: Callable[[cp.Variable], cp.Expression]
    parts: Parts

    def value(self, x: Floats) -> float:
        """Return it at x."""
        return total(self.parts, x)

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(
            self.term + other.term,
            lambda x: self.expression(x) + other.expression(x),
            self.parts + other.parts,
        )

    def __rmul__(self, by: float) -> "Sum":
        parts = tuple((by * own, part) for own, part in self.parts)
        return Sum(by * self.term, lambda x: by * self.expression(x), parts)


@dataclass(frozen=True)
class Mandate:
    """An objective, some sums with their caps, and the bounds and the budget."""

    objective: Sum
    limits: dict[str, tuple[Sum, float]]
    options: dict[str, Any]
    n_variables: int
    units: Floats  # the terms are functions of ``x * units``

    def problem(self, scales: Floats | None = None) -> co.Problem:
        """Return the problem, with the objective and each limit in units of its own."""
        first, *rest = np.ones(1 + len(self.limits)) if scales is None else scales
        pairs = zip(self.limits.items(), rest, strict=True)
        limits = {name: by * part.term <= by * cap for (name, (part, cap)), by in pairs}
        return co.Problem.from_terms(
            first * self.objective.term, limits, **in_units(self.options, self.units)
        )

    def statement(self) -> Statement:
        """Return it in plain arrays."""
        caps = tuple((each.parts, cap) for each, cap in self.limits.values())
        return Statement(self.objective.parts, caps, self.options, self.n_variables)

    def with_cap(self, name: str, cap: float) -> "Mandate":
        """Return the mandate with another cap on one limit."""
        return replace(self, limits=self.limits | {name: (self.limits[name][0], cap)})

    def solve_by_hand(self, solver: str = "CLARABEL") -> tuple[str, Floats | None]:
        """Return the status and the point of a model that is written directly in CVXPY."""
        x, given = cp.Variable(self.n_variables), self.options
        constraints = [part.expression(x) <= cap for part, cap in self.limits.values()]
        constraints += [x >= given["lower"]] if np.isfinite(given["lower"]).all() else []
        constraints += [x <= given["upper"]] if "upper" in given else []
        constraints += [cp.sum(x) == given["budget"]] if "budget" in given else []
        names = ("tol_gap_abs", "tol_gap_rel", "tol_feas") if solver == "CLARABEL" else ()
        program = cp.Problem(cp.Minimize(self.objective.expression(x)), constraints)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                program.solve(solver=solver, **dict.fromkeys(names, 1e-10))
            except (cp.SolverError, ValueError):
                return "failed", None
        return program.status, None if x.value is None else np.asarray(x.value, dtype=np.float64)

    def breach(self, x: Floats) -> float:
        """Return the most by which x breaks a limit, a bound or the budget."""
        given = self.options
        breaches = [part.value(x) - cap for part, cap in self.limits.values()]
        breaches += [np.max(given["lower"] - x), np.max(x - given.get("upper", np.inf))]
        return float(max(*breaches, abs(x.sum() - given.get("budget", x.sum())), 0))


def draw_mandate(
    seed: int,
    *,
    quadratic: bool = True,
    size: str | None = None,
    vary: Vary | None = None,
    mixed: bool = False,
    drawdown: bool = False,
) -> Mandate:
    """Return a mandate that one point meets. `size` is "small", "tall" or "wide", or is drawn.

    With `mixed`, it is the same mandate, but its problem has a unit for each variable.
    """
    rng = np.random.default_rng([9, seed])
    size = size or str(rng.choice(["small", "tall", "wide"], p=[0.7, 0.15, 0.15]))
    d = int(rng.integers(40, 90) if size == "wide" else rng.integers(2, 12))
    inside = rng.dirichlet(np.ones(d))
    units = draw_units(np.random.default_rng([4, seed]), d) if mixed else np.ones(d)
    drawer = _Drawer(
        rng, inside, units, (2500, 5000) if size == "tall" else (20, 300), quadratic, vary
    )
    drawer.kinds += [drawer.cdar] * 4 * drawdown
    objective = drawer.sum(int(rng.integers(1, 5)), risk_first=rng.random() < 0.7)
    limits = {}
    for place in range(rng.integers(4)):
        part = drawer.sum(int(rng.choice([1, 1, 2, 3])), risk_first=False)
        there = part.value(inside)
        limits[f"limit {place}"] = part, there + rng.choice([0.01, 0.1, 1]) * (abs(there) + 0.1)
    options: dict[str, Any] = {"lower": np.full(d, rng.choice([0, 0, -0.2, -np.inf]))}
    if rng.random() < 0.4:
        options["upper"] = inside * rng.choice([1.2, 2, 5], d)
    if rng.random() < 0.8:
        options["budget"] = 1.0
    return Mandate(objective, limits, options, d, units)


class _Drawer:
    """Draws terms, which now and then share their rows or are an earlier one again."""

    def __init__(
        self,
        rng: np.random.Generator,
        inside: Floats,
        units: Floats,
        rows: tuple[int, int],
        quadratic: bool,
        vary: Vary | None,
    ) -> None:
        self.rng, self.inside, self.rows, self.d = rng, inside, rows, len(inside)
        self.units = units
        self.kinds = [self.cvar, self.cvar, self.mean, self.linear, self.absolute, self.absolute]
        self.kinds += [self.quadratic] * 2 * quadratic
        self.vary = vary or (lambda m, offset, p: Data("linear", m, offset, np.arange(len(m)), p))
        self.books: list[tuple[Any, Floats | None, Book]] = []
        self.drawn: list[Sum] = []

    def sum(self, count: int, risk_first: bool) -> Sum:
        rng, parts = self.rng, []
        for place in range(count):
            kind = (
                self.cvar
                if risk_first and place == 0
                else self.kinds[rng.integers(len(self.kinds))]
            )
            again = self.drawn and rng.random() < 0.1
            self.drawn.append(self.drawn[rng.integers(len(self.drawn))] if again else kind())
            parts.append(float(10 ** rng.uniform(-2, 0.5) if place else 1) * self.drawn[-1])
        return sum(parts[1:], parts[0])

    def book(self) -> tuple[Any, Floats | None, Book]:
        rng, d = self.rng, self.d
        if self.books and rng.random() < 0.4:
            return self.books[rng.integers(len(self.books))]
        n = int(rng.integers(*self.rows))
        matrix = rng.standard_t(4, (n, d)) + rng.normal(size=(n, 1)) + rng.normal(0, 0.2, d)
        matrix = np.round(matrix) if rng.random() < 0.15 else matrix
        matrix *= rng.random(d) < 0.5 if rng.random() < 0.2 else 1  # a sub-book
        offset = -matrix @ rng.dirichlet(np.ones(d)) if rng.random() < 0.15 else np.zeros(n)
        offset += rng.normal(size=n) * (rng.random() < 0.15)
        weights = rng.random(n) ** 3 * (np.arange(n) % 7 < 6) if rng.random() < 0.3 else None
        data = self.vary(matrix, offset, weights)
        self.books.append((data.loss(units=self.units), data.weights, data.book()))
        return self.books[-1]

    def cvar(self) -> Sum:
        losses, weights, book = self.book()
        beta = float(self.rng.choice([0.3, 0.8, 0.9, 0.95, 0.99]))

        def expression(x: cp.Variable) -> cp.Expression:
            alpha, own = cp.Variable(), book.slopes[:, 0, 0] @ x + book.offsets.ravel()
            return alpha + book.p @ cp.pos(own - alpha) / (1 - beta)

        return Sum(CVaR(losses, beta, sample_weight=weights), expression, ((1, Risk(book, beta)),))

    def cdar(self) -> Sum:
        rng, d = self.rng, self.d
        n = int(rng.integers(*self.rows)) // (1 + 3 * (self.rows[0] > _SHORT_HISTORY))
        matrix = rng.standard_t(4, (n, d)) + rng.normal(size=(n, 1)) + rng.normal(-0.1, 0.2, d)
        matrix = np.round(matrix) if rng.random() < 0.15 else matrix
        matrix *= rng.random(d) < 0.7 if rng.random() < 0.2 else 1  # cash, or a sub-book
        matrix[rng.integers(n)] -= 1e4 * (rng.random() < 0.1)  # a windfall
        offset = rng.normal(size=n) * (rng.random() < 0.2)
        length, beta = int(rng.choice([n, n, 50, 7])), float(rng.choice([0, 0.5, 0.9, 0.95, 1]))

        def expression(x: cp.Variable) -> cp.Expression:
            alpha, losses = cp.Variable(nonneg=True), matrix @ x + offset
            gains = (cp.cumsum(-losses[at : at + length]) for at in range(0, n, length))
            depths = cp.hstack([cp.pos(cp.cummax(each)) - each for each in gains])
            return alpha + cp.sum(cp.pos(depths - alpha)) / max(n * (1 - beta), 1)

        term = CDaR(co.LinearLoss(matrix / self.units, offset), beta, paths=np.arange(n) // length)
        return Sum(term, expression, ((1, Drawdown(matrix, offset, length, beta)),))

    def mean(self) -> Sum:
        losses, weights, book = self.book()
        slope, constant = book.p @ book.slopes[:, 0, 0], book.p @ book.offsets.ravel()
        term = Mean(losses, sample_weight=weights)
        return Sum(term, lambda x: slope @ x + constant, ((1, Risk(book, 0)),))

    def linear(self) -> Sum:
        slope = self.rng.normal(size=self.d) * (self.rng.random(self.d) < 0.8)
        return Sum(
            Linear(slope / self.units),
            lambda x: slope @ x,
            ((1, Risk(Book.of(None, slope[None], 0), 0)),),
        )

    def center(self) -> Floats:
        held = self.rng.dirichlet(np.ones(self.d)) * (self.rng.random(self.d) < 0.8)
        return [np.zeros(self.d), self.inside, held][self.rng.integers(3)]

    def absolute(self) -> Sum:
        rng, center = self.rng, self.center()
        above = (
            rng.random(self.d) * (rng.random(self.d) < 0.9)
            if rng.random() < 0.6
            else np.ones(self.d)
        )
        below = rng.random(self.d) * (rng.random(self.d) < 0.8) if rng.random() < 0.4 else above
        return Sum(
            Absolute(above / self.units, center=center * self.units, below=below / self.units),
            lambda x: above @ cp.pos(x - center) + below @ cp.neg(x - center),
            ((1, Fees(above, below, center)),),
        )

    def quadratic(self) -> Sum:
        rng, d, center = self.rng, self.d, self.center()
        if rng.random() < 0.3:
            factor = np.diag(rng.random(d) * (rng.random(d) < 0.8))
        else:
            factor = rng.normal(size=(d, rng.choice([1, d // 2 + 1, 2 * d]))) / np.sqrt(d)
        return Sum(
            Quadratic(
                factor @ factor.T / np.outer(self.units, self.units), center=center * self.units
            ),
            lambda x: cp.sum_squares((x - center) @ factor),
            ((1, Squares(factor, center)),),
        )
