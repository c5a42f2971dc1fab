"""Limit screening: leave out the caps and inequalities that are slack, and add those that break."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.model import Model
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.typical_sizes import TypicalSizes


@dataclass(frozen=True, eq=False)
class WorkingLimits:
    """Which caps and which linear constraints a round enforces."""

    caps: Mask
    rows: Mask

    @classmethod
    def near(
        cls, point: Point, n_free: int, cap_prices: Floats | None, settings: Settings
    ) -> "WorkingLimits":
        """Return those that are closest to binding, and the caps that had a price."""
        model = point.model
        caps, rows = np.ones(len(model.caps), dtype=bool), np.ones_like(model.constraints.equal)
        for crowd in _crowds(model, settings.few_caps):
            prices = np.zeros(len(crowd)) if cap_prices is None else cap_prices[crowd]
            caps[crowd] = prices > settings.priced_cap * prices.max()
            caps[_tightest(point, crowd)] = True
        if len(rows) > 2 * settings.few_constraints:
            # At a vertex no more bind than there are free variables, and as many again are close.
            rows = model.constraints.equal.copy()
            rows[np.argsort(-_breaches(point))[: settings.few_constraints + 2 * n_free]] = True
        return cls(caps, rows)

    def with_broken(self, point: Point, settings: Settings) -> "WorkingLimits":
        """Add the worst that a point breaks, or return this very set if it breaks none."""
        caps, rows = self.caps.copy(), self.rows.copy()
        for crowd in _crowds(point.model, settings.few_caps):
            # Caps on the same rows rise and fall together, so the worst often mends the rest.
            if len(broken := crowd[~caps[crowd] & (point.cap_excess[crowd] > 0)]):
                caps[_tightest(point, broken)] = True
        if not rows.all():
            breaches = np.where(rows, -np.inf, _breaches(point))
            if count := np.count_nonzero(breaches > 0):
                most = max(settings.few_constraints, np.count_nonzero(rows))
                rows[np.argsort(-breaches)[: min(2 * count + settings.few_constraints, most)]] = (
                    True
                )
        unchanged = (rows == self.rows).all() and (caps == self.caps).all()
        return self if unchanged else WorkingLimits(caps, rows)


def _crowds(model: Model, few: int) -> list[Indices]:
    """Return the caps of each set of rows that has more than a few."""
    if len(model.caps) <= few:
        return []
    by_term = (weights for term, weights in model.by_term(model.mix[1:]) if term.has_rows)
    crowds = (np.flatnonzero(weights.any(axis=1)) for weights in by_term)
    return [crowd for crowd in crowds if len(crowd) > few]


def _tightest(point: Point, caps: Indices) -> int:
    typical = TypicalSizes(point)
    return min(caps.tolist(), key=lambda cap: point.cap_slack[cap] / typical.scale(1 + cap))


def _breaches(point: Point) -> Floats:
    """Return how far the point lies beyond each linear constraint's plane."""
    constraints = point.model.constraints
    lengths = constraints.lengths
    return (constraints.matrix @ point.x - constraints.rhs) / np.where(lengths > 0, lengths, 1)
