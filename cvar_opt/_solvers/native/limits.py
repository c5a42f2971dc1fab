"""Limit screening: leave out the caps and inequalities that are slack, and add those that break."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._checks import Floats, Mask
from cvar_opt._problem.point import Point

_FEW_ROWS = 32  # so few linear constraints cost an iteration next to nothing
_FEW_CAPS = 2  # each costs a band of its own, but a cap that is missed costs a round


@dataclass(frozen=True, eq=False)
class WorkingLimits:
    """Which caps and which linear constraints a round enforces."""

    caps: Mask
    rows: Mask

    @classmethod
    def near(cls, point: Point, n_free: int, priced: bool) -> "WorkingLimits":
        """Return those that are closest to binding. Unless the point was `priced`, all caps are."""
        model = point.model
        caps = np.ones(len(model.caps), dtype=bool)
        if priced and len(caps) > _FEW_CAPS:
            caps = point.cap_slack < [point.scale.of(1 + cap) / 2 for cap in range(len(caps))]
        rows = model.constraints.equal.copy()
        if len(rows) <= 2 * _FEW_ROWS:
            return cls(caps, np.ones_like(rows))
        # At a vertex, no more constraints bind than there are free variables.
        rows[np.argsort(-_breaches(point))[: _FEW_ROWS + n_free]] = True
        return cls(caps, rows)

    def with_broken(self, point: Point) -> "WorkingLimits":
        """Add those that a point breaks, or return this very set if there are none."""
        caps, rows = self.caps | (point.cap_excess > 0), self.rows
        if not rows.all():
            breaches = np.where(rows, -np.inf, _breaches(point))
            if broken := np.count_nonzero(breaches > 0):
                count = min(
                    2 * broken + _FEW_ROWS // 4, max(_FEW_ROWS, np.count_nonzero(rows) // 2)
                )
                rows = rows.copy()
                rows[np.argsort(-breaches)[:count]] = True
        unchanged = rows is self.rows and (caps == self.caps).all()
        return self if unchanged else WorkingLimits(caps, rows)


def _breaches(point: Point) -> Floats:
    """Return how far the point lies beyond each linear constraint's plane."""
    constraints = point.model.constraints
    lengths = np.sqrt(np.vecdot(constraints.matrix, constraints.matrix))
    return (constraints.matrix @ point.x - constraints.rhs) / np.where(lengths > 0, lengths, 1)
