"""The blocks of smooth functions of x itself: a quadratic form, and a sum of logarithms."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Block


class _SmoothBlock(Block):
    """It has one value, and adds no inequality and no alpha."""

    @property
    def n_pairs(self) -> int:
        return 0

    @property
    def alpha_slopes(self) -> Floats:
        return np.empty((1, 0))


@dataclass(frozen=True, eq=False)
class SquaresBlock(_SmoothBlock):
    """``x @ hessian @ x / 2``. The Hessian is positive semidefinite, and 1-D for a diagonal."""

    hessian: Floats

    def slope(self, x: Floats) -> Floats:
        """Return the gradient at x."""
        return self.hessian * x if self.hessian.ndim == 1 else self.hessian @ x


@dataclass(frozen=True, eq=False)
class LogarithmsBlock(_SmoothBlock):
    """``weights @ (u - log(1 + u))`` with ``u = rates * x``, in the objective only.

    That is what minus the logarithms add to their tangent at x = 0. `rates` is 0 for a variable
    that has no logarithm.
    """

    weights: Floats
    rates: Floats
