"""Linear and kernel rules, learned from a cost table together with the VaR."""

from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.random import RandomState
from numpy.typing import ArrayLike, NDArray

from cvar_opt._data.public import public
from cvar_opt._data.types import Floats
from cvar_opt._learn.base.advice import warn_of_constant
from cvar_opt._learn.base.cost_table import CostTableEstimator
from cvar_opt._learn.joint.constant_rules import (
    advise,
    constant_column,
    has_constant_shares,
    is_asked_for,
)
from cvar_opt._learn.joint.cost_program import CONSTANT, SURROGATES, CostProgram
from cvar_opt._learn.joint.estimator import JointEstimator, check_choice
from cvar_opt._learn.joint.program import Program, Setting
from cvar_opt._solve.decomposition.scale import cost_unit
from cvar_opt._solve.first_order.projection import project_on_simplex
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solve import check_solver

_EXPONENTIAL_SOLVERS = ("auto", "native", "clarabel")  # known to take the logistic loss


class JointRule(CostTableEstimator, JointEstimator):
    """What the policy and the allocator share: everything but the last step of `predict`."""

    _allocates: ClassVar[bool]

    constant_action_: Any
    advice_: str | None

    def __init__(
        self,
        beta: float = 0.95,
        *,
        mean_weight: float = 0.0,
        max_mean: float | None = None,
        max_cvar: Mapping[float, float] | None = None,
        l2: float | str = "auto",
        surrogate: str = "auto",
        kernel: str = "linear",
        gamma: float | None = None,
        n_components: int | None = None,
        standardize: bool = True,
        cv: Any = 5,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        random_state: int | RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.mean_weight = mean_weight
        self.max_mean = max_mean
        self.max_cvar = max_cvar
        self.l2 = l2
        self.surrogate = surrogate
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.standardize = standardize
        self.cv = cv
        self.solver = solver
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose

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
        return self._scores(X)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "coef_" in state and "constant_action_" not in state:
            # Release 1.0 kept no training rows, so only a rule that ignores X can be recognised.
            column = constant_column(self.intercept_[None], self._allocates)
            is_constant = column is not None and not self.coef_.any()
            self.constant_action_ = self.actions_.tolist()[column] if is_constant else None
            self.advice_ = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        losses = [name for name in SURROGATES if not (self._allocates and name == "logistic")]
        check_choice(self.surrogate, "surrogate", ["auto", *losses, CONSTANT.loss])

    def _validate_targets(self, y: ArrayLike) -> Floats:
        return self._validate_costs(y)

    def _make_program(self, **fields: Any) -> Program:
        unit = cost_unit(fields["targets"], fields["weights"])
        return CostProgram(**fields, unit=unit, allocate=self._allocates)

    def _candidate_losses(self, program: Program) -> list[str]:
        if self.surrogate != "auto":
            return [self.surrogate]
        # First comes the loss that bounds this kind of decision most tightly.
        has_many = len(self.actions_) > 2
        if self._allocates:
            return ["simplex_hinge", "margin"] if has_many else ["simplex_hinge"]
        losses = ["margin"]
        # A cap on the simplex hinge would not bound what the policy costs.
        if has_many and not program.caps.by_level:
            losses.append("simplex_hinge")
        # A ridge that was given for the hinges means something else on the logistic loss.
        if self.l2 == "auto" and check_solver(self.solver) in _EXPONENTIAL_SOLVERS:
            losses.append("logistic")
        return losses

    def _score_names(self) -> list[Any]:
        return self.actions_.tolist()

    def _setting(self, program: Program, groups: Any, rng: RandomState, clock: Monitor) -> Setting:
        if len(self.actions_) == 1 or self.surrogate == CONSTANT.loss:
            return CONSTANT
        return super()._setting(program, groups, rng, clock)

    def _finish_fit(self, program: Program, setting: Setting, scores: Floats) -> None:
        self.surrogate_, self.constant_action_, self.advice_ = setting.loss, None, None
        counted = scores if program.weights is None else scores[program.weights > 0]
        if (column := constant_column(counted, self._allocates)) is not None:
            self.constant_action_ = self.actions_.tolist()[column]
            self.advice_ = advise(self, program, f"the action {self.constant_action_!r}")
            if len(self.actions_) > 1 and not is_asked_for(self):
                warn_of_constant(self.advice_)
        elif self._allocates and has_constant_shares(counted):
            self.advice_ = advise(self, program, "the same shares")

    def _chosen_parameters(self) -> dict[str, Any]:
        return {"l2": self.l2_, "surrogate": self.surrogate_}


@public("cvar_opt")
class CVaRPolicy(JointRule):
    """Choose one action for each example, so that the worst costs are small.

    The rule takes the action of highest score ``f(x) = W @ phi(x) + b``. `fit` minimises::

        mean_weight * mean(loss) + (1 - mean_weight) * CVaR_beta(loss) + l2 * unit * sum(W**2)

    over scores that sum to 1. With each row's least cost m and its regrets ``r = costs - m``::

        margin:         loss = m + max_k r[k] * (1 + f[k] - f[cheapest])
        logistic:       loss = m + sum_k r[k] * log2(1 + exp(n_actions * f[k] - 1))
        simplex_hinge:  loss = m + sum_k r[k] * max(f[k], 0)

    `unit` is the least positive mean regret of an action, which makes `l2` dimensionless. The
    cost of an argmax is not convex: the first two bound it from above, and the simplex hinge
    stands in for it. So the certificate proves that this *surrogate* was minimised, and `score`
    gives the realised risk. That risk is of one example's cost, not of a total over many.

    Parameters
    ----------
    beta : float, default=0.95
        The level: 0.95 guards the worst 5% of the costs, and 0 their mean.
    mean_weight : float, default=0.0
        The mean cost's share of the objective.
    max_mean : float, optional
        A cap on the mean of the surrogate loss over the training rows, in the units of the costs.
    max_cvar : dict, optional
        Caps on its CVaR, as ``{level: cap}``. A bound is often well above the cost, so a cap may
        raise `InfeasibleError` although some rule's realised costs would meet it.
    l2 : float or "auto", default="auto"
        The ridge. "auto" chooses it by the risk of the pooled out-of-fold costs, with the best
        constant rule (``l2=inf``) among the candidates and near ties going to the larger ridge.
    surrogate : {"auto", "margin", "logistic", "simplex_hinge", "constant"}, default="auto"
        The loss. "auto" chooses it with the ridge, among the margin, the logistic loss (if `l2`
        is "auto") and the simplex hinge (for over two actions and no caps). "constant" gives the
        best rule that ignores X.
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
        The folds of the selection. A number gives shuffled folds, which keep each of `fit`'s
        `groups` whole. A splitter gets each row's cheapest action as its label.
    solver : str, default="auto"
        As in `solve`.
    tol : float, default=1e-7
        The relative gap that the final solve must certify.
    time_limit : float, optional
        Seconds for the whole fit, of which the selection may take two thirds. If either part is
        cut short, it keeps its best so far and gives a `ConvergenceWarning`.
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
    constant_action_ : name, position or None
        The action that every training row gets, if they all get the same single one.
    advice_ : str or None
        What to try next, if they all get the same decision.
    coef_ : ndarray of shape (n_actions, n_features) or (n_actions, n_landmarks)
        The scores' coefficients on X in its own units, or on the kernel's landmark rows.
        `coefficients` gives a linear rule's by name.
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


@public("cvar_opt")
class CVaRAllocator(JointRule):
    """Split each example over the actions, so that the worst costs are small.

    The shares are the scores ``f(x) = W @ phi(x) + b`` projected on the simplex. `fit` minimises::

        mean_weight * mean(loss) + (1 - mean_weight) * CVaR_beta(loss) + l2 * unit * sum(W**2)

    with the losses and the unit of `CVaRPolicy`. Both losses bound the shares' cost from above,
    so the certified objective bounds the realised risk on the training rows. That risk is of one
    example's cost, and holds when the shares are really split, not when one action is drawn.

    Parameters
    ----------
    beta, mean_weight, max_mean, max_cvar, l2, kernel, gamma, n_components, standardize, cv
        As in `CVaRPolicy`.
    surrogate : {"auto", "simplex_hinge", "margin", "constant"}, default="auto"
        The loss. "auto" is the simplex hinge for two actions, and is chosen with the ridge for
        more. "constant" gives the best shares that ignore X.
    solver, tol, time_limit, random_state, verbose
        As in `CVaRPolicy`.

    Attributes
    ----------
    actions_, l2_, surrogate_, constant_action_, advice_, coef_, intercept_, certificate_, x_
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
