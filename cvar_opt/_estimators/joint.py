"""Linear and kernel rules, fitted together with the VaR by one convex program."""

import math
import numbers
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from cvar_opt._checks import Floats, check_count, check_number, check_positive
from cvar_opt._estimators.base import CostTableEstimator
from cvar_opt._estimators.decisions import project_on_simplex
from cvar_opt._estimators.features import Features, linear_features, rbf_features, scores_of
from cvar_opt._estimators.selection import Splits, leading_components, select
from cvar_opt._estimators.training import CONSTANT, LOSSES, Program, Setting, cost_unit
from cvar_opt._problem import Problem
from cvar_opt._solvers import check_solver, solve


class JointRule(CostTableEstimator):
    """What the policy and the allocator share: everything but the last step of `predict`."""

    _allocates: ClassVar[bool]

    def __init__(
        self,
        beta: float = 0.95,
        *,
        mean_weight: float = 0.0,
        l2: float | str = "auto",
        surrogate: str = "auto",
        kernel: str = "linear",
        gamma: float | None = None,
        n_components: int | None = None,
        standardize: bool = True,
        cv: Any = 5,
        solver: str = "auto",
        tol: float = 1e-7,
        random_state: int | RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.mean_weight = mean_weight
        self.l2 = l2
        self.surrogate = surrogate
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.standardize = standardize
        self.cv = cv
        self.solver = solver
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Choose the settings that are ``"auto"``, then solve and certify the joint program.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
            The examples.
        y : array-like of shape (n, n_actions)
            The cost table: what each action would have cost on each example. Larger is worse.
            A DataFrame's columns name the actions. `cost_table` builds one from labels.
        sample_weight : array-like of shape (n,), optional
            The relative weight of each example.

        Returns
        -------
        self
        """
        self._check_parameters()
        X, costs, weights = self._validate_fit(X, y, sample_weight)
        rng = check_random_state(self.random_state)
        features, program = self._program(X, costs, weights, rng)
        setting = self._setting(program, rng)
        solution = solve(
            program.problem(setting), solver=self.solver, tol=self.tol, verbose=self.verbose
        )
        self.surrogate_, self.l2_ = setting
        self.x_, self.certificate_ = solution.x, solution.certificate
        self.coef_, self.intercept_ = features.restore(*program.rule(setting, solution))
        self._kernel = features.kernel
        if setting == CONSTANT:  # it needs no landmarks
            self.coef_, self._kernel = np.zeros((costs.shape[1], X.shape[1])), None
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the score of each action. Higher is better, and each row sums to 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
            The examples.

        Returns
        -------
        ndarray of shape (n, n_actions)
            In the order of `actions_`.
        """
        return scores_of(self._validate_predict(X), self.coef_, self.intercept_, self._kernel)

    def make_problem(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Problem:
        """Return the `Problem` that `fit` solves on these rows, leaving the estimator as it is.

        Settings that are ``"auto"`` take the values that `fit` chose; before `fit`, they are
        chosen here. On the training rows, ``certify(problem, self.x_)`` checks the fitted rule
        (with `n_components`, if `random_state` is a number, so that the same rows are drawn).

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Problem
            Its objective is in the units of the costs, and its features are the scaled ones.
        """
        self._check_parameters()
        model = clone(self)
        if self.__sklearn_is_fitted__():
            X, y = self._validate_predict(X), self._validate_costs(y)
            chosen = {"l2": self.l2_, "surrogate": self.surrogate_}
            model.set_params(**{k: v for k, v in chosen.items() if getattr(self, k) == "auto"})
        rng = check_random_state(model.random_state)
        _, program = model._program(*model._validate_fit(X, y, sample_weight), rng)
        return program.problem(model._setting(program, rng))

    def __sklearn_is_fitted__(self) -> bool:
        # A fit that was refused, say as too large, has already set n_features_in_.
        return hasattr(self, "coef_")

    def _check_parameters(self) -> None:
        _check_choice(self.kernel, "kernel", ["linear", "rbf"])
        _check_choice(self.surrogate, "surrogate", ["auto", *LOSSES, CONSTANT.surrogate])
        _check_choice(self.standardize, "standardize", [True, False])
        if not isinstance(self.l2, numbers.Real):
            if not (isinstance(self.l2, str) and self.l2 == "auto"):
                raise ValueError(f"l2 must be 'auto' or a number of at least 0, got {self.l2!r}.")
        elif self.l2 != math.inf:
            check_number(self.l2, "l2", minimum=0)
        if self.gamma is not None:
            check_positive(self.gamma, "gamma")
        if self.n_components is not None:
            check_count(self.n_components, "n_components")
        if isinstance(self.cv, str) or not (
            isinstance(self.cv, Iterable) or hasattr(self.cv, "split")
        ):
            check_count(self.cv, "cv", minimum=2)
        check_positive(self.tol, "tol")
        check_solver(self.solver)

    def _program(
        self, X: Any, costs: Floats, weights: Floats | None, rng: RandomState
    ) -> tuple[Features, Program]:
        common = (X, weights, costs.shape[1], self.standardize)
        if self.kernel == "linear":
            features = linear_features(*common)
        else:
            features = rbf_features(*common, self.gamma, self.n_components, rng)
        risk, unit = self._risk_levels(), cost_unit(costs, weights)
        return features, Program(features.values, costs, weights, *risk, self._allocates, unit)

    def _setting(self, program: Program, rng: RandomState) -> Setting:
        n_actions = program.costs.shape[1]
        if n_actions == 1 or self.l2 == CONSTANT.l2 or self.surrogate == CONSTANT.surrogate:
            return CONSTANT
        surrogates = [self.surrogate]
        if self.surrogate == "auto":
            # First comes the loss that bounds this kind of decision most tightly.
            order = ["simplex_hinge", "margin"] if self._allocates else ["margin", "simplex_hinge"]
            surrogates = order if n_actions > 2 else order[:1]
        l2 = None if self.l2 == "auto" else float(self.l2)
        if l2 is not None and len(surrogates) == 1:
            return Setting(surrogates[0], l2)
        cv = self._splits(program)
        if self.kernel != "linear":
            program = leading_components(program, rng)
        return select(program, surrogates, l2, cv, rng, self.solver, self.verbose)

    def _splits(self, program: Program) -> int | Splits:
        if isinstance(self.cv, numbers.Integral):
            return int(self.cv)
        return list(check_cv(self.cv).split(program.features, program.costs.argmin(axis=1)))


def _check_choice(value: Any, name: str, choices: list[Any]) -> None:
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


class CVaRPolicy(JointRule):
    """Choose one action for each example, so that the worst costs are small.

    The rule takes the action of highest score ``f(x) = W @ phi(x) + b``. `fit` minimises::

        mean_weight * mean(loss) + (1 - mean_weight) * CVaR_beta(loss) + l2 * unit * sum(W**2)

    over scores that sum to 1. With each row's least cost m and its regrets ``r = costs - m``::

        margin:         loss = m + max_k r[k] * (1 + f[k] - f[cheapest])
        simplex_hinge:  loss = m + sum_k r[k] * max(f[k], 0)

    `unit` is the least positive mean regret of an action, which makes `l2` dimensionless. The
    cost of an argmax is not convex: the margin bounds it from above, and the simplex hinge stands
    in for it. So the certificate proves that this *surrogate* was minimised, and `score` gives
    the realised risk. That risk is of one example's cost, not of a total over many.

    Parameters
    ----------
    beta : float, default=0.95
        The level: 0.95 guards the worst 5% of the costs, and 0 their mean.
    mean_weight : float, default=0.0
        The mean cost's share of the objective.
    l2 : float or "auto", default="auto"
        The ridge. "auto" chooses it by the risk of the pooled out-of-fold costs, with the best
        constant rule (``l2=inf``) among the candidates and near ties going to the larger ridge.
    surrogate : {"auto", "margin", "simplex_hinge", "constant"}, default="auto"
        The loss. "auto" is the margin for two actions, and is chosen with the ridge for more.
        "constant" gives the best rule that ignores X.
    kernel : {"linear", "rbf"}, default="linear"
        Whether phi is the scaled x, or has the inner products ``exp(-gamma * |x - x'|**2)``.
    gamma : float, optional
        The RBF kernel's parameter, on the scaled x. By default 1 over their total variance.
    n_components : int, optional
        Approximate the RBF kernel from this many random rows (Nystroem). By default it is exact,
        in time cubic in the number of rows.
    standardize : bool, default=True
        Divide each feature by its weighted standard deviation or, if it takes only two values,
        by their difference. So 0/1 columns keep their scale.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds of the selection. A number gives shuffled folds. A splitter gets each row's
        cheapest action as its label.
    solver : {"auto", "native", "clarabel", "ecos", "osqp", "highs"}, default="auto"
        As in `solve`.
    tol : float, default=1e-7
        The relative gap that the final solve must certify.
    random_state : int, RandomState or None, default=0
        The seed of the folds and of every sample of rows.
    verbose : bool, default=False
        Print each candidate's held-out risk, and the progress of the final solve.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
        The names of the cost table's columns, or their positions.
    l2_ : float
        The ridge used: infinity for the constant rule.
    surrogate_ : str
        The loss used, or "constant".
    coef_ : ndarray of shape (n_actions, n_features) or (n_actions, n_landmarks)
        The scores' coefficients on X in its own units, or on the kernel's landmark rows.
    intercept_ : ndarray of shape (n_actions,)
        The scores' intercepts.
    certificate_ : Certificate
        How close the objective above is to its least value, in the units of the costs.
    x_ : ndarray
        The point that was certified, in the variables of `make_problem`.

    Examples
    --------
    The second action is cheaper on average but noisy. The first is safe where ``X[:, 0]`` is low.

    >>> from cvar_opt.datasets import make_synthetic
    >>> X, costs = make_synthetic(300, random_state=0)
    >>> policy = CVaRPolicy(0.9).fit(X, costs)
    >>> policy.predict([[-4, 0], [4, 0]])
    array([0, 1])
    >>> policy.certificate_.optimal
    True
    """

    _allocates = False

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the action for each example: its column's name, or its position if it had none.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
            The examples.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._name_actions(self.decision_function(X).argmax(axis=1))


class CVaRAllocator(JointRule):
    """Split each example over the actions, so that the worst costs are small.

    The shares are the scores ``f(x) = W @ phi(x) + b`` projected on the simplex. `fit` minimises::

        mean_weight * mean(loss) + (1 - mean_weight) * CVaR_beta(loss) + l2 * unit * sum(W**2)

    with the losses and the unit of `CVaRPolicy`. Both losses bound the shares' cost from above,
    so the certified objective bounds the realised risk on the training rows. That risk is of one
    example's cost, and holds when the shares are really split, not when one action is drawn.

    Parameters
    ----------
    beta, mean_weight, l2, kernel, gamma, n_components, standardize, cv, solver, tol
        As in `CVaRPolicy`.
    surrogate : {"auto", "simplex_hinge", "margin", "constant"}, default="auto"
        The loss. "auto" is the simplex hinge for two actions, and is chosen with the ridge for
        more. "constant" gives the best shares that ignore X.
    random_state, verbose
        As in `CVaRPolicy`.

    Attributes
    ----------
    actions_, l2_, surrogate_, coef_, intercept_, certificate_, x_
        As in `CVaRPolicy`.

    Examples
    --------
    Two actions that hedge each other are best held half and half.

    >>> X, costs = [[0], [0], [1], [1]], [[2, 0], [0, 2], [2, 0], [0, 2]]
    >>> allocator = CVaRAllocator(0.75, l2=0.1).fit(X, costs)
    >>> allocator.predict([[1]]).round(3)
    array([[0.5, 0.5]])
    """

    _allocates = True

    def predict(self, X: Any) -> Floats:
        """Return each example's shares: at least 0, summing to 1, in the order of `actions_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)
            The examples.

        Returns
        -------
        ndarray of shape (n, n_actions)
        """
        return project_on_simplex(self.decision_function(X))
