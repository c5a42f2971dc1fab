"""The one lowering: from the parts of a model's terms to the outputs of a standard form.

A small problem is lowered whole, and a round of screening lowers its bands. Either inner solver
takes the result, and each part reads its own multipliers back.
"""

from collections.abc import Sequence

import numpy as np

from cvar_opt._data.types import Floats, Indices, joined
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Block, Result
from cvar_opt._model.terms.base import Part, Reading


class Lowering:
    """Some outputs of a model, each less its cap, as a function of the move from a reference point.

    They are ``constants + gradients @ move``, plus each block's values times its coupling. Only the
    blocks that matter to these outputs are kept, and `owners` has the term of each.
    """

    def __init__(self, model: Model, parts: Sequence[Part], outputs: Indices | None = None) -> None:
        self.parts, mix, caps = parts, model.mix, model.caps
        if outputs is not None:  # the first is always the objective
            mix, caps = mix[outputs], caps[outputs[1:] - 1]
        self.constants = mix.dot(joined([part.values for part in parts]))
        self.gradients = mix.dot(joined([part.gradients for part in parts]))
        if model.constant:
            self.constants[0] += model.constant
        if len(caps):
            self.constants[1:] -= caps
        self.owners: list[int] = []
        self.blocks: list[Block] = []
        self.couplings: list[Floats] = []
        for term, (_, own) in enumerate(model.by_term(mix)):
            part = parts[term]
            if part.block is not None and part.members is not None and np.count_nonzero(own):
                self.owners.append(term)
                self.blocks.append(part.block)
                self.couplings.append(own.dot(part.members) * part.unit)

    def read(self, result: Result, move: Floats) -> list[Reading]:
        """Return what an inner solver's result, at this move, says of each term."""
        results = dict(zip(self.owners, result.blocks, strict=True))
        return [part.read(results.get(term), move) for term, part in enumerate(self.parts)]
