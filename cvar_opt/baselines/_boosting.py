"""MetaRisk for shares, by gradient boosting (section 3.3.3 of Kashima's paper)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cvar_opt._data.inputs.checks import check_count
from cvar_opt._data.measures import mean_cvar, value_at_risk
from cvar_opt._data.public import public
from cvar_opt._data.types import Floats
from cvar_opt._learn.base.decisions import rule_shares
from cvar_opt._learn.base.learners import fit_rule
from cvar_opt._learn.base.wrapper import MixtureRule
from cvar_opt.baselines._meta_risk import AlternatingRule

# A line search ends with a row exactly on alpha. Rounding must not decide which side it is on.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class _Mixture:
    """Base rules, the step that brought each in, and what the mixture costs on each row."""

    rules: tuple[Any, ...]
    steps: tuple[float, ...]
    weights: Floats
    losses: Floats

    def toward(self, rule: Any, losses: Floats, step: float) -> "_Mixture":
        weights = np.append((1 - step) * self.weights, step)
        mixed = (1 - step) * self.losses + step * losses
        return _Mixture((*self.rules, rule), (*self.steps, step), weights, mixed)


@public("cvar_opt.baselines")
class BoostingAllocator(AlternatingRule, MixtureRule):
    """Split each example over the actions, by boosting inside MetaRisk's alternation.

    At a fixed alpha, each round fits a base rule on the examples that now cost more than alpha,
    and moves the mixture toward it by the exact step that minimises ::

        mean_weight * E[cost] + (1 - mean_weight) * E[max(cost - alpha, 0)] / (1 - beta)

    Then alpha moves to the mixture's value at risk, and boosting goes on from where it was. The
    objective never rises, but it can stall: `CVaREnsemble` is the joint counterpart.

    Parameters
    ----------
    estimator : cost-sensitive learner, optional
        Its ``fit(X, costs)`` seeks the least mean cost. By default ``CostSensitivePerceptron()``.
    beta : float, default=0.95
        The level, below 1: 0.95 means the worst 5% of the costs.
    mean_weight : float, default=0.0
        The mean's share of the objective.
    n_rounds : int, default=10
        The most base rules added at one alpha. A step of 0 ends that alpha's boosting early.
    start : float, list of float or "scan", default=0.0
        The first alpha, or several to run from, as in `MetaRisk`.
    max_iter : int, default=20
        The most values of alpha from one start.
    tol : float, default=1e-6
        As in `MetaRisk`.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
    rules_ : list of learners
        The base rules. They predict positions in `actions_`.
    steps_, weights_ : ndarray of shape (n_rules,)
        The step that brought each rule in, and its final weight: its step, times one minus each
        later step.
    alpha_, objective_, stop_reason_, history_, n_iter_
        As in `MetaRisk`, with a round for each value of alpha.

    Examples
    --------
    >>> X, costs = [[0]] * 4, [[4, 0], [0, 2], [0, 0], [0, 0]]
    >>> BoostingAllocator(beta=0.75, start=1.0).fit(X, costs).predict([[0]])
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        beta: float = 0.95,
        mean_weight: float = 0.0,
        n_rounds: int = 10,
        start: float | Sequence[float] | str = 0.0,
        max_iter: int = 20,
        tol: float = 1e-6,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.mean_weight = mean_weight
        self.n_rounds = n_rounds
        self.start = start
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Boost and move alpha in turn, from each start.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
        y : array-like of shape (n, n_actions)
            The cost table.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self
        """
        self._check_options()
        check_count(self.n_rounds, "n_rounds")
        X, costs, weights = self._validate_fit(X, y, sample_weight)
        mixture = self._alternate(partial(self._boost, X, costs, weights), costs, weights)
        self.rules_, self.weights_ = list(mixture.rules), mixture.weights
        self.steps_ = np.array(mixture.steps)
        self._warn_if_constant(self._shares(X), weights)
        return self

    def _boost(
        self, X: Any, costs: Floats, weights: Floats | None, alpha: float, mixture: _Mixture | None
    ) -> tuple[_Mixture, float, float]:
        """Add rules at a fixed alpha; return the mixture, its VaR and its objective."""
        learner, positions = self._learner(), np.arange(costs.shape[1])
        mix, tail_price = self.mean_weight, (1 - self.mean_weight) / (1 - self.beta)
        p = np.ones(len(costs)) if weights is None else weights
        noise = _ROUNDING * np.ptp(costs, axis=1)

        def new_rule(prices: Floats) -> tuple[Any, Floats]:
            rule = fit_rule(learner, X, prices, weights)
            return rule, (rule_shares(rule, X, positions) * costs).sum(axis=1)

        n_rounds = self.n_rounds
        if mixture is None:
            # A lone rule takes one action, so Eq. 13 prices it exactly.
            rule, losses = new_rule(mix * costs + tail_price * np.maximum(costs - alpha, 0))
            mixture, n_rounds = _Mixture((rule,), (1.0,), np.ones(1), losses), n_rounds - 1
        for _ in range(n_rounds):
            excess = mixture.losses - alpha
            rule, losses = new_rule(costs * (mix + tail_price * (excess > noise))[:, None])
            step = line_search(excess, losses - mixture.losses, mix * p, tail_price * p)
            if step <= _ROUNDING:
                break
            mixture = mixture.toward(rule, losses, step)
        var = value_at_risk(mixture.losses, self.beta, sample_weight=weights)
        return mixture, var, mean_cvar(mixture.losses, self.beta, mix, weights)


def line_search(excess: Floats, change: Floats, mean_prices: Floats, tail_prices: Floats) -> float:
    """Return the least step in [0, 1] that minimises a sum of hinges.

    The sum is ``mean_prices . z + tail_prices . max(z, 0)`` at ``z = excess + step * change``.
    Its slope rises at each row's kink, so the answer is the first kink where it is not negative.
    """
    above = (excess > 0) | ((excess == 0) & (change > 0))
    slope = (mean_prices + tail_prices * above) @ change
    crosses = np.flatnonzero((np.sign(excess) == -np.sign(change)) & (abs(excess) < abs(change)))
    kinks = -excess[crosses] / change[crosses]
    order = np.argsort(kinks)
    rises = (tail_prices * np.abs(change))[crosses][order]
    slopes = slope + np.concatenate([[0.0], np.cumsum(rises)])
    flat = _ROUNDING * ((mean_prices + tail_prices) @ np.abs(change))
    return float(np.concatenate([[0.0], kinks[order], [1.0]])[np.searchsorted(slopes, -flat)])
