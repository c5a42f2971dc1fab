"""A forecast of each example's costs as weighted scenarios, and its best decisions at prices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.decomposition.shares import best_shares

ROUNDING = 1e-12  # relative; sums of a few hundred float64 terms are good to this


class Prices(NamedTuple):
    """What an example minimises. Pickles name this class.

    ``mean * E[cost] + offsets[group] . shares + sum_j tails[j] * tail_j``, where
    ``tail_j = E[max(cost - alphas[j], 0)] / (1 - levels[j])``.
    """

    mean: float
    levels: Floats
    tails: Floats
    alphas: Floats
    offsets: Floats

    @classmethod
    def without_limits(cls, beta: float, mean_weight: float, alpha: float) -> "Prices":
        """Return the prices of the mean-CVaR mix alone."""
        levels, tails, alphas = np.array([[beta], [1 - mean_weight], [alpha]], dtype=float)
        return cls(mean_weight, levels, tails, alphas, np.zeros((1, 1)))


#: Priced rules with weights that sum to 1.
Mixture = list[tuple[float, Prices]]


@dataclass(frozen=True)
class Forecast:
    """`costs` is (n, scenarios, actions), `probabilities` (n, scenarios) and `groups` (n,).

    `least_weight` is the least probability of a training example.
    """

    costs: Floats
    probabilities: Floats
    groups: Indices
    least_weight: float

    @cached_property
    def means(self) -> Floats:
        """The expected cost of each example and action."""
        # BLAS may round equal columns differently, and these break ties.
        return np.einsum("io,iok->ik", self.probabilities, self.costs)

    def tail_weights(self, level: float) -> Floats:
        """Return what a unit of excess in each scenario adds to the example's term of F."""
        if level == 1:
            # Any weight at which one example fills the whole tail gives the maximum.
            return (self.probabilities > 0) / self.least_weight
        return self.probabilities / (1 - level)

    def tail(self, level: float, alpha: float) -> Floats:
        """Return the tail term of each example and action."""
        return _expect(self.tail_weights(level), np.maximum(self.costs - alpha, 0.0))

    def tail_fall(self, level: float, alpha: float) -> Floats:
        """Return how fast each tail term falls as alpha rises."""
        return _expect(self.tail_weights(level), (self.costs > alpha).astype(float))

    def linear(self, prices: Prices) -> Floats:
        """Return the part of each example's and action's priced cost that has no hinge."""
        offsets = prices.offsets if len(prices.offsets) == 1 else prices.offsets[self.groups]
        return prices.mean * self.means + offsets

    def values(self, prices: Prices, tails: list[Floats] | None = None) -> Floats:
        """Return the priced cost of each example and action, from its `tails` if they are known."""
        if tails is None:
            tails = list(map(self.tail, prices.levels, prices.alphas))
        values = self.linear(prices)
        for price, tail in zip(prices.tails, tails, strict=True):
            values += price * tail
        return values

    def cheapest(self, values: Floats) -> Indices:
        """Return each example's action of least value; the least expected cost breaks ties."""
        least = values.min(axis=1, keepdims=True)
        tied = values <= least + ROUNDING * np.abs(least)
        return np.where(tied, self.means, np.inf).argmin(axis=1)

    def shares(self, prices: Prices) -> tuple[Floats, Floats]:
        """Return each example's best shares, and how fast its value falls with each alpha."""
        (n, n_scenarios, _), priced = self.costs.shape, np.flatnonzero(prices.tails > 0)
        falls = np.zeros((n, len(prices.tails)))
        linear = self.linear(prices)
        if not len(priced):
            return np.eye(linear.shape[1])[self.cheapest(linear)], falls
        excess = np.hstack([self.costs - prices.alphas[j] for j in priced])
        weights = np.hstack([prices.tails[j] * self.tail_weights(prices.levels[j]) for j in priced])
        shares, multipliers = best_shares(excess, weights, linear, self.means)
        falls[:, priced] = multipliers.reshape(n, len(priced), n_scenarios).sum(axis=2)
        return shares, falls

    def decide(self, prices: Prices, allocate: bool) -> Floats:
        """Return each example's shares, which are all 0 or 1 unless `allocate`."""
        if allocate:
            return self.shares(prices)[0]
        return np.eye(self.costs.shape[2])[self.cheapest(self.values(prices))]

    def mix(self, mixture: Mixture, allocate: bool) -> Floats:
        """Return each example's shares under a mixture of priced rules."""
        return np.sum([w * self.decide(prices, allocate) for w, prices in mixture], axis=0)

    def dual_function(self, prices: Prices, p: Floats) -> tuple[Floats, float, Floats]:
        """Return the best shares at these prices, their priced cost, and its slope by alpha."""
        shares, falls = self.shares(prices)
        losses = self.losses(shares)
        terms = (shares * self.linear(prices)).sum(axis=1)
        for level, price, alpha in zip(prices.levels, prices.tails, prices.alphas, strict=True):
            terms += price * (self.tail_weights(level) * np.maximum(losses - alpha, 0)).sum(axis=1)
        return shares, float(prices.tails @ prices.alphas + p @ terms), prices.tails - p @ falls

    def losses(self, shares: Floats) -> Floats:
        """Return what the shares cost in each scenario, with shape (n, scenarios)."""
        return np.einsum("iok,ik->io", self.costs, shares)

    def distribution(self, shares: Floats, p: Floats) -> tuple[Floats, Floats]:
        """Return the losses and their probabilities, over examples of probabilities p."""
        return self.losses(shares).ravel(), (p[:, None] * self.probabilities).ravel()


def _expect(weights: Floats, values: Floats) -> Floats:
    return (weights[:, None, :] @ values)[:, 0]
