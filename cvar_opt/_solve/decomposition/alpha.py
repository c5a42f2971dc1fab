"""The best alpha of a rule without limits: where ``G = min over decisions of F`` is least."""

import heapq

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._solve.decomposition.scenarios import ROUNDING, Forecast, Prices

_MAX_CUTS = 200  # each about halves the bracket, so rounding ends the search long before


def alpha_for_actions(forecast: Forecast, p: Floats, beta: float, mean_weight: float) -> float:
    """Return the alpha that minimises G when each example takes one action.

    G has local minima, but it is concave between cost values, so one of those is best. Whole runs
    of them are ruled out at once: with each hinge replaced by its tangent at the run's left end,
    G becomes concave and no larger, so its values at the two ends bound the run from below.
    """
    candidates, rise = np.unique(forecast.costs), 1 - mean_weight

    def tangent(at: int, towards: int) -> tuple[float, float]:
        """Return G at one candidate, and the bound that its tangents give at another."""
        alpha, other = candidates[at], candidates[towards]
        terms = mean_weight * forecast.means + rise * forecast.tail(beta, alpha)
        moved = terms - rise * (other - alpha) * forecast.tail_fall(beta, alpha)
        return rise * alpha + p @ terms.min(axis=1), rise * other + p @ moved.min(axis=1)

    last = len(candidates) - 1
    best = min((tangent(0, 0)[0], 0), (tangent(last, last)[0], last))
    runs = [(-np.inf, 0, last)]
    while runs and runs[0][0] < best[0]:
        _, left, right = heapq.heappop(runs)
        if right - left > 1:
            middle = (left + right) // 2
            value, bound = tangent(middle, right)
            best = min(best, (value, middle))
            # The left ends have been tried already, so only the right ends' bounds matter.
            heapq.heappush(runs, (tangent(left, middle)[1], left, middle))
            heapq.heappush(runs, (bound, middle, right))
    return float(candidates[best[1]])


def alpha_for_shares(forecast: Forecast, p: Floats, beta: float, mean_weight: float) -> float:
    """Return the alpha that minimises G when each example is split over the actions.

    G is convex and piecewise linear. Trying where the tangents on either side of the minimum
    cross ends exactly on the kink, which a bracketing search would only approach.
    """

    def tangent(alpha: float) -> tuple[float, float, float]:
        prices = Prices.without_limits(beta, mean_weight, alpha)
        _, value, slopes = forecast.dual_function(prices, p)
        return alpha, value, float(slopes[0])

    left, right = tangent(float(forecast.costs.min())), tangent(float(forecast.costs.max()))
    for _ in range(_MAX_CUTS):
        (a, at_a, slope_a), (b, at_b, slope_b) = left, right
        if slope_a >= -ROUNDING or slope_b <= ROUNDING:
            break
        crossing = a + (at_b - at_a - slope_b * (b - a)) / (slope_a - slope_b)
        if min(crossing - a, b - crossing) <= ROUNDING * (b - a):
            break
        trial = tangent(crossing)
        left, right = (trial, right) if trial[2] < 0 else (left, trial)
    return min(left, right, key=lambda point: point[1])[0]
