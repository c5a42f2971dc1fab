"""Everything that one pass over the rows tells about a point x."""

import math
from typing import cast

import numpy as np

from cvar_opt._certify.scale import Scale
from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, joined
from cvar_opt._model.model import Model
from cvar_opt._model.terms.base import State
from cvar_opt._model.terms.scenario_term import ScenarioState


class Point:
    """Each term's state at x, in float64 and in the user's units."""

    def __init__(self, model: Model, x: Floats, states: tuple[State, ...] | None = None) -> None:
        self.model, self.x = model, x
        self.states = states or tuple([term.evaluate(x) for term in model.terms])
        self.values = joined([state.values for state in self.states])
        outputs = model.outputs(self.values)
        self.objective = model.constant + outputs.item(0)
        self.cap_slack = self.cap_excess = model.caps
        if len(model.caps):
            self.cap_slack = model.caps - outputs[1:]
            self.cap_excess = np.maximum(-self.cap_slack, 0.0)

    @property
    def scenario_states(self) -> dict[int, ScenarioState]:
        """The states of the terms that have rows, by their places."""
        return {at: cast(ScenarioState, self.states[at]) for at in self.model.scenario_terms}

    @cached_property
    def scale(self) -> Scale:
        """What gaps and breaches are measured against."""
        return Scale(self.model, self.x, self.states)

    @cached_property
    def row_excess(self) -> Floats:
        """By how much x breaks each linear constraint."""
        return self.model.constraints.excess(self.x)

    @property
    def clipped(self) -> "Point":
        """The nearest point within the bounds and the rules on positions, where x is judged."""
        return self._clipped or self

    @cached_property
    def violation(self) -> float:
        """The worst breach of any bound or limit, each over its own size."""
        inside, constraints = self.clipped, self.model.constraints
        breaches = []
        for output, excess in enumerate(inside.cap_excess.tolist(), start=1):
            if excess:
                breaches.append(excess / inside.scale.of(output))
        by_rows = inside.row_excess
        if inside is not self:
            moves = np.abs(self.x - inside.x)
            by_rows = np.maximum(by_rows, constraints.magnitudes @ moves)
            breaches += self._breaches_of_bounds(moves)
            if constraints.overhang(inside.x).any():  # the bounds clash, or allow no position
                return math.inf
        if len(rows := by_rows.nonzero()[0]):
            breaches += _shares(by_rows[rows], inside.scale.of_rows(rows))
        return math.inf if math.isnan(sum(breaches)) else float(max(breaches, default=0.0))

    @cached_property
    def _clipped(self) -> "Point | None":
        constraints, positions = self.model.constraints, self.model.positions
        x = np.minimum(np.maximum(self.x, constraints.lower), constraints.upper)
        x = x if positions is None else positions.nearest(x)
        return Point(self.model, x) if np.count_nonzero(x != self.x) else None

    def _breaches_of_bounds(self, moves: Floats) -> list[float]:
        """Measure what the clipping changed: in each variable, and in each output's terms."""
        inside, mix = self.clipped, self.model.mix
        sizes = np.where(inside.x != 0, np.abs(inside.x), inside.scale.of_variables)
        changes = np.where(self.values == inside.values, 0.0, np.abs(self.values - inside.values))
        by_output = self.model.outputs(changes)
        scales = np.array([inside.scale.of(output) for output in range(len(mix))])
        return _shares(moves[moves > 0], sizes[moves > 0]) + _shares(by_output, scales)


def _shares(breaches: Floats, sizes: Floats) -> list[float]:
    pairs = zip(breaches.tolist(), sizes.tolist(), strict=True)
    return [breach / size if size else breach * math.inf for breach, size in pairs]
