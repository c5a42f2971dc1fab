"""A problem in plain arrays, evaluated from the definitions. It shares no code with the package."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# What is at stake is at least what a tenth more of each variable moves, or a thousandth of a unit.
_CHANGE, _POSITION = 0.1, 1e-3


@dataclass(frozen=True, eq=False)
class Book:
    """The losses ``base_i + sum_j widths_ij * join_k(slopes_ijk @ x + offsets_ijk)``.

    `join` is "max", "softmax" (log-sum-exp) or "square". Row i has the probability ``p[i] > 0``.
    `move` is what a decision can change a loss by, where the slopes do not tell.
    """

    p: Floats
    slopes: Floats
    offsets: Floats
    widths: Floats
    base: Floats
    join: str = "max"
    move: float | None = None

    @classmethod
    def of(
        cls, weights: Any, slopes: Floats, offsets: Any, widths: Any = 1, base: Any = 0, **rest: Any
    ) -> "Book":
        """Return the rows that have weight. A matrix of slopes stands for a linear loss."""
        if slopes.ndim == 2:
            slopes, offsets = slopes[:, None, None], np.reshape(offsets, (-1, 1, 1))
        p = np.ones(len(slopes)) if weights is None else weights
        offsets, widths, base = (
            np.broadcast_to(each, slopes.shape[:depth]).astype(float)
            for each, depth in ((offsets, 3), (widths, 2), (base, 1))
        )
        book = cls(p / p.sum(), slopes, offsets, widths, base, **rest)
        return book if p.all() else book.rows(p > 0)

    def rows(self, which: Any) -> "Book":
        """Return some of the rows, as all that can happen."""
        arrays = {name: getattr(self, name)[which] for name in self.BY_ROW}
        return replace(self, p=self.p[which] / self.p[which].sum(), **arrays)

    BY_ROW = ("slopes", "offsets", "widths", "base")

    def pieces(self, x: Floats) -> Floats:
        """Return each linear piece at x."""
        return (self.slopes.reshape(-1, len(x)) @ x).reshape(self.offsets.shape) + self.offsets

    def losses(self, x: Floats) -> Floats:
        """Return each row's loss at x."""
        pieces = self.pieces(x)
        joined = (np.logaddexp if self.join == "softmax" else np.maximum).reduce(pieces, axis=2)
        return self.base + (self.widths * joined ** (1 + (self.join == "square"))).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Risk:
    """The CVaR of a book. At level 0 that is its mean."""

    book: Book
    beta: float

    def value(self, x: Floats) -> float:
        """Return it at x."""
        return sorted_cvar(self.book.losses(x), self.book.p, self.beta)

    def stakes(self, x: Floats, unit: float) -> tuple[float, float]:
        """Return how widely the losses are spread, and their mean."""
        book, losses = self.book, self.book.losses(x)
        mean, sizes = book.p @ losses, np.abs(book.slopes).mean(axis=(0, 2)).sum(axis=0)
        moved = sizes @ np.abs(x) if book.move is None else book.move
        spread = book.p @ np.abs(losses - mean)
        least = _POSITION * unit * sizes.mean()
        return float(np.max([spread, _CHANGE * moved, least])), float(mean)


@dataclass(frozen=True, eq=False)
class Drawdown:
    """The CDaR of ``matrix @ x + offset``, on paths of `length` rows. The last may be shorter."""

    matrix: Floats
    offset: Floats
    length: int
    beta: float

    def drawdowns(self, x: Floats) -> Floats:
        """Return how far each row is under its path's peak."""
        losses, found = self.matrix @ x + self.offset, []
        for path in np.split(losses, range(self.length, len(losses), self.length)):
            sums = np.cumsum(path)
            found.append(sums - np.minimum(np.minimum.accumulate(sums), 0))
        return np.concatenate(found)

    def value(self, x: Floats) -> float:
        """Return it at x."""
        n_rows = len(self.offset)
        return sorted_cvar(self.drawdowns(x), np.full(n_rows, 1 / n_rows), self.beta)

    def stakes(self, x: Floats, unit: float) -> tuple[float, float]:
        """Return the least that is at stake, and the level from which its value counts."""
        sizes = np.abs(self.matrix).mean(axis=0)
        return float(max(_CHANGE * sizes @ np.abs(x), _POSITION * unit * sizes.mean())), 0.0


