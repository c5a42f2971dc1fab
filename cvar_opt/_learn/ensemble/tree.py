"""The rules that `CVaREnsemble` makes by itself."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_array

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.base.inputs import only_numbers

_GRID = 2.0**20
# Just under a tenth, so that rounding does not decide on one row out of a tail of ten.
_LEAF = 0.0999
_RANGE_EXPONENT = 40
_FAR = 2.0**60


@dataclass(frozen=True)
class ConstantRule:
    """Take the action in one column of the cost table, whatever the example."""

    column: int

    def predict(self, X: Any) -> Indices:
        """Return the column, once for each example."""
        return np.full(X.shape[0] if hasattr(X, "shape") else len(X), self.column)


class CostTree(BaseEstimator):
    """A small tree that takes the action of least mean cost in each leaf."""

    def __init__(self, *, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Floats, sample_weight: Floats) -> Self:
        """Grow the tree on a cost table."""
        X = _numbers(X)
        # scikit-learn's trees read float32, and do not split values within 1e-7 of each other.
        # So each column is moved to touch zero, and widened by a power of two, which is exact.
        low, high = _ranges(X)
        self.center_ = np.where(low < high, np.clip(0.0, low, high), 0.0)
        self.exponent_ = _RANGE_EXPONENT - np.frexp(np.where(low < high, high - low, high))[1]

        # Only the differences between a row's costs bear on the choice.
        relative = y - y.mean(axis=1, keepdims=True)
        # Few rows are in the tail, so two features often split them alike. On a binary grid the
        # sums are exact, and the seed settles such ties in place of the solver's last digits.
        targets = np.round(relative / (np.abs(relative).max() or 1.0) * _GRID)
        weights = np.round(sample_weight / sample_weight.mean() * _GRID)
        tree = DecisionTreeRegressor(
            max_depth=3, min_weight_fraction_leaf=_LEAF, random_state=self.random_state
        )
        self.tree_ = tree.fit(self._scaled(X), targets / _GRID, sample_weight=weights / _GRID)
        return self

    def predict(self, X: Any) -> Indices:
        """Return the position of each example's action."""
        estimates = self.tree_.predict(self._scaled(_numbers(X)))
        return estimates.reshape(len(estimates), -1).argmin(axis=1)

    def _scaled(self, X: Any) -> Any:
        if not sparse.issparse(X):
            return _widened(X - self.center_, self.exponent_)
        ones = sparse.csr_matrix(np.ones((X.shape[0], 1)))
        X = sparse.csr_matrix(X) - ones @ sparse.csr_matrix(self.center_)
        # This constructor also narrows 64-bit indices, which the tree refuses.
        values = _widened(X.data, self.exponent_[X.indices])
        return sparse.csr_matrix((values, X.indices, X.indptr), X.shape)


def _numbers(X: Any) -> Any:
    with only_numbers():
        return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")


def _ranges(X: Any) -> tuple[Floats, Floats]:
    if sparse.issparse(X):
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    return np.fmin.reduce(X), np.fmax.reduce(X)


def _widened(values: Floats, exponent: Any) -> Floats:
    """Multiply by powers of two. What lies far outside the training range stays within float32."""
    with np.errstate(over="ignore"):
        return np.ldexp(values, exponent).clip(-_FAR, _FAR)
