"""Dates, prices and missing-value codes are refused as losses, and no ordinary losses are."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cvar_opt as co
from cvar_opt._data.inputs.not_losses import check_losses, losses_checked
from cvar_opt.terms import CVaR, Mean

N = 300
DAYS = pd.bdate_range("2021-01-04", periods=N)
LOSSES = pd.DataFrame(co.datasets.make_scenarios(N, 3, random_state=0), DAYS, list("abc"))
PRICES = 100 * (1 - LOSSES).cumprod()
CODED = LOSSES.assign(b=LOSSES.b.mask(np.arange(N) < 40, 0.9999))
LABELS = {
    "row numbers": np.arange(N),
    "row numbers, shuffled": np.random.default_rng(0).permutation(N) + 1,
    "yyyymmdd": DAYS.strftime("%Y%m%d").astype(int),
    "yyyymm": DAYS.strftime("%Y%m").astype(int),
    "spreadsheet days": 44200 + np.arange(N) * 7 // 5,
    "seconds": DAYS.as_unit("s").asi8,
    "years": 1990 + np.arange(N) // 12,
}


@pytest.mark.parametrize("factor", [1, -1, -0.01])
@pytest.mark.parametrize("kind", LABELS)
def test_row_numbers_and_dates(kind, factor):
    table = factor * (100 * LOSSES).assign(when=LABELS[kind])
    for rows in (table, table[::-1]):
        with pytest.raises(ValueError, match=r"column 'when' .* row numbers or dates.*names="):
            co.cvar(rows)


def test_row_numbers_and_dates_beside_a_book_in_currency():
    for kind in ("row numbers", "yyyymmdd"):
        with pytest.raises(ValueError, match="'when'"):
            CVaR((1e9 * LOSSES).assign(when=LABELS[kind]))


@pytest.mark.parametrize(
    "table",
    [PRICES, -PRICES, PRICES / 100, PRICES.round(2)[:60], PRICES[::-1], LOSSES.assign(c=PRICES.c)],
)
def test_prices(table):
    with pytest.raises(ValueError, match=r"column '[abc]' .*losses_from_prices"):
        co.minimize_cvar(table)


@pytest.mark.parametrize("code", [-99.99, -999, 9999, -99999])
@pytest.mark.parametrize("factor", [1, -1, -0.01])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_missing_value_codes(code, factor, dtype):
    returns = (-100 * LOSSES).astype(dtype)
    returns.iloc[[5, 90, 200], 1] = code
    with pytest.raises(ValueError, match=f"column 'b' .* {code * factor:g}, "):
        Mean(factor * returns)


@pytest.mark.parametrize(
    "entry",
    [co.value_at_risk, co.LinearLoss, co.MaxLoss, co.Problem, co.efficient_frontier,
     co.maximize_ratio, co.risk_parity],
)  # fmt: skip
def test_every_entry_point_and_library(entry):
    for table in (CODED, pl.DataFrame(CODED.to_dict("list")), CODED.to_dict("records")):
        with pytest.raises(ValueError, match=r"'b'.*0\.9999"):
            entry(table)


def test_a_tall_table_is_sampled():
    losses = np.random.default_rng(0).normal(0, 0.01, (100_000, 2))
    check_losses(losses)
    losses[40_000:42_000, 1] = -999
    with pytest.raises(ValueError, match=r"column 1 .* -999"):
        check_losses(losses)


def test_the_ways_out():
    found = co.minimize_cvar(PRICES.to_numpy(), names=PRICES.columns)
    assert found.names == co.Problem(co.LinearLoss(PRICES.to_numpy(), names=PRICES.columns)).names
    assert co.cvar(PRICES.a) == co.cvar(PRICES[["a"]])[0]
    np.testing.assert_allclose(co.cvar(CODED, sample_weight=CODED.b < 0.9), co.cvar(LOSSES[40:]))
    with losses_checked():
        assert co.minimize_cvar(PRICES).cvar == found.cvar


def test_gaps_are_passed_over():
    gaps = np.random.default_rng(0).random(LOSSES.shape) < 0.1
    gaps[:100, 0] = gaps[:, 2] = True
    check_losses(LOSSES.mask(gaps).to_numpy())
    for table in (PRICES, CODED):
        with pytest.raises(ValueError, match=r"Say so\.$"):
            check_losses(table.mask(gaps).to_numpy(), way_out="Say so.")


def options(spot):
    """Return the payouts of a stock, a call, a put and a straddle."""
    call = np.logaddexp(0, (spot - 100) / 5) * 5
    return np.column_stack([spot - 100, call, call - spot + 100, 2 * call - spot + 100])


def by_total(table):
    return table[table.sum(axis=1).argsort()]


def beside(column, rng):
    return np.column_stack([column, rng.normal(0, 0.01, (len(column), 2))])


ORDINARY = {
    "whole": lambda rng, n: rng.poisson([2, 90, 1000], (n, 3)),
    "whole beside fractions": lambda rng, n: beside(rng.integers(0, 1000, n), rng),
    "whole and sorted": lambda rng, n: np.sort(rng.integers(0, 1000, (n, 3)), axis=0),
    "counts": lambda rng, n: np.arange(n)[:, None] * [1, 2, 3],
    "sorted": lambda rng, n: np.sort(rng.lognormal(0, 1, (n, 3)), axis=0),
    "sorted by their total": lambda rng, n: by_total(
        rng.lognormal(0, 1, (n, 1)) * rng.lognormal(0, 0.02, (n, 3))
    ),
    "positive": lambda rng, n: rng.normal(100, 1, (n, 3)) + rng.normal(0, 2, (n, 1)),
    "capped": lambda rng, n: np.minimum(rng.lognormal(6, 1, (n, 3)), 999),
    "cash": lambda rng, n: beside(np.full(n, -1e-4), rng),
    "options on a grid": lambda rng, n: options(np.linspace(50, 50 + n - 1, n)),
    "options on sorted draws": lambda rng, n: options(np.sort(rng.normal(100, 10, n)))[:, 1:],
    "default or not": lambda rng, n: (rng.random((n, 3)) < 0.1) * [0.9999, 999, 99.99],
    "default or coupon": lambda rng, n: beside(np.where(rng.random(n) < 0.1, 0.9999, -0.05), rng),
    "a penalty": lambda rng, n: beside(np.full(n, 999), rng) * [1, 1e4, 1e4],
    "cents": lambda rng, n: rng.gamma(2, [1, 50, 5000], (n, 3)).round(2),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_no_ordinary_losses_are_refused(kind):
    rng = np.random.default_rng(0)
    for n_rows in (3, 12, 25, 60, 250, 3000):
        for _ in range(5):
            table = ORDINARY[kind](rng, n_rows)
            for factor in (1, -1):
                check_losses(factor * table)
                check_losses(factor * table[:, :2])


@pytest.mark.parametrize("n_known", [0, 2, 5])
def test_an_asset_that_is_all_or_nearly_all_code(n_known):
    table = LOSSES.assign(b=LOSSES.b.mask(np.arange(N) < N - n_known, -99.99))
    with pytest.raises(ValueError, match=r"column 'b' .* -99\.99, "):
        co.minimize_cvar(table)


def test_a_code_that_each_column_has_once():
    table = LOSSES.copy()
    table.iloc[7] = -99.99
    with pytest.raises(ValueError, match=r"-99\.99, .* missing data"):
        co.minimize_cvar(table)
