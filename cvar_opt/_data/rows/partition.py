"""Merge rows into groups, each of which stands in a solve as one row.

That row is the group's weighted mean, and carries its total weight. By Jensen's inequality this can
only lower a CVaR, and it changes nothing if no group straddles the VaR (Espinoza and Moreno, 2014).
So a solve on merged rows is a relaxation, which is tightened by splitting the groups that straddle.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cvar_opt._data.rows.backend import EVERY_ROW, Focus
from cvar_opt._data.types import Floats, Indices


class Merged(NamedTuple):
    """``means @ rows`` has a row for each group, and `weights` has the groups' total weights."""

    means: Any  # a CSC array, whose product reads the rows in their own order
    weights: Floats


@dataclass(frozen=True, eq=False)
class Partition:
    """The group, numbered from 0 up, of each of the sorted `members`. Other rows are left out."""

    n_rows: int
    groups: Indices
    members: Focus

    @classmethod
    def one_group(cls, n_rows: int) -> "Partition":
        """Put all rows together."""
        return cls(n_rows, np.zeros(n_rows, dtype=np.intp), EVERY_ROW)

    @classmethod
    def by_rank(cls, excess: Floats, alone: int) -> "Partition":
        """Group rows by their side of a threshold, and by the logarithm of their rank from it.

        About `alone` rows on each side have groups to themselves, and then each group is larger
        than the last by a factor of ``1 + 1 / alone``. The nearest rows are the likeliest to cross.
        """
        order = np.argsort(excess)
        ranks = np.arange(len(excess)) - np.count_nonzero(excess <= 0) + 0.5
        keys = np.floor(np.sign(ranks) * np.log1p(np.abs(ranks) / alone) / math.log1p(1 / alone))
        groups = np.empty(len(excess), dtype=np.intp)
        groups[order] = np.cumsum(np.append(False, np.diff(keys) != 0))
        return cls(len(excess), groups, EVERY_ROW)

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return int(self.groups.max(initial=-1)) + 1

    def merged(self, weights: Floats) -> Merged:
        """Return each group's mean, under a positive weight for each member."""
        from scipy import sparse

        totals = np.bincount(self.groups, weights).astype(np.float64)
        counts = np.zeros(self.n_rows + 1, dtype=np.intp)
        counts[1:][self.members] = 1
        shares = weights / totals[self.groups], self.groups, counts.cumsum()
        return Merged(sparse.csc_array(shares, (len(totals), self.n_rows)), totals)

    def split(self, excess: Floats) -> "Partition":
        """Part the members of each group that lie above a threshold, on it and below it."""
        keys = 3 * self.groups + np.sign(excess).astype(np.intp) + 1
        return replace(self, groups=(np.cumsum(np.bincount(keys) > 0) - 1)[keys])
