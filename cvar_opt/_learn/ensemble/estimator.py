"""A mixture of base rules, weighted by the joint program."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from cvar_opt._data.inputs.checks import check_count
from cvar_opt._data.inputs.labels import aligned
from cvar_opt._data.public import public
from cvar_opt._data.types import Floats
from cvar_opt._learn.base.advice import TAIL_STEPS, constant_advice, warn_of_constant, why_the_tail
from cvar_opt._learn.base.decisions import rule_shares
from cvar_opt._learn.base.learners import check_cost_learner
from cvar_opt._learn.base.wrapper import MixtureRule
from cvar_opt._learn.ensemble.pool import Pool, Task, WeightedRows, choose_rounds, split_rows
from cvar_opt._learn.ensemble.tree import ConstantRule, CostTree
from cvar_opt._learn.features.row_order import merge_rows
from cvar_opt._solve.solve import check_solver

_SAME_SHARE = 1e-3  # an interior point leaves far smaller traces of weight on the unused rules


@dataclass(frozen=True)
class Stage:
    """The best mixture after one round of `CVaREnsemble`.

    Attributes
    ----------
    n_rules : int
        It mixes the first so many of `rules_`.
    objective : float
        Its mean-CVaR mix on the training rows.
    """

    n_rules: int
    objective: float


@public("cvar_opt")
class CVaREnsemble(MixtureRule):
    """Split each example over the actions by a mixture of base rules, weighted jointly with alpha.

    The weights lie on the simplex and minimise, over the training rows, ::

        mean_weight * E[cost] + (1 - mean_weight) * CVaR_beta(cost)

    Each round trains a new rule on the rows weighted by ``mean_weight * p + (1 - mean_weight) *
    q``, where p are their probabilities and q the tail weights, and solves for all weights again
    (column generation). On the same rules it is therefore never worse than boosting.

    It controls the CVaR of one example's cost, not of a total over many, and only when the shares
    are really split, not when one action is drawn from them.

    Parameters
    ----------
    estimator : cost-sensitive learner, optional
        Its ``fit(X, costs)`` seeks the least mean cost, and its `predict` gives a column's
        position or shares. By default a decision tree of depth 3. Wrap a classifier in
        `cvar_opt.baselines.CostProportionate`.
    beta : float, default=0.95
        The level: 0.95 means the worst 5% of the costs.
    mean_weight : float, default=0.0
        The mean's share of the objective.
    n_rounds : int, default=50
        The most rules to train. With 0, it only weighs `rules`.
    rules : list of fitted rules, optional
        The rules to start from; by default, one constant rule for each action. Each has a
        `predict` that gives actions or shares. They are never refitted, not even in a grid search.
        A rule looks better than it is on rows that it was fitted on, so prefer other rows here.
    cv : int, splitter, list of (train, test) indices or None, default=5
        The folds that choose the number of rounds, by the objective of the pooled held-out costs.
        A number gives shuffled folds, and a splitter gets each row's cheapest action as its label.
        None trains for as long as new rules help, up to `n_rounds`.
    patience : int, default=5
        That search ends after this many rounds without a better held-out objective.
    solver : str, default="auto"
        As in `solve`.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the learner if its own seed is None.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
    rules_ : list
        The rules that it started from, then those that it trained.
    weights_ : ndarray of shape (n_rules,)
    certificate_ : Certificate
        It covers the weights of `rules_` on the training rows. It says nothing of other rules.
    history_ : tuple of Stage
        ``n_rules`` and the training ``objective``, at the start and after each round.
    cv_objectives_ : ndarray
        The held-out objective after 0, 1, ... rounds. Empty if no search was made.
    constant_action_ : action or None
        The action that every training row gets in full, if there is one.
    advice_ : str or None
        What to try next, if every training row gets the same shares.

    Examples
    --------
    >>> from cvar_opt.datasets import make_synthetic
    >>> X, costs = make_synthetic(300, random_state=0)
    >>> model = CVaREnsemble(beta=0.9).fit(X, costs)
    >>> model.predict([[-4, 0], [4, 0]]).argmax(axis=1), model.certificate_.optimal
    (array([0, 1]), True)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        beta: float = 0.95,
        mean_weight: float = 0.0,
        n_rounds: int = 50,
        rules: Sequence[Any] | None = None,
        cv: Any = 5,
        patience: int = 5,
        solver: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.mean_weight = mean_weight
        self.n_rounds = n_rounds
        self.rules = rules
        self.cv = cv
        self.patience = patience
        self.solver = solver
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Releases 1.0 and 1.1 gave no advice.
        added = dict.fromkeys(["constant_action_", "advice_"] if "weights_" in state else [])
        super().__setstate__(added | state)

    def __sklearn_clone__(self) -> Self:
        # An ordinary clone would hold unfitted copies of the given rules.
        bare = copy.copy(self)
        bare.rules = None
        return super(CVaREnsemble, bare).__sklearn_clone__().set_params(rules=self.rules)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the number of rounds, then grow and weigh the rules on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
            It reaches `estimator` and `rules` as you give it.
        y : array-like of shape (n, n_actions)
            The cost table.
        sample_weight : array-like of shape (n,), optional
            The weight of each example.
        groups : array-like of shape (n,), optional
            Rows that belong together, such as those of one customer. A number of folds keeps each
            group in one fold, and a splitter gets the groups.

        Returns
        -------
        self
        """
        n_rounds = check_count(self.n_rounds, "n_rounds", minimum=0)
        patience, solver = check_count(self.patience, "patience"), check_solver(self.solver)
        learner = CostTree() if self.estimator is None else check_cost_learner(self.estimator)
        X, y, sample_weight, groups = aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        X, costs, weights = self._validate_fit(X, y, sample_weight)
        rng = check_random_state(self.random_state)
        given, columns = self._starting_rules(X, costs)
        task = Task(X, costs, columns, learner, *self._risk_levels(), solver, rng.randint(2**30))
        if self.__sklearn_tags__().input_tags.pairwise:
            raise ValueError(
                f"{self.estimator!r} takes a precomputed matrix, but each rule is fitted on other "
                "rows. Give it the features and a kernel."
            )
        sample = WeightedRows(*merge_rows(X, costs, weights))

        self.cv_objectives_ = np.empty(0)
        if n_rounds and (splits := split_rows(task, sample, self.cv, weights, groups, rng)):
            n_rounds, self.cv_objectives_ = choose_rounds(task, splits, n_rounds, patience)
        pool = Pool(task, sample)
        objectives = [pool.solution.objective]
        while len(pool.rules) < n_rounds and pool.grow():
            objectives.append(pool.solution.objective)

        self.rules_, self.weights_ = given + pool.rules, pool.solution.x
        self.certificate_ = pool.solution.certificate
        self.history_ = tuple(Stage(*stage) for stage in enumerate(objectives, len(given)))
        self._n_given = 0 if self.rules is None else len(given)
        self._note_constant(self._shares(X)[sample.rows], costs[sample.rows], n_rounds)
        return self

    def _note_constant(self, shares: Floats, costs: Floats, n_rounds: int) -> None:
        """Record whether the training rows all get the same shares, and what to try if so."""
        self.constant_action_ = self.advice_ = None
        if np.ptp(shares, axis=0).max() > _SAME_SHARE:
            return
        decision, steps = "the same shares", []
        if shares[0].max() >= 1 - _SAME_SHARE:
            self.constant_action_ = self.actions_.tolist()[shares[0].argmax()]
            decision = f"the action {self.constant_action_!r}"
        if not self.n_rounds:
            steps.append("raise n_rounds, so that it trains rules of its own")
        elif not n_rounds and len(self.cv_objectives_) > 1:
            steps.append("give it more rows, as no trained rule did better on the held-out folds")
        is_cheapest = (costs[:, shares[0].argmax()] == costs.min(axis=1)).all()
        if has_tail := self.beta > 0 and self.mean_weight < 1 and not is_cheapest:
            steps += TAIL_STEPS
        steps.append(
            "use another estimator or ForecastPolicy, or add features that predict the costs"
        )
        reason = "It is the cheapest on every row." * bool(is_cheapest)
        self.advice_ = constant_advice(
            decision, steps, reason or why_the_tail(self.beta) * has_tail
        )
        if self.constant_action_ is not None and self.n_rounds and len(self.actions_) > 1:
            warn_of_constant(self.advice_)

    def _may_read_text(self, X: Any) -> bool:
        return self.rules is not None or super()._may_read_text(X)

    def _starting_rules(self, X: Any, costs: Floats) -> tuple[list[Any], Floats]:
        """Return the rules to start from, and what each costs on each row."""
        if self.rules is None:
            return [ConstantRule(column) for column in range(costs.shape[1])], costs
        rules = list(self.rules) if isinstance(self.rules, list | tuple) else []
        if not rules or not all(hasattr(rule, "predict") for rule in rules):
            raise ValueError(
                f"rules must be a list of fitted rules with predict, got {self.rules!r}. "
                "Leave it out to start from the constant rules."
            )
        columns = [(rule_shares(rule, X, self.actions_) * costs).sum(axis=1) for rule in rules]
        return rules, np.column_stack(columns)
