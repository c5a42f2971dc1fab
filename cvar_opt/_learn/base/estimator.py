"""The base class of the estimators that check X themselves."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from cvar_opt._learn.base.inputs import check_feature_labels, only_numbers, reading_features


class FeatureEstimator(BaseEstimator):
    """Reads X in `fit`, and holds later rows to the columns seen there.

    X arrives as a finite float64 array or CSR matrix. A wrapper sets ``_passes_X_through`` to get
    it as the user gave it, so that the estimator inside can read text columns.
    """

    _passes_X_through: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate_predict(self, X: Any) -> Any:
        """Return X, checked against what `fit` saw."""
        check_is_fitted(self)
        return self._read_features(X, reset=False)

    def _read_features(self, X: Any, *, reset: bool) -> Any:
        """Return X after `_validate_features`, to which a subclass may add checks."""
        with reading_features(X):
            return self._validate_features(X, reset=reset)

    def _validate_features(self, X: Any, *, reset: bool) -> Any:
        check_feature_labels(self, X, reset=reset)
        if not self._passes_X_through:
            with only_numbers():
                return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        # Wrappers take subsets of the rows, which some sparse formats do not allow.
        (X,) = indexable(X)
        # A 1-D X has no columns to count. It may be text: the estimator inside decides.
        if len(getattr(X, "shape", ())) != 1:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X
