"""`CVaRPortfolio`: the portfolio of least CVaR as a scikit-learn estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from cvar_opt._certify.certificate import Certificate
from cvar_opt._data.inputs.checks import check_fraction
from cvar_opt._data.inputs.frames import row_index
from cvar_opt._data.inputs.names import read_point
from cvar_opt._data.measures import mean_cvar
from cvar_opt._data.public import public
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.base import Loss
from cvar_opt._model.terms.risk.atoms import Sample
from cvar_opt._portfolio.backtest.accounts import MOST_HELD
from cvar_opt._portfolio.backtest.choosers import Chooser, from_function, promise_of
from cvar_opt._portfolio.backtest.inside_rule import solve_inside_rule
from cvar_opt._portfolio.backtest.mandate import Mandate
from cvar_opt._portfolio.backtest.objective import last_full_date
from cvar_opt._portfolio.backtest.rebalance import CURRENT
from cvar_opt._portfolio.backtest.summary import NO_PROMISE
from cvar_opt._portfolio.backtest.tables import Table


@public("cvar_opt")
class CVaRPortfolio(BaseEstimator):
    """The certified portfolio of least CVaR, for cross-validation, pipelines and `walk_forward`.

    `fit` finds the weights x that minimise::

        mean_weight * mean + (1 - mean_weight) * CVaR_beta + l2 * ||x||^2 + fees @ |x - held|

    By default they are not negative and sum to 1.

    Parameters
    ----------
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 the mean and 1 the maximum.
    mean_weight : float, default 0
        The mean's share of the risk, from 0 to 1.
    l2 : float or one for each asset, default 0
        The ridge, in the units of the losses, as in `minimize_cvar`.
    lower, upper : float, array-like, dict, Series or None, default 0 and None
        Bounds on the weights; None is no bound. A dict or a Series goes by name, and the assets
        that it leaves out keep the default.
    budget : float or None, default 1
        The sum of the weights.
    subject_to : list or dict of limits, optional
        Limits on terms, as in `minimize`. In `walk_forward`, one that is built on later rows is
        cut to the window.
    fees : float, array-like, dict or Series, default 0
        The cost of trading one unit of weight, in the units of the losses. It steers the choice;
        what a backtest charges is the `fees` of `walk_forward`.
    max_turnover : float, optional
        The most for ``sum(abs(x - held))``, buys and sales together. If it cannot be met, `fit`
        raises an `InfeasibleError` with the turnover that is needed. It does not apply while
        nothing is held. In `walk_forward`, investing the cash from a delisting does not count.
    max_assets, min_position : optional
        As in `minimize_cvar`.
    solver, tol, time_limit
        As in `solve`, which also lists the errors.
    warm_start : bool, default False
        Start each fit from the weights of the last. That changes the time, and not the optimum.

    Attributes
    ----------
    weights_ : ndarray of shape (n_assets,)
        In the order of the columns.
    named_weights_ : dict
        The weights by name, or by position if the columns have no names.
    certificate_ : Certificate
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns' names are all strings.

    Examples
    --------
    >>> model = CVaRPortfolio(0.75).fit([[4, 0], [0, 2], [0, 0], [0, 0]])
    >>> model.weights_.round(4), model.certificate_.optimal
    (array([0.3333, 0.6667]), True)
    >>> model.predict([[3, 0], [-3, 6]]).round(4)
    array([1., 3.])
    """

    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"losses": UNUSED}
    __metadata_request__predict: ClassVar = {"losses": UNUSED}
    __metadata_request__score: ClassVar = {"losses": UNUSED}

    weights_: Floats
    certificate_: Certificate
    _names: tuple[Any, ...] | None
    _last_full_date: np.datetime64 | None = None
    _promise = NO_PROMISE

    def __init__(
        self,
        beta: float = 0.95,
        *,
        mean_weight: float = 0.0,
        l2: Any = 0.0,
        lower: Any = 0.0,
        upper: Any = None,
        budget: float | None = 1.0,
        subject_to: Any = None,
        fees: Any = 0.0,
        max_turnover: float | None = None,
        max_assets: int | None = None,
        min_position: Any = None,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.beta = beta
        self.mean_weight = mean_weight
        self.l2 = l2
        self.lower = lower
        self.upper = upper
        self.budget = budget
        self.subject_to = subject_to
        self.fees = fees
        self.max_turnover = max_turnover
        self.max_assets = max_assets
        self.min_position = min_position
        self.solver = solver
        self.tol = tol
        self.time_limit = time_limit
        self.warm_start = warm_start

    def fit(
        self,
        losses: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        held: Any = None,
    ) -> Self:
        """Find the weights, and certify them.

        Parameters
        ----------
        losses : array-like of shape (n, n_assets)
            Larger is worse, so pass ``-returns``. A DataFrame's columns name the assets.
        y : None
            Ignored.
        sample_weight : array-like of shape (n,), optional
            Relative probabilities. Rows of zero weight are ignored. A Series goes by its index.
        held : array-like, dict or Series, optional
            The weights before the trade, for `fees` and `max_turnover`. By default, nothing.

        Returns
        -------
        self
        """
        sample = Sample.of(losses, sample_weight)
        assets, names = sample.loss._variables, sample.loss._names
        before = np.zeros(len(assets)) if held is None else read_point(held, "held", assets)
        start, cloned_at = self._start(sample.loss), self.__dict__.pop("_rebalance", None)
        if (at := CURRENT.get() or cloned_at) is None:
            if (mandate := Mandate.read(self, assets)).budget == 1 and before.sum() > MOST_HELD:
                raise ValueError(
                    f"held sums to {before.sum():g}, as if it were in per cent or in currency, "
                    "but budget=1. Pass fractions: divide it by 100, or by the wealth."
                )
            solution = mandate.solve(sample, before, start)
            self.weights_ = solution.x
        else:
            own = None if held is None else before
            self.weights_, solution = solve_inside_rule(self, sample, own, start, at)
        self.certificate_, self._promise = solution.certificate, promise_of(solution)
        self._names, self._last_full_date = names, last_full_date(sample)
        self.n_features_in_ = len(assets)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def predict(self, losses: Any) -> Any:
        """Return the portfolio's loss on each row, at the fitted weights and before fees.

        Parameters
        ----------
        losses : array-like of shape (n, n_assets)
            Named columns are matched to the assets, in any order.

        Returns
        -------
        ndarray of shape (n,), or for a pandas DataFrame a Series with its index
        """
        return self._portfolio_losses(losses, None)

    def score(self, losses: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the mix of the mean and the CVaR on these rows: larger is better.

        It is at the estimator's own `beta` and `mean_weight`, so it cannot choose those two.

        Parameters
        ----------
        losses, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        lost = self._portfolio_losses(losses, sample_weight)
        return -mean_cvar(lost, check_fraction(self.beta, "beta"), self.mean_weight, sample_weight)

    @property
    def named_weights_(self) -> dict[Any, float]:
        """The weights by name, or by position if the columns have no names."""
        check_is_fitted(self)
        assets = self._names or range(len(self.weights_))
        return dict(zip(assets, self.weights_.tolist(), strict=True))

    def __sklearn_clone__(self) -> Self:
        # A search clones its estimator, and may then fit the clones in other processes.
        twin = super().__sklearn_clone__()
        if (at := CURRENT.get() or vars(self).get("_rebalance")) is not None:
            twin._rebalance = at
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _portfolio_losses(self, losses: Any, sample_weight: Any) -> Any:
        check_is_fitted(self)
        loss = Sample.of(losses, sample_weight).loss
        lost = loss(self._weights_for(loss))
        if (index := row_index(losses)) is None:
            return lost
        import pandas as pd

        return pd.Series(lost, index, name="loss")

    def _weights_for(self, loss: Loss) -> Floats:
        """Return the weights in the order of a loss's columns."""
        if loss._names is None or self._names is None:
            if loss.n_variables != len(self.weights_):
                raise ValueError(
                    f"X has {loss.n_variables} features, but {type(self).__name__} is expecting "
                    f"{len(self.weights_)} features as input. Give losses a column for each asset."
                )
            return self.weights_
        weights, given = self.named_weights_, set(loss._names)
        if given != weights.keys():
            missing = [name for name in weights if name not in given]
            unknown = [name for name in loss._names if name not in weights]
            raise ValueError(
                f"losses must have the columns that fit saw, but it lacks {missing[:5]} and adds "
                f"{unknown[:5]}. Select those columns, or fit again."
            )
        return np.array([weights[name] for name in loss._names])

    def _start(self, loss: Loss) -> Floats | None:
        """Return the last fit's weights for a warm start. Named assets may have come and gone."""
        if not (self.warm_start and hasattr(self, "weights_")):
            return None
        weights = self.named_weights_
        start = np.array([weights.get(asset, 0.0) for asset in loss._variables])
        return start if start.any() else None

    def _as_point(self) -> Any:
        """Return the weights by name if they have names, and else as an array."""
        check_is_fitted(self)
        return self.weights_ if self._names is None else self.named_weights_

    def _chooser(self, table: Table) -> Chooser:
        """Return what `walk_forward` calls at each date. It leaves this estimator as it is."""
        if type(self).fit is CVaRPortfolio.fit:
            return Mandate.read(self, table.assets).chooser(table)
        model = clone(self)  # of a subclass, whose own fit must run
        return from_function(lambda past, held: model.fit(past, held=held))
