"""What is asked of a book's decisions."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._solve.book.scenarios import Scenarios
from cvar_opt._solve.solution.solution import Solution


@dataclass(frozen=True, eq=False)
class BookTask:
    """Minimise the mean-CVaR mix of the total cost, or with a `max_cvar` its mean under that cap.

    The mean is the forecast's own, and the CVaR that of the scenarios. The shares are (examples,
    actions). Limit j, called `names[j]`, holds ``sum(amounts[j] * shares)`` to `sides[j]` at most.
    """

    scenarios: Scenarios
    beta: float
    mean_weight: float
    max_cvar: float | None
    allowed: Mask  # the actions
    names: list[str]
    amounts: Floats
    sides: Floats

    @property
    def weights(self) -> tuple[float, float]:
        """Those of the mean and of the CVaR in the objective."""
        return (self.mean_weight, 1 - self.mean_weight) if self.max_cvar is None else (1.0, 0.0)

    def totals(self, shares: Floats) -> Floats:
        """Return the book's cost in each scenario."""
        return self.scenarios.totals(np.einsum("iok,ik->io", self.scenarios.outcomes.costs, shares))

    def prices(self, solution: Solution) -> dict[str, float]:
        """Return what a unit more of each limit would save, in a solution of this task."""
        names = [*self.names, *["max_cvar"] * (self.max_cvar is not None)]
        return {name: 0.0 - solution.shadow_prices[name] for name in names}

    def priced(self, tail_weights: Floats | None, prices: dict[str, float]) -> Floats:
        """Return what each action costs each example, with the tail and the limits at prices."""
        outcomes, (of_mean, of_cvar) = self.scenarios.outcomes, self.weights
        values = of_mean * outcomes.means + np.where(self.allowed, 0.0, np.inf)
        if tail_weights is not None:
            tail = self.scenarios.weighted(outcomes.costs, tail_weights)
            values += (of_cvar + prices.get("max_cvar", 0.0)) * tail
        return values + np.tensordot([prices[name] for name in self.names], self.amounts, 1)

    def cvar(self, totals: Floats) -> Floats:
        """Return the CVaR along the last axis."""
        count = max((1 - self.beta) * (n_scenarios := totals.shape[-1]), 1.0)
        first = n_scenarios - min(int(np.ceil(count)), n_scenarios)
        tail = np.partition(totals, first, axis=-1)[..., first:]
        return np.asarray(tail[..., 0] + (tail - tail[..., :1]).sum(axis=-1) / count)
