"""The convex problem behind each setting of a learned rule, and the rule behind each solution."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cvar_opt._checks import Floats, Indices
from cvar_opt._costs import realized_costs
from cvar_opt._estimators.decisions import project_on_simplex
from cvar_opt._losses import MarginLoss, SimplexHingeLoss
from cvar_opt._problem import Problem
from cvar_opt._risk import mean_cvar
from cvar_opt._solution import Solution

LOSSES = {"simplex_hinge": SimplexHingeLoss, "margin": MarginLoss}


class Setting(NamedTuple):
    """A surrogate loss and a dimensionless ridge."""

    surrogate: str
    l2: float


CONSTANT = Setting("constant", math.inf)


@dataclass(frozen=True)
class Program:
    """Training rows, the risk to minimise on them, and the kind of decision wanted."""

    features: Any  # a NumPy array or a CSR array
    costs: Floats
    weights: Floats | None
    beta: float
    mean_weight: float
    allocate: bool
    cost_unit: float
    _losses: dict[str, Any] = field(default_factory=dict, init=False)

    def take(self, rows: Indices) -> Self:
        """Keep some of the rows. The cost unit stays, so that a ridge means the same on them."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, features=self.features[rows], costs=self.costs[rows], weights=weights)

    def risk(self, costs: Floats) -> float:
        """Return the mean-CVaR mix of one cost for each row."""
        return mean_cvar(costs, self.beta, self.mean_weight, self.weights)

    @cached_property
    def action_risks(self) -> Floats:
        """The risk of taking each action on every row."""
        return np.array([self.risk(column) for column in self.costs.T])

    @cached_property
    def room(self) -> float:
        """How much of the best action's risk foresight would remove: the most a rule can gain."""
        return float(self.action_risks.min() - self.risk(self.costs.min(axis=1)))

    def problem(self, setting: Setting) -> Problem:
        """Build the problem whose solution is the rule for this setting."""
        risk: dict[str, Any] = {"sample_weight": self.weights, "mean_weight": self.mean_weight}
        if setting == CONSTANT and self.allocate:
            return Problem(self.costs, self.beta, lower=0.0, budget=1.0, **risk)
        if setting == CONSTANT:
            # A linear objective is least at a vertex of the simplex: the action of least risk.
            return Problem(self.action_risks[None], self.beta, lower=0.0, budget=1.0)
        if setting.surrogate not in self._losses:
            self._losses[setting.surrogate] = LOSSES[setting.surrogate](self.features, self.costs)
        loss = self._losses[setting.surrogate]
        return Problem(loss, self.beta, l2=setting.l2 * self.cost_unit, **risk)

    def rule(self, setting: Setting, solution: Solution) -> tuple[Floats, Floats]:
        """Return the coefficients and the intercepts of the scores, on the features."""
        if setting != CONSTANT:
            return self._losses[setting.surrogate].coefficients(solution.x)
        n_actions = self.costs.shape[1]
        shares = solution.x
        if not self.allocate:
            # Costs that come from a small matrix often tie in CVaR. Then the mean decides.
            means = np.average(self.costs, axis=0, weights=self.weights)
            shares = np.eye(n_actions)[np.lexsort([means, self.action_risks])[0]]
        return np.zeros((n_actions, self.features.shape[1])), shares

    def realized(self, coef: Floats, intercept: Floats) -> Floats:
        """Return what a rule's decisions cost on these rows."""
        scores = self.features @ coef.T + intercept
        decisions = project_on_simplex(scores) if self.allocate else scores.argmax(axis=1)
        return realized_costs(decisions, self.costs)


def cost_unit(costs: Floats, weights: Floats | None) -> float:
    """Return the least mean regret of an action that has any: the unit of the ridge.

    It scales with the costs, and ignores a common offset and an action too dear to use.
    """
    by_action = np.ascontiguousarray(costs.T)  # a minimum along short rows is slow
    regrets = np.average(by_action - by_action.min(axis=0), axis=1, weights=weights)
    return float(regrets[regrets > 0].min()) if regrets.any() else 1.0
