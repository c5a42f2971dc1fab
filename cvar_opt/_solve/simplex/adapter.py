"""The simplex as an inner solver: on the same programs as the interior point, where it can."""

from collections.abc import Callable
from typing import cast

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Block, Program, Result
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock, TailResult
from cvar_opt._solve.simplex import program as simplex
from cvar_opt._solve.simplex.driver import Vertex
from cvar_opt._solve.simplex.program import KinkProgram


def suits(program: Program) -> bool:
    """Tell whether there is a simplex, and it can take each block of the program."""
    return (
        simplex.AVAILABLE
        and len(program.lower) > 0
        and all(
            _is_kinks(block, capped=bool(coupling[1:].any()))
            for block, coupling in zip(program.blocks, program.couplings, strict=True)
        )
    )


def solve(program: Program, expired: Callable[[], bool]) -> Result:
    """Restart from the basis of the point x = 0, and go to an optimal vertex."""
    kinks, n_outputs = simplex.KinkProgram(len(program.lower), program.n_caps), 1 + program.n_caps
    kinks.add_affine(program.linear[:n_outputs], program.constants[:n_outputs])
    readers = [
        _add_kinks(kinks, cast(TailBlock, block), coupling)
        for block, coupling in zip(program.blocks, program.couplings, strict=True)
    ]
    prices = kinks.add_constraints(
        program.linear[n_outputs:],
        program.constants[n_outputs:],
        program.equal[program.n_caps :],
        program.penalty,
    )
    start = np.clip(0, program.lower, program.upper)
    vertex = kinks.solve(program.lower, program.upper, start, 1.0, True, expired)
    # A vertex is on its bounds exactly, so they hold it as firmly as can be.
    held = np.where([vertex.x == program.lower, vertex.x == program.upper], np.inf, 0.0)
    blocks = tuple(read(vertex) for read in readers)
    return Result(vertex.status, vertex.x, prices(vertex.shares), held, blocks, [], vertex.steps)


def _is_kinks(block: Block, capped: bool) -> bool:
    """Tell whether a block is a sum of kinks, and in single variables if it is `capped`."""
    if not (isinstance(block, TailBlock) and isinstance(block.loss, LinearBlock)):
        return False
    return not (capped and block.of_scenarios)


def _add_kinks(
    kinks: KinkProgram, block: TailBlock, weights: Floats
) -> Callable[[Vertex], TailResult]:
    """Add a block's values to each output, at these weights. The function gives its result."""
    design, variables = cast(LinearBlock, block.loss).design, block.loss.variables
    if not block.of_scenarios:
        return _add_bends(kinks, block, weights[:, 0])
    alphas, picks = [], []
    for tail, weight in enumerate(weights[0, :-1]):
        alpha = kinks.add_alpha(weight * block.remainders[tail]) if block.moving[tail] else None
        rows = design, variables, block.excess[tail], weight * block.limits[tail]
        picks.append(kinks.add_scenarios(*rows, alpha))
        alphas.append(-1 if alpha is None else alpha)

    def read(vertex: Vertex) -> TailResult:
        shares, excess = (
            np.reshape([pick(each) for pick in picks], block.limits.shape)
            for each in (vertex.shares, vertex.excess)
        )
        return _at_vertex(np.append(vertex.alphas, 0)[alphas], excess, shares)

    return read


def _add_bends(
    kinks: KinkProgram, block: TailBlock, weights: Floats
) -> Callable[[Vertex], TailResult]:
    variables = np.r_[block.loss.variables]
    pick = kinks.add_bends(weights, variables, block.excess[0], block.limits[0])
    return lambda vertex: _at_vertex(
        np.zeros(1), block.excess + vertex.x[variables], pick(vertex.shares)[None]
    )


def _at_vertex(alphas: Floats, excess: Floats, shares: Floats) -> TailResult:
    """A vertex is on its kinks exactly, so they hold it as firmly as can be."""
    return TailResult(alphas, excess, shares, np.full(shares.shape, np.inf), None)
