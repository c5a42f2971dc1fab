"""What the losses of regression share: a linear prediction, in the units of its target."""

from abc import abstractmethod
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import check_floats, check_number, check_positive
from cvar_opt._data.inputs.labels import aligned, index_of, shared_index
from cvar_opt._data.inputs.names import read_point
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.base import Loss, Rows
from cvar_opt._model.losses.scores import read_features

#: Of the target's scale: the residual by which a perfect fit is judged. It is the share of a unit
#: that the judge's scale takes as a position with no risk.
LEAST_RESIDUAL = 1e-3
#: The worst residuals of a minimax fit tie. A change of a tenth is what the judge's scale takes
#: for a linear loss whose tail ties.
RELATIVE_SPREAD = 0.1


class ResidualLoss(Loss):
    """A loss of ``y - prediction``, with ``prediction = center + scale * (features @ w + b)``.

    x holds w and then b. With the target's own centre and scale, it has no units.
    """

    def __init__(self, features: Any, y: Any, *, center: float = 0.0, scale: float = 1.0) -> None:
        features, y = aligned(features=features, y=y)
        targets, self._index = check_floats(y, "y"), shared_index(index_of(features), index_of(y))
        self._center, self._scale = check_number(center, "center"), check_positive(scale, "scale")
        features = read_features(features, len(targets), "y")
        self._rows = self._of_residuals(features, (targets - self._center) / self._scale)

    @abstractmethod
    def _of_residuals(self, features: Array, targets: Floats) -> Rows:
        """Return the rows, from the targets in the units of the scores."""

    def coefficients(self, x: Any) -> tuple[Floats, Floats]:
        """Return `coef` of shape (1, d) and `intercept` of shape (1,) for the variables x."""
        table = self._scale * read_point(x, "x", self._variables)[np.newaxis]
        return table[:, :-1], table[:, -1] + self._center

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"center": self._center, "scale": self._scale}
