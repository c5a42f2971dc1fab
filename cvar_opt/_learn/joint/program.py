"""The convex problem behind each setting of a joint model, and the rule behind each solution."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.caching import cached_property
from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.base.caps import Caps
from cvar_opt._model.problem import Problem
from cvar_opt._solve.first_order.augmented_lagrangian import RidgeProblem


class Setting(NamedTuple):
    """The name of a loss, and a dimensionless ridge. An infinite one gives a constant rule."""

    loss: str
    l2: float

    @property
    def is_constant(self) -> bool:
        """Whether the rule ignores the features."""
        return self.l2 == math.inf


@dataclass(frozen=True, kw_only=True)
class Program(ABC):
    """Training rows, and the risk to minimise on them. Each kind of model has a subclass.

    A subclass defines `make_loss` and `realized`. All else has a default that suits a regressor
    or a classifier. `unit` is a typical size of the losses: the ridge is ``l2 * unit``, and
    differences of risk far below it are ties.
    """

    # A relative change of the coefficients at which the ridge has stopped mattering.
    settled: ClassVar[float] = 0.1
    # Losses on which a near tie does not go to the larger ridge, as that would bias the decisions.
    biased_by_ridge: ClassVar[tuple[str, ...]] = ()

    features: Any  # a NumPy array or a CSR array, scaled
    targets: NDArray[Any]  # one entry or one row for each example
    weights: Floats | None
    beta: float
    mean_weight: float
    caps: Caps
    unit: float
    _losses: dict[tuple[str, bool], Any] = field(default_factory=dict, init=False)

    @abstractmethod
    def make_loss(self, name: str, features: Any) -> Any:
        """Return the `Loss` of this name, on these features and the targets.

        Its ``coefficients(x)`` must give arrays of shapes (n_scores, d) and (n_scores,).
        """

    @abstractmethod
    def realized(self, scores: Floats) -> Floats:
        """Return what scores of shape (n, n_scores) cost on each row. Selection goes by this."""

    def constant(self, loss: str) -> Setting:
        """Return the setting of the best rule that ignores the features."""
        return Setting(loss, math.inf)

    @cached_property
    def attainable_gain(self) -> float:
        """About the most that a rule can gain on the constant one. It sets the first ridge."""
        return self.unit

    @property
    def ridge_unit(self) -> float:
        """What ``l2=1`` charges for a squared coefficient. Override it if scores have units."""
        return self.unit

    @property
    def importance(self) -> Floats:
        """How much each row can matter. A sample of very many rows favours those that do."""
        return np.ones(self.n_rows)

    @property
    def strata(self) -> NDArray[Any]:
        """The labels that a user's splitter is given."""
        return self.targets

    @property
    def n_rows(self) -> int:
        """The number of examples."""
        return len(self.targets)

    def take(self, rows: Indices) -> Self:
        """Keep some of the rows. The unit stays, so that a ridge means the same on them."""
        weights = None if self.weights is None else self.weights[rows]
        features, targets = self.features[rows], self.targets[rows]
        return replace(self, features=features, targets=targets, weights=weights)

    def risk(self, costs: Floats) -> float:
        """Return the mean-CVaR mix of one cost for each row."""
        return mean_cvar(costs, self.beta, self.mean_weight, self.weights)

    def loss(self, setting: Setting) -> Any:
        """Return a setting's loss. A constant rule's has one feature, which is always zero."""
        key = setting.loss, setting.is_constant
        if key not in self._losses:
            features = np.zeros((self.n_rows, 1)) if setting.is_constant else self.features
            self._losses[key] = self.make_loss(setting.loss, features)
        return self._losses[key]

    def problem(self, setting: Setting) -> Problem:
        """Build the problem whose solution is the rule for this setting."""
        ridge = (1.0 if setting.is_constant else setting.l2) * self.ridge_unit
        return Problem(self.loss(setting), self.beta, l2=ridge, **self._risk_options())

    def ridge_problem(self, setting: Setting) -> RidgeProblem | None:
        """Return that problem in the form of the first-order solver, if it has that form."""
        if self.caps.by_level or not 0 < setting.l2 < math.inf:
            return None
        l2 = setting.l2 * self.ridge_unit
        return RidgeProblem(
            self.loss(setting),
            self.features,
            self.weights,
            self.beta,
            self.mean_weight,
            l2,
            self.unit,
        )

    def rule(self, setting: Setting, x: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients and the intercepts of the scores, on the features."""
        coef, intercept = self.loss(setting).coefficients(x)
        if setting.is_constant:
            coef = np.zeros((len(intercept), self.features.shape[1]))
        return coef, intercept

    def training_losses(self, setting: Setting, x: Floats) -> Floats:
        """Return each row's loss at x: that which the caps act on."""
        return self.loss(setting)(x)

    def costs_of(self, coef: Floats, intercept: Floats) -> Floats:
        """Return what a rule costs on each row."""
        return self.realized(self.features @ coef.T + intercept)

    def _risk_options(self) -> dict[str, Any]:
        return {
            "sample_weight": self.weights,
            "mean_weight": self.mean_weight,
            **self.caps._asdict(),
        }
