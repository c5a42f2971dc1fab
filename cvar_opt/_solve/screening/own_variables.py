"""Add to a program the variables and inequalities that belong to one term, and take them off."""

from dataclasses import replace
from typing import cast

import numpy as np

from cvar_opt._model.standard_form.program import Program, Result
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock
from cvar_opt._model.terms.base import OwnVariables


def with_own(program: Program, owns: list[OwnVariables | None]) -> Program:
    """Put each block's own variables after the others, and its inequalities after all the rest."""
    n_shared, blocks = len(program.lower), list(program.blocks)
    for place, own in enumerate(owns):
        if own is None or not (count := len(own.slopes)):
            continue
        n_outputs, n_before = program.linear.shape
        variables = np.append(np.arange(n_shared), n_before + np.arange(count))
        linear = np.zeros((n_outputs + len(own.constants), n_before + count))
        linear[:n_outputs, :n_before], linear[n_outputs:, variables] = program.linear, own.matrix
        linear[: 1 + program.n_caps, n_before:] = program.couplings[place][:, :1] * own.slopes
        if n_before > n_shared:
            block = cast(TailBlock, blocks[place])
            design = cast(LinearBlock, block.loss).design
            blocks[place] = replace(block, loss=LinearBlock(design, variables))
        program = replace(
            program,
            constants=np.append(program.constants, own.constants),
            linear=linear,
            blocks=tuple(blocks),
            lower=np.append(program.lower, np.zeros(count)),
            upper=np.append(program.upper, np.full(count, program.alpha_bound)),
            equal=np.append(program.equal, np.zeros(len(own.constants), dtype=bool)),
        )
    return program


def without_own(result: Result, program: Program, owns: list[OwnVariables | None]) -> Result:
    """Return the result for the `program` without them. A block's `pieces` get their prices."""
    n_shared, stop, blocks = len(program.lower), len(program.equal), list(result.blocks)
    prices = np.append(1.0, result.prices[: program.n_caps])
    for place, own in enumerate(owns):
        if own is not None:
            found = result.prices[stop : (stop := stop + len(own.constants))]
            price = float(prices @ program.couplings[place][:, 0])
            blocks[place] = replace(blocks[place], pieces=found / price if price > 0 else 0 * found)
    bound_prices = None if result.bound_prices is None else result.bound_prices[:, :n_shared]
    return replace(
        result,
        x=result.x[:n_shared],
        prices=result.prices[: len(program.equal)],
        bound_prices=bound_prices,
        blocks=tuple(blocks),
    )
