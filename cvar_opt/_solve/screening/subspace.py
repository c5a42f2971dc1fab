"""Solve a band with fewer rows than features in the span of those rows.

Under an even ridge, the optimal coefficients are a sum of the rows' features and the frozen
gradients. This is what makes an exact kernel, with a feature for every row, affordable.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.constraints import Constraints
from cvar_opt._model.model import Model
from cvar_opt._solve.screening.band import Band


@dataclass(frozen=True, eq=False)
class Space:
    """The variables in which a round is solved, and the way back to the problem's own."""

    x: Floats
    constraints: Constraints
    columns: Mask
    bands: tuple[Band, ...]
    lift: Callable[[Floats], Floats] | None = None

    @classmethod
    def of(cls, reference: Point, columns: Mask, bands: tuple[Band, ...]) -> "Space":
        """Return the span of a band if that is much smaller, and else the variables as they are."""
        model = reference.model
        for owner in bands if is_isotropic(model) else ():
            if (found := owner.row_space()) is not None:
                rotation, rotated = found
                x = rotation.reduce(reference.x)
                box = Constraints.box(np.full(len(x), -np.inf), np.full(len(x), np.inf))
                bands = tuple(
                    rotated if each is owner else each.rotated(rotation) for each in bands
                )
                return cls(x, box, np.ones(len(x), dtype=bool), bands, rotation.lift)
        return cls(reference.x, model.constraints, columns, bands)


def is_isotropic(model: Model) -> bool:
    """Tell whether a problem is one loss under an even ridge, the same in any basis of features."""
    ridges = [(term, weights) for term, weights in model.by_term(model.mix[0]) if not term.has_rows]
    return (
        len(model.constraints.rhs) == 0
        and len(model.terms) == len(ridges) + 1
        and any(weights.any() for _, weights in ridges)
        and all(_is_even(term.ridge, model.penalized) for term, _ in ridges)
        and bool(model.constraints.is_free.all())
    )


def _is_even(ridge: Floats | None, variables: Mask) -> bool:
    inside = np.empty(0) if ridge is None else ridge[variables]
    return bool(inside.size and inside.min() == inside.max() > 0)
