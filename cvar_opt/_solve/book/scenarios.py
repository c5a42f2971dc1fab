"""Scenarios of a whole book, drawn from a forecast of each example's costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special, stats

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Indices, Mask

_CELLS_AT_ONCE = 2**20  # of scenarios by examples: each array of them is a few megabytes
_PROHIBITIVE = 100  # times the sum of all the other costs
_SPARSE = 0.4  # of the entries: with more, 12 bytes for each and a copy outweigh a dense matrix


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`costs` is (examples, outcomes, actions), and `chances` (examples, outcomes).

    Each example's outcomes are in order of harm, as `by_harm` sorts them.
    """

    costs: Floats
    chances: Floats

    @classmethod
    def by_harm(cls, costs: Floats, chances: Floats, allowed: Mask, are_shared: bool) -> Self:
        """Sort each example's outcomes by their mean cost over the allowed actions.

        Outcomes that all the examples share, such as classes, get one order: their mean rank.
        """
        harm = costs[:, :, allowed].mean(axis=2)
        if are_shared:
            harm = np.broadcast_to(stats.rankdata(harm, axis=1).sum(axis=0), harm.shape)
        order = np.argsort(harm, axis=1, kind="stable")
        chances = np.take_along_axis(chances, order, 1)
        costs = np.take_along_axis(costs, order[:, :, None], 1)
        return cls(costs, chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def means(self) -> Floats:
        """The expected cost of each example and action."""
        return np.einsum("io,iok->ik", self.chances, self.costs)

    @property
    def likeliest(self) -> Floats:
        """The cost of each example and action in its likeliest outcome."""
        return self.costs[np.arange(len(self.costs)), self.chances.argmax(axis=1)]

    @property
    def density(self) -> float:
        """The share of the draws that are not an example's likeliest outcome."""
        return float(1 - self.chances.max(axis=1).mean())

    def ceiling(self) -> float:
        """Return a cost that is prohibitive, if some are far beyond the sum of all the smaller."""
        sizes = np.sort(np.abs(self.costs), axis=None)
        ceilings = _PROHIBITIVE * np.cumsum(sizes[:-1])
        return float(ceilings[(sizes[1:] > ceilings) & (ceilings > 0)].max(initial=0) or np.inf)

    def n_bytes(self, n_scenarios: int) -> float:
        """Return about the most memory that a solve on so many scenarios takes."""
        n_examples, _, n_actions = self.costs.shape
        for_entry = 24 * self.density if self.density < _SPARSE else 10
        return n_scenarios * n_examples * (2 + (n_actions - 1) * for_entry)

    def draw(self, n_scenarios: int, correlation: float, rng: np.random.Generator) -> "Scenarios":
        """Draw from a Gaussian copula with one factor, which raises every example's harm."""
        n_examples, n_outcomes = self.chances.shape
        # One draw from each of so many equally likely stretches fills the factor's tail evenly.
        levels = (rng.permutation(n_scenarios) + rng.random(n_scenarios)) / n_scenarios
        factor = (math.sqrt(correlation) * special.ndtri(levels)).astype(np.float32)
        beyond = np.cumsum(self.chances[:, :0:-1], axis=1)[:, ::-1]
        thresholds = -special.ndtri(np.minimum(beyond, 1)).astype(np.float32)
        drawn = np.zeros((n_scenarios, n_examples), np.min_scalar_type(n_outcomes))
        for rows in _stretches(*drawn.shape):
            harm = rng.standard_normal(drawn[rows].shape, np.float32)
            harm *= math.sqrt(1 - correlation)
            harm += factor[rows, None]
            for threshold in np.ascontiguousarray(thresholds.T):
                drawn[rows] += harm > threshold
        return Scenarios(self, drawn)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Equally likely scenarios. `drawn` has each example's outcome in each."""

    outcomes: Outcomes
    drawn: NDArray[Any]

    def __len__(self) -> int:
        return len(self.drawn)

    def totals(self, table: Floats) -> Floats:
        """Return the sum in each scenario of some (examples, outcomes) amounts."""
        return np.concatenate([block.sum(axis=1) for block in self._blocks(table, self.drawn)])

    def weighted(self, table: Floats, weights: Floats) -> Floats:
        """Return the mean of each example's amounts, under some weights on the scenarios."""
        rows, total, done = np.flatnonzero(weights), np.zeros(table[:, 0].shape), 0
        for block in self._blocks(table, self.drawn[rows]):
            total += np.tensordot(weights[rows[done : (done := done + len(block))]], block, 1)
        return total

    def change(self, before: Indices, after: Indices) -> Floats:
        """Return what giving some examples other actions adds to the total in each scenario."""
        moved, costs = np.flatnonzero(before != after), self.outcomes.costs
        table = costs[moved, :, after[moved]] - costs[moved, :, before[moved]]
        return Scenarios(self.outcomes, self.drawn[:, moved]).totals(table)

    def of_examples(self, examples: Indices) -> Floats:
        """Return the (examples, actions, scenarios) costs of a few examples."""
        costs = self.outcomes.costs[examples[:, None], self.drawn[:, examples].T]
        return np.ascontiguousarray(costs.transpose(0, 2, 1))

    def matrix(self, table: Floats) -> Any:
        """Return a column for each example and each last index of the table's amounts.

        It is sparse if most draws are the likeliest outcome, whose amounts should then be zero.
        """
        blocks = (block.reshape(len(block), -1) for block in self._blocks(table, self.drawn))
        if self.outcomes.density < _SPARSE:
            return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        matrix, done = np.empty((len(self), table[:, 0].size)), 0
        for block in blocks:
            matrix[done : (done := done + len(block))] = block
        return matrix

    @staticmethod
    def _blocks(table: Floats, drawn: NDArray[Any]) -> Iterator[Floats]:
        n_examples, n_outcomes = table.shape[:2]
        flat, starts = table.reshape(-1, *table.shape[2:]), n_outcomes * np.arange(n_examples)
        for rows in _stretches(len(drawn), table[:, 0].size):
            yield flat.take(starts + drawn[rows], axis=0)


def _stretches(n_rows: int, width: int) -> Iterator[slice]:
    step = _CELLS_AT_ONCE // width + 1
    return (slice(start, start + step) for start in range(0, n_rows, step))
