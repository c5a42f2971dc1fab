"""The choice of a rule under a forecast: its objective and its limits."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cvar_opt._data.errors import InfeasibleError
from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.decomposition.scenarios import Forecast


@dataclass(frozen=True)
class Limits:
    """The limits, checked. `rates` maps an action's position to its least and most rates."""

    max_mean: float | None
    max_cvar: dict[float, float]
    rates: dict[int, tuple[float, float]]
    max_rate_gap: float | None
    actions: list[Any]
    forbidden: list[str] = field(default_factory=list)  # the rates that took actions away

    def name_rate(self, action: int) -> str:
        """Word the band of the action at this position."""
        least, most = self.rates[action]
        return f"rates={{{self.actions[action]!r}: ({least:g}, {most:g})}}"

    def drop_forbidden(self) -> tuple[Indices, "Limits"]:
        """Return the actions that no rate of 0 or 1 rules out, and the limits on those alone."""
        never = [action for action, (_, most) in self.rates.items() if most == 0]
        always = [action for action, (least, _) in self.rates.items() if least == 1]
        left = [a for a in range(len(self.actions)) if a not in never and set(always) <= {a}]
        if not left or any(least > 0 and a not in left for a, (least, _) in self.rates.items()):
            names = " and ".join(map(self.name_rate, self.rates))
            raise InfeasibleError(f"No rule meets {names}. Loosen the rates.")
        rates = {left.index(a): band for a, band in self.rates.items() if a in left}
        actions, forbidden = [self.actions[a] for a in left], list(map(self.name_rate, never))
        return np.array(left), replace(self, rates=rates, actions=actions, forbidden=forbidden)


@dataclass(frozen=True)
class RuleProblem:
    """Minimise the mean-CVaR mix of the costs, over examples of probabilities `p`.

    Each example gets one action, or shares of the actions if `allocate`.
    """

    forecast: Forecast
    p: Floats
    beta: float
    mean_weight: float
    limits: Limits
    allocate: bool
