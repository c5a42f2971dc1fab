"""The base class of the rules that are built from another estimator."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, get_tags

from cvar_opt._learn.base.cost_table import CostTableEstimator
from cvar_opt._learn.base.inputs import only_numbers


class Wrapper(CostTableEstimator):
    """Hands X to `estimator` as the user gave it. None stands for a default that reads numbers."""

    _passes_X_through = True

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _validate_features(self, X: Any, *, reset: bool) -> Any:
        # A fit that ends in a constant rule shows X to no estimator that would check it.
        if not self._may_read_text(X):
            finite = not get_tags(self).input_tags.allow_nan
            with only_numbers():
                check_array(
                    X, accept_sparse="csr", ensure_all_finite=finite, estimator=self, input_name="X"
                )
        return super()._validate_features(X, reset=reset)

    def _may_read_text(self, X: Any) -> bool:
        if self.estimator is None:
            return False
        parts = self.get_params().values()
        return hasattr(X, "columns") or any(isinstance(part, Pipeline) for part in parts)
