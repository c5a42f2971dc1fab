"""The simplex as an inner solver: on the same programs as the interior point, where it can."""

from collections.abc import Callable

import numpy as np

from cvar_opt._inner import simplex
from cvar_opt._inner.program import Program, Result


def suits(program: Program) -> bool:
    """Tell whether there is a simplex, and the program is piecewise linear under linear limits."""
    return (
        simplex.AVAILABLE
        and len(program.lower) > 0
        and all(
            block.is_piecewise_linear and not coupling[1:].any()
            for block, coupling in zip(program.blocks, program.couplings, strict=True)
        )
    )


def solve(program: Program, expired: Callable[[], bool]) -> Result:
    """Restart from the basis of the point x = 0, and go to an optimal vertex."""
    kinks = simplex.KinkProgram(len(program.lower))
    kinks.add_cost(program.linear[0])
    readers = [
        block.add_kinks(kinks, coupling[0])
        for block, coupling in zip(program.blocks, program.couplings, strict=True)
    ]
    prices = kinks.add_constraints(
        program.linear[1:],
        program.constants[1:],
        program.equal,
        np.full(len(program.equal), program.penalty),
    )
    start = np.clip(0, program.lower, program.upper)
    vertex = kinks.solve(program.lower, program.upper, start, 1.0, True, expired)
    # A vertex is on its bounds exactly, so they hold it as firmly as can be.
    held = np.where([vertex.x == program.lower, vertex.x == program.upper], np.inf, 0.0)
    blocks = tuple(read(vertex) for read in readers)
    return Result(vertex.status, vertex.x, prices(vertex.shares), held, blocks, [], vertex.steps)