@dataclass(frozen=True, eq=False)
class Fees:
    """``above @ max(x - center, 0) + below @ max(center - x, 0)``."""

    above: Floats
    below: Floats
    center: Floats

    def value(self, x: Floats) -> float:
        """Return it at x."""
        move = x - self.center
        return float(self.above @ np.maximum(move, 0) + self.below @ np.maximum(-move, 0))

    def stakes(self, x: Floats, unit: float) -> tuple[float, float]:
        """Return the least that is at stake, and the level from which its value counts."""
        return _POSITION * unit * float(np.mean(self.above + self.below)) / 2, 0.0


@dataclass(frozen=True, eq=False)
class Squares:
    """``||(x - center) @ factor||^2``."""

    factor: Floats
    center: Floats

    def value(self, x: Floats) -> float:
        """Return it at x."""
        return float(np.sum(((x - self.center) @ self.factor) ** 2))

    def stakes(self, x: Floats, unit: float) -> tuple[float, float]:
        """Return the least that is at stake, and the level from which its value counts."""
        return _POSITION * unit**2 * float(np.sum(self.factor**2)) / len(x), 0.0


Parts = tuple[tuple[float, Risk | Drawdown | Fees | Squares], ...]  # each with its factor


@dataclass(frozen=True)
class Measure:
    """A point's objective, what is at stake in that, and its worst relative breach of a limit."""

    objective: float
    spread: float
    breach: float


@dataclass(frozen=True, eq=False)
class Statement:
    """A sum to minimise, caps on other sums, and the constraints under the names of `Problem`."""

    objective: Parts
    caps: tuple[tuple[Parts, float], ...]
    options: dict[str, Any]
    n_variables: int

    @property
    def risks(self) -> list[Risk]:
        """The CVaRs and means, wherever they stand."""
        sums = self.objective, *(parts for parts, _ in self.caps)
        return [part for parts in sums for _, part in parts if isinstance(part, Risk)]

    def bounds(self) -> tuple[Floats, Floats]:
        """Return each variable's lower and upper bound."""
        lower, upper, zeros = *map(self.options.get, ("lower", "upper")), np.zeros(self.n_variables)
        return (
            zeros + (-np.inf if lower is None else lower),
            zeros + (np.inf if upper is None else upper),
        )

    def measure(self, x: Floats) -> Measure:
        """Evaluate a point."""
        options, (lower, upper) = self.options, self.bounds()
        size = max(min(np.abs(x).max(), 1e3), abs(options.get("budget", 0)), 1e-3)
        errors = [0, np.max(lower - x), np.max(x - upper)]
        errors.append(abs(x.sum() - options.get("budget", x.sum())))
        for kind, side in (("eq", np.abs), ("ub", np.positive)):
            if (matrix := options.get(f"A_{kind}")) is not None:
                worst = side(matrix @ x - options[f"b_{kind}"]).max()
                errors.append(worst / max(np.abs(matrix).max(), 1))
        held = np.sort(np.abs(x))[::-1]
        errors.append(held[options.get("max_assets", len(x)) :].max(initial=0))
        errors.append(np.minimum(held, options.get("min_position", 0) - held).max())
        breaches = [max(errors) / size]
        for parts, cap in self.caps:
            value, spread = self.evaluate(parts, x)
            breaches.append((value - cap) / (spread or 1))
        return Measure(*self.evaluate(self.objective, x), float(max(breaches)))

    def evaluate(self, parts: Parts, x: Floats) -> tuple[float, float]:
        """Return a sum's value at x, and how widely it varies there."""
        unit, value = abs(self.options.get("budget", 0.01)), total(parts, x)
        spread, level = sum(by * np.array(part.stakes(x, unit)) for by, part in parts)  # type: ignore[misc]
        return value, float(max(spread, value - level))


def total(parts: Parts, x: Floats) -> float:
    """Return a sum's value at x."""
    return float(sum(by * part.value(x) for by, part in parts))


def sorted_cvar(losses: Floats, p: Floats, beta: float) -> float:
    """Fill the tail from the worst loss down."""
    if beta in (0, 1):
        return float(losses.max() if beta else p @ losses)
    order = np.argsort(-losses)
    filled = np.diff(np.minimum(np.cumsum(p[order]), 1 - beta), prepend=0)
    return float(filled @ losses[order] / filled.sum())
