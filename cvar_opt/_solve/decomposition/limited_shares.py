"""The best shares under limits. The program is convex, so a mixture of priced rules solves it."""

import numpy as np
from scipy.optimize import linprog

from cvar_opt._data.types import Floats
from cvar_opt._solve.decomposition.lagrangian import TIE_BREAK, Lagrangian
from cvar_opt._solve.decomposition.master import Column, Master
from cvar_opt._solve.decomposition.scenarios import Mixture

_TOLERANCE = TIE_BREAK / 100  # fine enough for the tie-break to count
_MAX_CUTS = 60  # for the alphas at one set of multipliers; the bound holds wherever they stop
_LEAST_RADIUS = 1e-4  # of the trust region on the alphas, in units


def limit_shares(program: Lagrangian, alphas: Floats) -> tuple[Mixture, float]:
    """Return the weights and prices of the rules to mix, and a lower bound on the objective."""
    master = Master(program, program.tie_broken, np.zeros(len(program.caps)))
    search = _AlphaSearch(program, alphas)
    master.generate(
        lambda multipliers, value: search.price(program.tie_broken, multipliers, value),
        _TOLERANCE,
    )
    _, bound = search.price(program.objective, master.multipliers, -np.inf)
    used = [pair for pair in zip(master.weights, master.columns, strict=True) if pair[0] > 0]
    total = sum(weight for weight, _ in used)
    mixed = np.sum([weight / total * column.figures for weight, column in used], axis=0)
    if not used or not program.is_met(mixed):
        raise program.failure(master.bound, master.multipliers, "Loosen a limit a little.")
    return [(float(weight / total), column.prices) for weight, column in used], bound


class _AlphaSearch:
    """Minimises the Lagrangian over the alphas, by cutting planes inside a trust region."""

    def __init__(self, program: Lagrangian, alphas: Floats) -> None:
        self.program, self.alphas, self.radius = program, alphas, program.unit
        self.lowest, self.highest = program.forecast.costs.min(), program.forecast.costs.max()

    def price(self, objective: Floats, multipliers: Floats, target: float) -> tuple[Column, float]:
        """Return a rule that gets at least half way from `target` to the bound, and the bound."""
        program, start, radius = self.program, self.alphas, self.radius
        trial, best, cuts = start, np.inf, []
        for _ in range(_MAX_CUTS):
            prices = program.prices(objective, multipliers, trial)
            shares, value, slopes = program.forecast.dual_function(prices, program.p)
            value -= multipliers @ program.caps
            cuts.append((trial, value, slopes))
            if value < best:
                best, chosen, self.alphas = value, (prices, shares), trial
            _, bound = self._lowest_point(cuts, np.inf)
            if best - bound <= max(_TOLERANCE * program.unit / 4, target - best):
                break
            trial, _ = self._lowest_point(cuts, radius)
            radius *= 2
        moved = np.abs(self.alphas - start).max(initial=0.0)
        self.radius = max(moved, self.radius / 2, _LEAST_RADIUS * program.unit)
        return Column(chosen[0], program.figures(chosen[1])), bound

    def _lowest_point(
        self, cuts: list[tuple[Floats, float, Floats]], radius: float
    ) -> tuple[Floats, float]:
        """Return the minimiser and the minimum of the cuts, within `radius` of the best alphas."""
        points, values, slopes = map(np.array, zip(*cuts, strict=True))
        unit, steepest = self.program.unit, np.abs(slopes).max(initial=1.0)
        heights = values + (slopes * (self.alphas - points)).sum(axis=1)
        lower = np.maximum(self.lowest - self.alphas, -radius) / unit
        upper = np.minimum(self.highest - self.alphas, radius) / unit
        result = linprog(
            np.append(np.zeros(len(lower)), 1.0),
            np.column_stack([slopes / steepest, -np.ones(len(cuts))]),
            (heights.max() - heights) / (unit * steepest),
            bounds=[*zip(lower, upper, strict=True), (None, None)],
        )
        # The bound is that of a mixture of the cuts, so it does not rest on the solver's tolerance.
        mixture = result.ineqlin.marginals / result.ineqlin.marginals.sum()
        slope = mixture @ slopes
        bound = mixture @ heights + unit * np.minimum(slope * lower, slope * upper).sum()
        return self.alphas + unit * result.x[:-1], float(bound)
