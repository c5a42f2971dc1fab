"""Runs of pieces along the first axis of an array, one run for each maximum of a sum."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from cvar_opt._data.types import Floats


class Groups:
    """Group g has `counts[g]` pieces, and piece q belongs to group `owners[q]`.

    A loop over the groups is several times as fast as `reduceat` along that axis.
    """

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts, self.owners = np.array(counts), np.repeat(np.arange(len(counts)), counts)
        self.slices = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        self.starts = np.array([own.start for own in self.slices])

    def sums(self, values: Floats) -> Floats:
        """Return each group's sum."""
        return np.array([values[own].sum(axis=0) for own in self.slices])

    def maxima(self, values: Floats) -> Floats:
        """Return each group's largest."""
        return np.array([values[own].max(axis=0) for own in self.slices])

    def shares(self, values: Floats) -> Floats:
        """Return each value over its group's sum."""
        return values / self.sums(values)[self.owners]

    def shortfalls(self, values: Floats) -> Floats:
        """Return how far each value is below its group's largest."""
        return self.maxima(values)[self.owners] - values
