"""Everything that one pass over the rows tells about a point x."""

from functools import cached_property

import numpy as np

from cvar_opt._checks import Floats
from cvar_opt._problem.model import Model
from cvar_opt._problem.scale import Scale
from cvar_opt._terms.base import State

# In units of x. Positions beyond this cancel one another, and must not make a breach look small.
_MOST_LEVERAGE = 1e3


class Point:
    """Each term's state at x, in float64 and in the user's units."""

    def __init__(self, model: Model, x: Floats, states: tuple[State, ...] | None = None) -> None:
        self.model, self.x = model, x
        self.states = states or tuple(term.evaluate(x) for term in model.terms)
        self.values = np.concatenate([state.values for state in self.states])
        # F can be infinite at beta = 1, which must not touch the outputs that leave it out.
        outputs = np.vecdot(model.mix, np.where(model.mix > 0, self.values, 0.0))
        self.objective = float(model.constant + outputs[0])
        self.cap_slack = model.caps - outputs[1:]
        self.cap_excess = np.maximum(-self.cap_slack, 0)

    @cached_property
    def scale(self) -> Scale:
        """What gaps and breaches are measured against."""
        return Scale(self.model, self.x, self.states)

    @cached_property
    def violation(self) -> float:
        """The worst breach of any constraint, relative to that constraint's own size."""
        constraints, unit = self.model.constraints, self.scale.unit
        used = np.minimum(np.abs(self.x), _MOST_LEVERAGE * unit)
        size = min(used.max(), unit) or unit
        entries = np.abs(constraints.matrix)
        smallest = np.min(entries, axis=1, where=entries > 0, initial=np.inf)
        row_sizes = np.abs(constraints.rhs) + entries @ used
        row_sizes = np.maximum(row_sizes / 2, size * np.where(smallest < np.inf, smallest, 1))
        broken = np.flatnonzero(self.cap_excess).tolist()
        breaches = (
            constraints.overhang(self.x) / np.maximum(used, size),
            constraints.excess(self.x) / row_sizes,
            [self.cap_excess[cap] / self.scale.of(1 + cap) for cap in broken],
        )
        return float(np.concatenate(breaches).max())
