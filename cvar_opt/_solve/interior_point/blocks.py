"""Which equations go with each kind of block of the standard form."""

from cvar_opt._model.standard_form.losses import SmoothBlock
from cvar_opt._model.standard_form.program import Block
from cvar_opt._model.standard_form.smooth_terms import LogarithmsBlock, SquaresBlock
from cvar_opt._model.standard_form.tails import TailBlock
from cvar_opt._solve.interior_point.curved import CurvedTailEquations
from cvar_opt._solve.interior_point.equations import Equations, Place
from cvar_opt._solve.interior_point.logarithms import LogarithmsEquations
from cvar_opt._solve.interior_point.squares import SquaresEquations
from cvar_opt._solve.interior_point.tails import TailEquations


def equations_of(block: Block, place: Place) -> Equations:
    """Return a block's part of Newton's equations."""
    if isinstance(block, SquaresBlock):
        return SquaresEquations(block, place)
    if isinstance(block, LogarithmsBlock):
        return LogarithmsEquations(block, place)
    assert isinstance(block, TailBlock)
    if isinstance(block.loss, SmoothBlock):
        return CurvedTailEquations(block, place)
    return TailEquations(block, place)
