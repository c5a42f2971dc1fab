"""Kinks in single variables, as of fees or a gross limit, written as bounds.

A variable becomes a sum of *segments*, one for each stretch between its kinks, as a position is the
sum of its short and its long part. Each has the variable's column and a linear cost of its own. The
later ones cost more, so an optimum fills them in order.
"""

from typing import cast

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program
from cvar_opt._model.standard_form.tails import TailBlock

_ROUNDING = 8 * np.finfo(np.float64).eps  # of a sum of a few segments


class Segments:
    """The program's outputs and bounds over the segments. `variables` has the variable of each.

    The first are the variables themselves, up to their lowest kinks. The others start from 0.
    """

    def __init__(self, program: Program, bends: list[tuple[TailBlock, Floats]]) -> None:
        own = np.arange(len(program.lower))
        owners = np.concatenate([own[block.loss.variables] for block, _ in bends])
        kinks = -np.concatenate([block.excess[0] for block, _ in bends])
        slopes = np.hstack([coupling[:, :1] * block.limits for block, coupling in bends])
        order = np.lexsort((kinks, owners))
        owners, kinks, slopes = owners[order], kinks[order], slopes[:, order]
        self._starts = np.clip(kinks, program.lower[owners], program.upper[owners])
        self.constants = program.constants.copy()
        self.constants[: len(slopes)] += slopes @ np.maximum(self._starts - kinks, 0)

        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        self._ends = program.upper[owners]
        for rank in range(1, ranks.max() + 1):
            later = np.flatnonzero(ranks == rank)
            slopes[:, later] += slopes[:, later - 1]
            self._ends[later - 1] = self._starts[later]
        self._owners, self.variables = owners, np.append(own, owners)
        self.linear = program.linear[:, self.variables]
        self.linear[: len(slopes), len(own) :] += slopes
        self.lower = np.append(program.lower, np.zeros(len(owners)))
        self.upper = np.append(program.upper, self._ends - self._starts)
        self.upper[owners[ranks == 0]] = self._starts[ranks == 0]

    @classmethod
    def of(cls, program: Program) -> "Segments | None":
        """Return None for a program that has no such kinks."""
        pairs = zip(cast("tuple[TailBlock, ...]", program.blocks), program.couplings, strict=True)
        bends = [(block, coupling) for block, coupling in pairs if not block.of_scenarios]
        return cls(program, bends) if bends else None

    def split(self, x: Floats) -> Floats:
        """Return the segments that make up a point."""
        return np.clip(np.append(x, x[self._owners] - self._starts), self.lower, self.upper)

    def joined(self, segments: Floats) -> Floats:
        """Return the point. A variable whose last segment is full is exactly at its end."""
        x = cast(Floats, np.bincount(self.variables, segments))
        rounding = _ROUNDING * np.bincount(self.variables, np.abs(segments))[self._owners]
        at_end = np.abs(x[self._owners] - self._ends) <= rounding
        x[self._owners[at_end]] = self._ends[at_end]
        return x
