"""The reduction from cost-sensitive learning to ordinary classification."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing, check_random_state, get_tags

from cvar_opt._data.public import public
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.base.learners import check_learner, fit_clone, weight_keyword
from cvar_opt._learn.base.wrapper import Wrapper
from cvar_opt._learn.features.row_order import merge_rows


@dataclass(frozen=True)
class Fit:
    """The one round of `CostProportionate`.

    Attributes
    ----------
    mean_cost : float
        The rule's mean cost on the training rows.
    """

    mean_cost: float


@public("cvar_opt.baselines")
class CostProportionate(Wrapper):
    """Make any classifier choose the action of least mean cost.

    Each example is shown to the classifier once for each action, labelled with it and weighted by
    what it saves against the example's costliest action. The weighted number of errors is then the
    rule's cost plus a constant. With two actions, that is the cheaper action as the label and the
    difference in cost as the weight (Zadrozny, Langford and Abe, 2003).

    Parameters
    ----------
    estimator : classifier
        It gets X as you give it, so it may be a Pipeline that encodes text. If it takes no
        ``sample_weight``, it gets rows drawn in proportion to their weights.
    random_state : int, RandomState or None, default=0
        Seeds that draw, and the classifier if its own seed is None.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
    estimator_ : classifier
        The fitted copy. Its classes are positions in `actions_`. Where only one action ever
        saves anything, it is a constant classifier.
    history_ : tuple of Fit
        There is one round: its ``mean_cost`` on the training rows.

    Examples
    --------
    The second action is cheaper less often, but by much more:

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, costs = [[0], [0], [0]], [[0, 1], [0, 1], [9, 0]]
    >>> CostProportionate(DecisionTreeClassifier()).fit(X, costs).predict([[0]])
    array([1])
    """

    #: With a precomputed kernel, the training examples that the classifier saw, in its order.
    _kernel_columns: Indices | None = None

    def __init__(
        self, estimator: Any, *, random_state: int | np.random.RandomState | None = 0
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier on the weighted labels.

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
        classifier = check_learner(self.estimator, "a classifier such as LogisticRegression()")
        if is_regressor(classifier):
            raise ValueError(f"estimator is a regressor, {classifier!r}. Pass a classifier.")
        X, costs, weights = self._validate_fit(X, y, sample_weight)
        is_kernel, self._kernel_columns = get_tags(self).input_tags.pairwise, None
        if is_kernel and np.shape(X) != (len(costs), len(costs)):
            raise ValueError(
                f"X has shape {np.shape(X)}, but {classifier!r} takes a precomputed matrix. Pass "
                "a row and a column for each example."
            )
        rng = check_random_state(self.random_state)
        distinct, totals = merge_rows(X, costs, weights)
        rows, labels, label_weights = _weighted_labels(costs[distinct], totals)
        takes_weights = weight_keyword(classifier) is not None
        if len(rows) and not takes_weights:
            drawn = _draw(label_weights, max(len(rows), len(costs)), rng)
            rows, labels = rows[drawn], labels[drawn]

        if len(np.unique(labels)) < 2:
            # Most classifiers refuse a single class.
            self.estimator_ = DummyClassifier().fit([[0]], labels[:1] if len(labels) else [0])
        else:
            shown, seed = _safe_indexing(X, distinct[rows]), rng.randint(2**31 - 1)
            self._kernel_columns = distinct[rows] if is_kernel else None
            given = label_weights if takes_weights else None
            self.estimator_ = fit_clone(classifier, self._as_fitted(shown), labels, given, seed)
        paid = costs[np.arange(len(costs)), self.estimator_.predict(self._as_fitted(X))]
        self.history_ = (Fit(float(np.average(paid, weights=weights))),)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Choose an action for each example.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features)

        Returns
        -------
        ndarray of shape (n,)
            One of `actions_` for each example.
        """
        X = self._validate_predict(X)
        return self._name_actions(self.estimator_.predict(self._as_fitted(X)))

    def _as_fitted(self, X: Any) -> Any:
        """Return X with a precomputed kernel's columns in the order of the classifier's rows."""
        if self._kernel_columns is None:
            return X
        return (X.tocsr() if hasattr(X, "tocsr") else np.asarray(X))[:, self._kernel_columns]


def _draw(weights: Floats, size: int, rng: np.random.RandomState) -> Indices:
    """Draw at equal spacing, so that each row's count is within 1 of its expectation."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (rng.uniform() + np.arange(size)) / size * edges[-1])


def _weighted_labels(costs: Floats, weights: Floats) -> tuple[Indices, Indices, Floats]:
    """Turn a cost table into (rows, labels, weights) with the same best classifier.

    A row appears once for each action that saves something against its costliest one, weighted by
    the saving. The weighted errors of a rule are then its cost plus a constant (Abe, Zadrozny and
    Langford, 2004). The weights are scaled to the total weight of the rows that appear.
    """
    savings = (costs.max(axis=1, keepdims=True) - costs) * weights[:, None]
    rows, labels = np.nonzero(savings)
    total = weights[savings.any(axis=1)].sum()
    return rows, labels, savings[rows, labels] * (total / (savings.sum() or 1.0))
