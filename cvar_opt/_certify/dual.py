"""Multipliers, and their repair to exact feasibility."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.model import Model


@dataclass(eq=False)
class Dual:
    """A price for each cap and each linear constraint, and each term's own multipliers."""

    caps: Floats
    linear: Floats
    terms: tuple[Any, ...]

    @classmethod
    def read_off(cls, point: Point, needed: Mask | None = None) -> "Dual":
        """Return no prices, and multipliers that are exact at a point for the values needed.

        By default those are the objective's.
        """
        model = point.model
        wanted = model.mix[0] > 0 if needed is None else needed
        terms = (
            state.exact_multipliers(wanted[part])
            for state, part in zip(point.states, model.slices, strict=True)
        )
        return cls(np.zeros(len(model.caps)), np.zeros(len(model.constraints.rhs)), tuple(terms))

    def prices(self, model: Model) -> Floats:
        """Return the weight of each value in the Lagrangian."""
        return model.mix[0] + self.caps.dot(model.mix[1:]) if len(self.caps) else model.mix[0]

    def repaired(self, model: Model) -> "Dual":
        """Return multipliers near these that have the right signs, limits and sums."""
        caps, linear = self.caps, self.linear
        if not math.isfinite(sum(caps.tolist()) + sum(linear.tolist())):
            caps, linear = (np.where(np.isfinite(each), each, 0.0) for each in (caps, linear))
        terms = [term.repair(own) for term, own in zip(model.terms, self.terms, strict=True)]
        linear = np.maximum(linear, model.constraints.least_prices)
        return Dual(np.maximum(caps, 0.0) if len(caps) else caps, linear, tuple(terms))
