"""A piecewise linear `Program` as the kernel takes it, and the way back."""

from typing import NamedTuple, cast

import numpy as np

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock, TailResult
from cvar_opt._solve.simplex.segments import Segments


class Hinges(NamedTuple):
    """One tail: ``remainder * alpha + limits @ max(matrix @ x + offsets - alpha, 0)``."""

    matrix: Floats
    places: Indices | None  # each variable's column or -1, unless they are in order
    offsets: Floats
    limits: Floats
    coupling: Floats  # its factor in the objective and in each cap
    remainder: float | None  # None if alpha is fixed at 0


class KinkForm(NamedTuple):
    """The fields of a `Program`, with no kinks but those of its `tails`."""

    constants: Floats
    linear: Floats
    lower: Floats
    upper: Floats
    n_caps: int
    equal: Mask
    penalty: float
    tails: list[Hinges]


class Vertex(NamedTuple):
    """Where the kernel stopped. A row's share is its multiplier over its limit."""

    status: Status
    x: Floats
    prices: Floats
    alphas: Floats
    shares: list[Floats]
    steps: int


def kink_form(program: Program, segments: Segments | None) -> KinkForm:
    """Write the program's tails one by one, over its variables or else their `segments`."""
    tails, n_variables = [], len(program.lower)
    blocks = cast("tuple[TailBlock, ...]", program.blocks)
    for block, coupling in zip(blocks, program.couplings, strict=True):
        if not block.of_scenarios:
            continue
        loss, places = cast(LinearBlock, block.loss), None
        matrix = loss.design.by_column().T
        if segments or not (isinstance(loss.variables, slice) and matrix.shape[1] == n_variables):
            places = np.full(n_variables, -1)
            places[loss.variables] = np.arange(matrix.shape[1])
            places = places[segments.variables] if segments else places
        remainders = zip(block.remainders.tolist(), block.moving.tolist(), strict=True)
        for at, (remainder, moves) in enumerate(remainders):
            rows = matrix, places, block.excess[at], block.limits[at]
            tails.append(Hinges(*rows, coupling[:, at], remainder if moves else None))
    own = segments or program
    outputs = own.constants, own.linear, own.lower, own.upper
    return KinkForm(*outputs, program.n_caps, program.equal, program.penalty, tails)


def read_vertex(program: Program, segments: Segments | None, vertex: Vertex) -> Result:
    """Return the result for the program's own variables and blocks."""
    x, results, first = segments.joined(vertex.x) if segments else vertex.x, [], 0
    for block in cast("tuple[TailBlock, ...]", program.blocks):
        if block.of_scenarios:
            own = slice(first, first := first + len(block.moving))
            results.append(TailResult(vertex.alphas[own], vertex.shares[own]))
        else:
            # On a kink any slope will do, and the judge takes the one that suits the gradient.
            excess = block.excess + x[block.loss.variables]
            on_kinks = np.where(excess == 0, np.inf, 0.0)
            results.append(TailResult(np.zeros(1), np.where(excess > 0, 1.0, 0.0), on_kinks))
    return Result(vertex.status, x, vertex.prices, None, tuple(results), [], vertex.steps)
