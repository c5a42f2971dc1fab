"""What one round keeps of a term."""

from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.rotation import Rotation
from cvar_opt._model.terms.base import Part, Reading, State
from cvar_opt._model.terms.quadratic import DiagonalTerm
from cvar_opt._solve.screening.selection import NO_ROWS


class Band:
    """A term with no rows, which is kept whole. `RiskBand` keeps some of a term's rows."""

    index: Indices = NO_ROWS  # the rows kept
    width: float = np.inf  # how far the losses can move before a frozen row changes sides
    #: How far a unit step in each variable moves the term, and how far the step's square does.
    slopes: Floats
    curvatures: Floats | float = 0.0

    def __init__(self, state: State) -> None:
        self._state, (self.slopes, self.curvatures) = state, state.rates()

    def n_entries(self, columns: Mask) -> int:
        """Return how many numbers its rows hold on these columns."""
        return 0

    def standard_form(self, columns: Mask, steps: Floats) -> Part:
        """Return a function that is nowhere above the term, and is exact near the reference."""
        return self._state.standard_form(columns, steps)

    def ranked_by(self, part: Part, result: Any, move: Floats) -> bool:
        """Tell whether this small move of x is most of what sets the rows apart."""
        return False

    def violators(self, state: Any, reading: Reading, binding: Mask) -> tuple[Indices, bool]:
        """Return the frozen rows that are on another side in `state`, and whether they are few.

        Of many, only a sample is returned. Only the values that are `binding` are looked at.
        """
        return NO_ROWS, True

    def support(self, reading: Reading) -> Indices:
        """Return the rows of the band that carry weight."""
        return NO_ROWS

    def row_space(self) -> "tuple[Rotation, Band] | None":
        """Return a smaller basis that spans this band, and the band in it."""
        return None

    def rotated(self, rotation: Rotation) -> "Band":
        """Return the band of an even ridge in the basis of another band."""
        assert self._state.term.ridge is not None
        ridge = rotation.shorten(self._state.term.ridge)
        return Band(DiagonalTerm(ridge, 0 * ridge).evaluate(rotation.reduce(self._state.x)))
