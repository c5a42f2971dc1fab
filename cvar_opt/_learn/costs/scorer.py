"""A scikit-learn scorer of the risk that a rule's decisions realise."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import UNUSED

from cvar_opt._data.inputs.checks import check_fraction
from cvar_opt._data.inputs.labels import aligned
from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.types import Floats
from cvar_opt._learn.costs.partial import PartialCosts
from cvar_opt._learn.costs.realized import action_columns, realized_costs
from cvar_opt._learn.costs.tables import read_cost_table


def cvar_scorer(beta: float = 0.95, *, mean_weight: float = 0.0) -> "CVaRScorer":
    """Make a scikit-learn scorer: minus the mean-CVaR mix of a rule's realised costs.

    An estimator's `score` uses its own `beta`. This is one yardstick for rules that were trained
    at different levels, as in a grid search over `beta`.

    Parameters
    ----------
    beta : float, default=0.95
        The level: 0.95 averages the worst 5% of the costs.
    mean_weight : float, default=0.0
        The mean's share of the mix.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``, for any ``scoring=`` argument. `y` is what
        the estimator's own `score` takes, or `logged_costs`. Larger is better.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, costs = [[0]] * 4, [[1, 0], [2, 0], [3, 0], [4, 9]]
    >>> always_first = DummyClassifier().fit(X, [0, 0, 0, 0])
    >>> cvar_scorer(0.5)(always_first, X, costs)
    -3.5
    """
    return CVaRScorer(check_fraction(beta, "beta"), check_fraction(mean_weight, "mean_weight"))


class CVaRScorer(BaseEstimator):
    """What `cvar_scorer` returns.

    ``make_scorer`` would hide the estimator, which alone knows the order of its shares.
    ``BaseEstimator`` supplies the repr and the routing of ``sample_weight``.
    """

    __metadata_request__score = {"estimator": UNUSED, "sample_weight": True}  # noqa: RUF012

    def __init__(self, beta: float, mean_weight: float) -> None:
        self.beta = beta
        self.mean_weight = mean_weight

    def score(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the mean-CVaR mix of what the estimator's decisions on X cost."""
        X, y, sample_weight = aligned(X=X, y=y, sample_weight=sample_weight)
        if isinstance(y, PartialCosts):
            return -y._risk(
                estimator.predict(X), X, self.beta, self.mean_weight, sample_weight, None
            )
        return -mean_cvar(_costs_of(estimator, X, y), self.beta, self.mean_weight, sample_weight)

    __call__ = score

    def _accept_sample_weight(self) -> bool:
        # A weighted search with several scorers asks each of them this.
        return True


def _costs_of(estimator: Any, X: Any, y: ArrayLike) -> Floats:
    rule, X = final_rule(estimator, X)
    if hasattr(rule, "_realized_costs"):
        return rule._realized_costs(X, y)
    if getattr(getattr(rule, "classes_", None), "ndim", 0) == 1:
        # A class that is no action shows that the others are no positions, predicted here or not.
        table, names = read_cost_table(y, "y")
        action_columns(rule.classes_, names, table.shape[1], "The estimator's classes_")
    return realized_costs(rule.predict(X), y)


def final_rule(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Reach through searches and pipelines to the fitted rule. Return it, and the X it sees."""
    if isinstance(estimator, FrozenEstimator):
        return final_rule(estimator.estimator, X)
    if hasattr(estimator, "best_estimator_"):
        return final_rule(estimator.best_estimator_, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    # A slice of the pipeline would look unfitted if it ended in a step that has no state.
    for _, step in estimator.steps[:-1]:
        if hasattr(step, "transform"):  # a sampler acts in `fit` alone, and "passthrough" never
            X = step.transform(X)
    return final_rule(estimator[-1], X)
