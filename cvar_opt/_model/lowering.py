"""The one lowering: from the parts of a model's terms to the outputs of a standard form.

A small problem is lowered whole, and a round of screening lowers its bands. Either inner solver
takes the result, and each part reads its own multipliers back.
"""

from collections.abc import Sequence

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Block, Result
from cvar_opt._model.terms.base import Part, Reading


class Lowering:
    """Some outputs of a model, each less its cap, as a function of the move from a reference point.

    They are ``constants + gradients @ move``, plus each block's values times its coupling. Only the
    blocks that matter to these outputs are kept, and `owners` has the term of each.
    """

    def __init__(self, model: Model, parts: Sequence[Part], outputs: Indices | slice) -> None:
        self.parts, mix = parts, model.mix[outputs]
        self.constants = mix @ np.concatenate([part.values for part in parts])
        self.constants -= np.concatenate([[-model.constant], model.caps])[outputs]
        self.gradients = mix @ np.concatenate([part.gradients for part in parts])
        self.owners, self.blocks, self.couplings = list[int](), list[Block](), list[Floats]()
        for term, (part, values) in enumerate(zip(parts, model.slices, strict=True)):
            if (
                part.block is not None
                and part.members is not None
                and np.count_nonzero(mix[:, values])
            ):
                self.owners.append(term)
                self.blocks.append(part.block)
                self.couplings.append(part.unit * mix[:, values] @ part.members)

    def read(self, result: Result, move: Floats) -> tuple[Reading, ...]:
        """Return what an inner solver's result, at this move, says of each term."""
        results = dict(zip(self.owners, result.blocks, strict=True))
        return tuple(part.read(results.get(term), move) for term, part in enumerate(self.parts))
