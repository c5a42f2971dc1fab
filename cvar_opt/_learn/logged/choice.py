"""Choose between a forecast's rule and the best constant action, on held-out forecasts.

A flexible forecast of a tail from few rows can lose to a constant. The risks are estimated doubly
robustly (Huang, Leqi, Lipton and Azizzadenesheli, 2021): by the forecast, corrected on the rows
where the rule's action was the logged one. That is right if the propensities are, whatever the
forecast, and it is less noisy than the weights alone.
"""

from dataclasses import dataclass

import numpy as np

from cvar_opt._data.measures import value_at_risk
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.logged.regimes import Distribution, Sample


@dataclass(frozen=True)
class OffPolicyRisk:
    """The mean-CVaR mix of any rule on a log, whose rows took the actions `codes`."""

    sample: Sample
    codes: Indices
    chances: Floats
    held_out: list[Distribution]
    beta: float
    mean_weight: float

    def favours_constant(self, alpha: float, constant: int) -> bool:
        """Tell whether a constant action does as well as another rule, the forecast's at alpha."""
        means = np.column_stack([(costs * chances).sum(axis=1) for costs, chances in self.held_out])
        actions = np.lexsort((means, self.expected(alpha)))[:, 0]
        always = np.full(len(actions), constant)
        return bool((actions != always).any()) and self.of(always) <= self.of(actions)

    def of(self, actions: Indices) -> float:
        """Return the estimated risk of the rule that takes these actions."""
        sample, agrees = self.sample, actions == self.codes
        if not agrees.any():
            return np.inf
        weights = sample.weights * agrees / self.chances
        alpha = float(value_at_risk(sample.costs, self.beta, sample_weight=weights))
        forecast = self.expected(alpha)[np.arange(len(actions)), actions]
        correction = np.average(self._terms(sample.costs, alpha) - forecast, weights=weights)
        return float(np.average(forecast, weights=sample.weights) + correction)

    def expected(self, alpha: float) -> Floats:
        """Return the forecast of each row's term for each action."""
        by_action = [
            (chances * self._terms(costs, alpha)).sum(1) for costs, chances in self.held_out
        ]
        return np.column_stack(by_action)

    def _terms(self, costs: Floats, alpha: float) -> Floats:
        """Return what each cost adds to Rockafellar and Uryasev's function at this alpha."""
        tail = max(1 - self.beta, 1 / len(self.codes))
        risk = alpha + np.maximum(costs - alpha, 0) / tail
        return self.mean_weight * costs + (1 - self.mean_weight) * risk
