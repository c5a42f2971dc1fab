"""Which rows are merged. A partition gives each row the number of its group, from 0 up."""

import math

import numpy as np
from scipy import sparse

from cvar_opt._data.types import Floats, Indices

# A sparse matrix that makes a few rows out of all of them, and the weight of each of the few.
Summary = tuple[sparse.csr_array, Floats]


def means(partition: Indices, weights: Floats) -> Summary:
    """Return each group's weighted mean, with its total weight."""
    totals = np.bincount(partition, weights).astype(np.float64)
    n_rows = len(partition)
    shares = weights / totals[partition], partition, np.arange(n_rows + 1)
    return sparse.csc_array(shares, (len(totals), n_rows)).tocsr(), totals


def sample(weights: Floats, size: int) -> Summary:
    """Return about `size` rows, drawn by weight, one from each stretch of equal weight."""
    cumulative = np.cumsum(weights)
    step = cumulative[-1] / size
    marks = step * (np.arange(size) + np.random.default_rng(0).random(size))
    rows, counts = np.unique(np.searchsorted(cumulative[:-1], marks), return_counts=True)
    picks = np.ones(len(rows)), rows, np.arange(len(rows) + 1)
    return sparse.csr_array(picks, (len(rows), len(weights))), step * counts


def bands(excess: Floats, alone: int) -> Indices:
    """Group rows by their side of the threshold, and by the logarithm of their rank from it.

    About `alone` rows on each side have groups to themselves, and then each group is larger than
    the last by a factor of ``1 + 1 / alone``. Rows near the threshold are the likeliest to cross.
    """
    order = np.argsort(excess)
    ranks = np.arange(len(excess)) - np.count_nonzero(excess <= 0) + 0.5
    keys = np.floor(np.sign(ranks) * np.log1p(np.abs(ranks) / alone) / math.log1p(1 / alone))
    partition = np.empty(len(excess), dtype=np.intp)
    partition[order] = np.cumsum(np.append(False, np.diff(keys) != 0))
    return partition


def split(partition: Indices, excess: Floats) -> Indices:
    """Part the rows of each group that lie above the threshold, on it and below it."""
    keys = 3 * partition + np.sign(excess).astype(np.intp) + 1
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
