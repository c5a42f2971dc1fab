"""The typical size of the costs, in which the searches measure their tolerances.

Users rule an action out by giving it a prohibitive cost, such as 1e9. Counting it would make the
tolerances larger than all the other costs, so the size is also measured without such actions.
"""

from typing import NamedTuple

import numpy as np

from cvar_opt._data.types import Floats, Mask
from cvar_opt._solve.decomposition.scenarios import Forecast

FEASIBLE = 1e-8  # of the unit: ten times the tolerance of the master program
_PROHIBITIVE = 100  # in spreads of the costs; a unit that large makes the tolerances 1% of them
_DISTORTION = 10  # prohibitive actions matter once they make the unit this many times too large


class CostScale(NamedTuple):
    """The mean and the mean absolute deviation of the costs of each example's `counted` actions."""

    counted: Mask
    centre: float
    unit: float


def cost_scales(forecast: Forecast, p: Floats) -> tuple[CostScale, CostScale | None]:
    """Return the scale of all actions and, if prohibitive ones distort it, that of the others."""
    whole = _scale(forecast, p, np.ones(forecast.means.shape, bool))
    regrets = forecast.means - forecast.means.min(axis=1, keepdims=True)
    _, centre, spread = _scale(forecast, p, regrets == 0)
    if spread <= FEASIBLE * abs(centre):
        spread = cost_unit(forecast.means, p)
    affordable = _scale(forecast, p, regrets <= _PROHIBITIVE * spread)
    return whole, affordable if whole.unit > _DISTORTION * affordable.unit > 0 else None


def cost_unit(costs: Floats, weights: Floats | None) -> float:
    """Return the least mean regret of an action that has any.

    It scales with the costs, and ignores a common offset and an action of prohibitive cost.
    """
    by_action = np.ascontiguousarray(costs.T)  # a minimum along short rows is slow
    regrets = np.average(by_action - by_action.min(axis=0), axis=1, weights=weights)
    return float(regrets[regrets > 0].min()) if regrets.any() else 1.0


def _scale(forecast: Forecast, p: Floats, counted: Mask) -> CostScale:
    centre = float(p @ forecast.means.mean(axis=1, where=counted))
    deviations = np.abs(forecast.costs - centre).mean(axis=2, where=counted[:, None])
    return CostScale(counted, centre, float(p @ (forecast.probabilities * deviations).sum(axis=1)))
