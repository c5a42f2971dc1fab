"""Which rows a band holds: those nearest to changing sides, out to a width that a probe sets.

A row's *distance* is how far its loss is from a change of sides, and a loss has one or more kinds
of it. A negative one marks a row that counts and is curved, and so cannot be frozen at all.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend, within
from cvar_opt._data.rows.sample import spaced_rows
from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.settings import Settings

NO_ROWS: Indices = np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Window:
    """Which rows a band is to hold: about `size` that are closest to a kink, and `keep`."""

    size: int = 0
    keep: Indices = field(default_factory=lambda: NO_ROWS)


class Selector:
    """Fills a window from `n_rows`, of which those with a probability over `least_p` are *live*.

    Its methods take one block of the rows, which begins at row `start`.
    """

    def __init__(self, window: Window, n_rows: int, least_p: float, settings: Settings) -> None:
        self.window, self.n_rows, self.least_p, self.settings = window, n_rows, least_p, settings
        self._probe = spaced_rows(n_rows, settings.probes_in_band * n_rows // max(window.size, 1))

    def probe(self, local: Backend, start: int, count: int, p: Array | float) -> Indices:
        """Return the probed rows among `count` of a block, that are live."""
        rows = within(self._probe, start, count)
        return rows if isinstance(p, float) else rows[local.take(p, rows) > self.least_p]

    def count_live(self, local: Backend, count: int, p: Array | float) -> float:
        """Return how many of a block's rows are live."""
        return count if isinstance(p, float) else local.mass(1.0, p > self.least_p)

    def widths(self, probed: Iterable[Floats], n_live: float) -> list[float]:
        """Return a width for each kind of distance, from the probed rows. It is inf to keep all."""
        window, n_probed, most = self.window, len(self._probe), self.settings.worth_screening
        rank, widths = window.size * n_probed // self.n_rows, []
        is_whole = max(window.size, len(window.keep)) > most * n_live
        for distances in probed:
            place = rank + int(np.count_nonzero(distances < 0))  # curved rows come on top
            is_whole |= place >= len(distances) or place > max(rank, most * n_probed)
            widths.append(np.inf if is_whole else float(np.partition(distances, place)[place]))
        return [np.inf] * len(widths) if is_whole else widths

    def chosen(
        self,
        local: Backend,
        start: int,
        distances: Iterable[Array],
        widths: list[float],
        p: Array | float,
    ) -> Array:
        """Mark the rows of a block that are in the band."""
        chosen = near(distances, widths)
        count = chosen.shape[0]
        chosen = chosen | local.marked(count, within(self.window.keep, start, count))
        return chosen if isinstance(p, float) else chosen & (p > self.least_p)


def near(distances: Iterable[Array], widths: list[float]) -> Array:
    """Mark the rows that are within its width by any kind of distance."""
    return reduce(operator.or_, map(operator.le, distances, widths))
