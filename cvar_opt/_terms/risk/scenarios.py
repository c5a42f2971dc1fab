"""Rows with their probabilities, and the levels at which they are measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvar_opt._checks import Floats, Indices
from cvar_opt._losses import Rows
from cvar_opt._losses.parts import Minorant, Sizes
from cvar_opt._rows import Array, spaced_rows, take_weights

_ROWS_FOR_SIZES = 128  # enough for a spread to within a tenth
_CANDIDATES = 16  # rows looked at for each one drawn, when their probabilities differ
_GRID = 1024  # places for each draw, on the line of the running total


@dataclass(frozen=True)
class Level:
    """The CVaR at `beta`, or with a fixed `alpha`, F(x, alpha). Level 0 is the mean."""

    beta: float
    alpha: float | None = None

    @property
    def is_mean(self) -> bool:
        """Whether every row counts with its own probability."""
        return self.beta == 0 and self.alpha is None


class Scenarios:
    """What is worked out here lasts for one call of the package: see `Term.fresh`.

    A sample has the `whole` that it was drawn from, and takes its sizes and its mean from that.
    """

    def __init__(self, rows: Rows, p: Array | float, whole: "Scenarios | None" = None) -> None:
        self.rows, self.p, self.backend, self._whole = rows, p, rows.backend, whole

    def weights(self) -> Array:
        """Return the probabilities as a long vector."""
        return self.backend.full(self.rows.n_rows, self.p) if isinstance(self.p, float) else self.p

    @cached_property
    def mean(self) -> Minorant:
        """The mean of an affine loss. It is small beside its noise, so no sample's will do."""
        return self._whole.mean if self._whole else self.rows.minorant(self.weights(), None)

    @cached_property
    def mean_magnitude(self) -> Minorant:
        """The sizes of all that `mean` sums."""
        return self.rows.magnitude(self.weights(), None, np.ones(self.rows.n_variables, dtype=bool))

    @cached_property
    def least_spread(self) -> float:
        """The loss's own floor under the spread."""
        return self.rows.least_spread(self.p)

    @cached_property
    def sizes(self) -> Sizes:
        """The sizes of a sample of the rows."""
        if self._whole:
            return self._whole.sizes
        rows, p = self._draw(_ROWS_FOR_SIZES)
        return self.rows.take(rows).sizes(np.maximum(p, np.finfo(np.float64).eps))  # no underflow

    def sample(self, count: int) -> "Scenarios":
        """Return a seeded sample of about `count` rows, on the host."""
        rows, p = self._draw(count)
        return Scenarios(self.rows.take(rows), p if np.ptp(p) else float(p[0]), self)

    def _draw(self, count: int) -> tuple[Indices, Floats]:
        """Draw rows in proportion to their probabilities; return them with their new ones."""
        candidates = count * (1 if isinstance(self.p, float) else _CANDIDATES)
        rows = spaced_rows(self.rows.n_rows, candidates)
        p = take_weights(self.backend, self.p, rows)
        if not p.any():
            rows = self.backend.select(self.p > 0)
            p = take_weights(self.backend, self.p, rows)
        rows, p = rows[p > 0], p[p > 0]
        if len(rows) > count:
            total = np.cumsum(p / p.max())
            places = spaced_rows(count * _GRID, count) * (total[-1] / (count * _GRID))
            chosen, repeats = np.unique(np.searchsorted(total, places), return_counts=True)
            rows, p = rows[chosen], repeats.astype(np.float64)
        return rows, p / p.sum()
