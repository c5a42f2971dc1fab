"""Merged rows against plain weighted averages."""

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._data.rows.backend import EVERY_ROW
from cvar_opt._data.rows.partition import Partition

N = 1_200
RNG = np.random.default_rng(0)
ROWS, WEIGHTS = RNG.normal(size=(N, 4)), RNG.uniform(1, 2, N)


@pytest.mark.parametrize("members", [EVERY_ROW, np.arange(3, N - 9, 7), np.arange(0)])
def test_a_group_is_the_weighted_mean_of_its_members(members):
    rows, weights = ROWS[members], WEIGHTS[members]
    partition = Partition(N, np.arange(len(rows)) % 5, members)
    means, totals = partition.merged(weights)
    assert means.shape == (partition.n_groups, N)
    for group, mean in enumerate(means @ ROWS):
        own = slice(group, None, 5)
        np.testing.assert_allclose(mean, np.average(rows[own], axis=0, weights=weights[own]))
        assert totals[group] == pytest.approx(weights[own].sum())


def test_merging_lowers_the_cvar_until_no_group_straddles():
    losses, partition = ROWS[:, 0], Partition(N, np.arange(N) % 9, EVERY_ROW)

    def merged(partition):
        means, totals = partition.merged(WEIGHTS)
        return co.cvar(means @ losses, 0.9, sample_weight=totals)

    exact = co.cvar(losses, 0.9, sample_weight=WEIGHTS)
    excess = losses - co.value_at_risk(losses, 0.9, sample_weight=WEIGHTS)
    assert merged(partition) < exact - 1
    assert merged(partition.split(excess)) == pytest.approx(exact, rel=1e-12)


def test_groups_by_rank_are_few_and_finest_at_the_threshold():
    excess = ROWS[:, 0] - 1
    partition = Partition.by_rank(excess, 10)
    sizes = np.bincount(partition.groups)
    assert sizes.min() == 1
    assert len(sizes) < N / 10
    assert sizes[partition.groups[np.argsort(np.abs(excess))[:4]]].max() == 1
    assert partition.split(excess).n_groups == partition.n_groups
