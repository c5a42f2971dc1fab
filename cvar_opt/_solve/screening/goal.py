"""Where the inner solver starts and stops, in the program's units."""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._solve.interior_point.mehrotra import Goal
from cvar_opt._solve.screening.plan import Purpose
from cvar_opt._solve.screening.relaxation import Relaxation

_PLAIN_GAP = 4.0  # the first gap of a program with no pairs but its bounds and constraints
_LOWEST_PRICE = 0.1  # at the start; a cap that starts cheaper takes longer to bind
_HIGHEST_ROUGH_PRICE, _HIGHEST_PRICE = 1e2, 1e12
_TRAVEL = 0.1  # of the range: how far the variables may be from where the residuals are measured


def set_goal(relaxation: Relaxation, purpose: Purpose, tol: float) -> Goal:
    """Return the goal at which the answer serves its purpose."""
    program, prices = relaxation.program, _first_prices(relaxation, purpose)
    priced = [
        (max(coupling[0].sum(), prices @ coupling[1:].sum(axis=1)), block)
        for block, coupling in zip(program.blocks, program.couplings, strict=True)
        if block.n_pairs
    ]
    gap = min((block.first_gap for _, block in priced), default=_PLAIN_GAP)
    gap = max([gap, *(price * block.first_gap for price, block in priced)])

    settings, extent = relaxation.plan.settings, 1 / relaxation.units.share
    target = (
        tol * extent
        if purpose is Purpose.SAMPLE
        else settings.target * tol * _least_scale(relaxation)
    )
    if purpose is Purpose.SCOUT:
        least_mass = min((max(price, 1) * block.tail_mass for price, block in priced), default=1.0)
        target, extent = max(target, settings.scout_target * least_mass), 1.0
    return Goal(max(gap, 10 * target), prices, target, _TRAVEL * extent)


def _first_prices(relaxation: Relaxation, purpose: Purpose) -> Floats:
    if (prices := relaxation.cap_prices) is None:
        return np.ones(relaxation.program.n_caps)
    highest = _HIGHEST_PRICE if purpose is Purpose.FINAL else _HIGHEST_ROUGH_PRICE
    return np.clip(prices, _LOWEST_PRICE, highest)


def _least_scale(relaxation: Relaxation) -> float:
    """Return the least that tol is measured against, for the objective or a cap that is near."""
    point, outputs = relaxation.plan.reference, relaxation.outputs
    scales = np.maximum(
        [
            relaxation.plan.typical.scale(each, relaxation.plan.region.rescaling)
            for each in outputs.tolist()
        ],
        np.append(0, np.abs(point.cap_slack))[outputs],
    )
    return float((scales / relaxation.output_units).min())
