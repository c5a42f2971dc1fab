"""Why a forecast leads to its decisions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.types import Floats


@dataclass(frozen=True, eq=False)
class Explanation:
    """What each action is forecast to cost each example, in arrays of shape (n, n_actions).

    Attributes
    ----------
    actions : ndarray of shape (n_actions,)
    mean : ndarray
        The expected cost.
    tail : ndarray
        ``E[max(cost - alpha_, 0)] / (1 - beta)``: what the example adds to the CVaR.
    penalty : ndarray
        What the prices of the limits add. It is 0 if no limit binds, and infinite for an
        action that `rates` forbids.
    total : ndarray
        ``mean_weight * mean + (1 - mean_weight) * tail + penalty``. A rule of one action takes
        the least, and of equal totals the least mean. Shares can cost less than any one action.
    """

    actions: NDArray[Any]
    mean: Floats
    tail: Floats
    penalty: Floats
    total: Floats
    _index: Any = field(default=None, repr=False)  # the labels of the examples, if X had any

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each example and action."""
        import pandas as pd

        examples = np.arange(len(self.mean)) if self._index is None else self._index.to_flat_index()
        levels = [examples, self.actions]
        index = pd.MultiIndex.from_product(levels, names=["example", "action"])
        names = "mean", "tail", "penalty", "total"
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names}, index)
