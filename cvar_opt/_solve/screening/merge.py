"""Choose which rows of a band to merge, so that ties cannot make it large.

Merging is exact if no group straddles alpha (see `Partition`), and identical rows never do. Rows
that only tie at the reference are grouped if there are too many of them, and those that then part
from their group are violators.

A group lies within one block of rows, and is named by one of them, its leader. The long vector of
`leaders` has each row's leader, or `FROZEN`.
"""

import math
from typing import Any

import numpy as np

from cvar_opt._data.rows.backend import Array, Backend
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.partition import Partition
from cvar_opt._data.rows.weights import take_weights
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.terms.risk.scenarios import Level

FROZEN = -1.0


def fingerprints(local: Backend, matrix: Array) -> Floats:
    """Return the rows along a random direction. Those that agree on it are taken as identical.

    A mistake would cost a round at most, since any grouping gives a relaxation.
    """
    return local.product(matrix, np.random.default_rng(0).standard_normal(matrix.shape[1]))


def find_leaders(
    start: int,
    losses: Floats,
    matrix: Array,
    local: Backend,
    chosen: Mask,
    keep: Indices,
    most: int,
) -> Floats:
    """Group a block's chosen rows, into about `most` groups if enough of them tie.

    The rows to `keep` are only ever grouped with identical ones.
    """
    leaders, rows = np.full(len(losses), FROZEN), chosen.nonzero()[0]
    if len(rows) == 0:
        return leaders
    marks = fingerprints(local, matrix)
    rows = rows[np.argsort(marks[rows])]
    rows = rows[np.argsort(losses[rows], kind="stable")]
    new_loss = np.append(True, np.diff(losses[rows]) != 0)
    new_row = new_loss | np.append(True, np.diff(marks[rows]) != 0)
    kinds = np.cumsum(new_row) - 1
    alone = np.isin(kinds, kinds[local.marked(len(losses), keep)[rows]])
    stride = math.ceil((kinds[-1] + 1) / most)
    first = new_loss | (new_row & ((kinds % stride == 0) | alone | np.append(False, alone[:-1])))
    leaders[rows] = start + rows[first][np.cumsum(first) - 1]
    return leaders


def group_means(
    start: int, leaders: Floats, p: Floats | float, matrix: Array, offset: Floats | None
) -> tuple[Indices, tuple[Any, Floats | None], Floats]:
    """Return a block's leaders, the mean row and offset of each one's group, and its weight."""
    members = (leaders != FROZEN).nonzero()[0]
    leads = leaders == np.arange(start, start + len(leaders))
    groups = (np.cumsum(leads) - 1)[leaders[members].astype(np.intp) - start]
    partition = Partition(len(leaders), groups, members)
    means, weights = partition.merged(take_weights(HOST, p, members))
    rows = means @ matrix if isinstance(matrix, np.ndarray) else (means @ matrix).tocsr()
    return leads.nonzero()[0], (rows, None if offset is None else means @ offset), weights


def member_weights(
    local: Backend,
    _: int,
    leaders: Floats,
    losses: Floats,
    p: Floats | float,
    level: Level,
    alpha: float,
    index: Indices,
    rates: Floats,
) -> Floats:
    """Return a block's tail weights: a member's is its probability times its group's rate."""
    weights: Floats = (losses > alpha).astype(np.float64) * level.limits(local, p)
    members = (leaders != FROZEN).nonzero()[0]
    groups = np.searchsorted(index, leaders[members].astype(np.intp))
    weights[members] = take_weights(local, p, members) * rates[groups]
    return weights


def parted(_: Backend, start: int, leaders: Floats, inside: Mask, moved: Mask) -> Floats:
    """Mark the members on another side than their leader, and the frozen rows that `moved`."""
    members, changed = (leaders != FROZEN).nonzero()[0], moved.astype(np.float64)
    changed[members] = inside[members] != inside[leaders[members].astype(np.intp) - start]
    return changed
