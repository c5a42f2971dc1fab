"""`cvar_bound`, and the blocks of `compare`."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import cvar_opt as co
from benchmarks import coverage
from cvar_opt._learn.comparison import bound


def test_the_chance_of_a_band_is_that_of_the_beta_distribution_and_of_a_simulation():
    one = bound.chance_within(500, np.array([20]), np.array([0.05]))
    assert one == pytest.approx(stats.beta.cdf(0.05, 20, 481), abs=1e-10)
    ranks, ceilings = bound._band(200, 0.7, 0.9)
    assert bound.chance_within(200, ranks, ceilings) == pytest.approx(0.9, abs=1e-3)
    uniforms = np.sort(np.random.default_rng(0).random((20_000, 200)))
    assert (uniforms[:, ranks - 1] <= ceilings).all(axis=1).mean() == pytest.approx(0.9, abs=0.007)


def test_with_no_loss_seen_it_is_the_rule_of_three():
    chance = 1 - 0.05 ** (1 / 100)  # 0.0295, and the only rank that tells of a tail of 4%
    assert co.cvar_bound(np.zeros(100), 0.96, max_loss=8) == pytest.approx(8 * chance / 0.04, 1e-3)
    assert co.cvar_bound(np.zeros(50), 0.96, max_loss=8) == 8
    assert co.cvar_bound(np.zeros(50), 1, max_loss=8) == 8


def test_it_covers_the_truth_and_closes_in_on_it():
    rows = pd.DataFrame(coverage.bounds((50, 2000), 300))
    assert rows.coverage.min() >= 0.95
    assert rows.ratio.iloc[-1] < 1.02
    assert coverage.main(["--quick"]) == 0


def test_order_units_and_columns_do_not_matter():
    losses = np.random.default_rng(0).integers(0, 9, 300)
    alone = co.cvar_bound(losses.tolist(), 0.8, max_loss=10)
    table = pd.DataFrame({"a": losses, "b": np.sort(losses)})
    np.testing.assert_allclose(
        co.cvar_bound(1e6 * table - 3, 0.8, max_loss=1e7 - 3), 1e6 * alone - 3
    )
    assert (
        co.cvar(losses, 0.8)
        < alone
        < co.cvar_bound(losses, 0.8, max_loss=10, confidence_level=0.999)
    )


def test_a_bound_refuses_bad_input():
    with pytest.raises(ValueError, match="a loss of 3, above max_loss=2"):
        co.cvar_bound([1, 3], max_loss=2)
    with pytest.raises(ValueError, match="max_loss"):
        co.cvar_bound([1, 3], max_loss=np.inf)
    with pytest.raises(ValueError, match="confidence_level"):
        co.cvar_bound([1, 3], max_loss=4, confidence_level=1)


def test_blocks_give_the_width_of_an_autocorrelated_mean():
    series = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=10_000))

    def width(**options):
        mean = co.compare(series, 0.5, n_resamples=300, **options).estimates[0]
        return mean.high - mean.low

    wanted = 2 * 1.96 / (1 - 0.8) / np.sqrt(len(series))
    assert width(block_size=100) == pytest.approx(wanted, rel=0.2)
    assert width() == pytest.approx(wanted / 3, rel=0.2)


def test_blocks_keep_the_rules_paired_and_need_time_order():
    dates = pd.date_range("2020", periods=400)
    series = pd.Series(np.random.default_rng(0).normal(size=400), dates)
    last = co.compare({"a": series, "b": series + 1}, 0.5, block_size=7).estimates[-1]
    assert (last.difference_low, last.difference_high) == pytest.approx((1, 1))
    with pytest.raises(ValueError, match="sort_index"):
        co.compare({"a": series.sample(frac=1, random_state=0)}, 0.5, block_size=7)
    with pytest.raises(ValueError, match="block_size=300"):
        co.compare(series, 0.5, block_size=300)
    with pytest.warns(UserWarning, match="only 4 blocks"):
        co.compare(series, 0.5, block_size=100)
