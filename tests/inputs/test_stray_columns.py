"""Probabilities and parts of a date are no assets, cash is one, and each way out can be taken."""

import io

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co

MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")
LOSSES = pd.DataFrame(co.datasets.make_scenarios(60, 3, random_state=0), columns=list("abc"))
PRICES = 100 * (1 - LOSSES).cumprod()
CHANCES = np.random.default_rng(0).dirichlet(np.ones(60))


@pytest.mark.parametrize("factor", [1, -1, -0.01, 100])
@pytest.mark.parametrize("name", ["stressed_probability", "Prob", "scenario weight", "p"])
def test_probabilities_among_the_losses(name, factor):
    for table in (LOSSES.assign(**{name: CHANCES}), LOSSES[:3].assign(**{name: 0.33})):
        with pytest.raises(ValueError, match=f"'{name}' .* probabilities.*sample_weight"):
            co.minimize_cvar(factor * table)


def test_probabilities_need_both_the_name_and_the_sum():
    table = LOSSES.assign(problem_loans=CHANCES, weight=3 * CHANCES, p=LOSSES.a / LOSSES.a.sum())
    assert list(co.cvar(table)) == list(co.cvar(table.to_numpy()))


def test_smooth_interest_beside_an_equity_is_no_price():
    bills = -2e-4 + np.random.default_rng(0).normal(0, 2e-6, (60, 2)).cumsum(axis=0)
    table = pd.DataFrame({"bill": bills[:, 0], "fund": bills[:, 1], "equity": LOSSES.a})
    assert co.minimize_cvar(table).cvar == co.minimize_cvar(table.to_numpy()).cvar
    with pytest.raises(ValueError, match="looks like prices"):
        co.minimize_cvar(PRICES.assign(c=LOSSES.c))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", MONTHS.year),
        ("Month", MONTHS.month),
        ("Date", MONTHS.year + MONTHS.month / 100),
        ("Jahr", MONTHS.year),
    ],
)
def test_a_part_of_the_date_is_no_price(name, values):
    with pytest.raises(ValueError, match=f"'{name}', .* row numbers or dates"):
        co.losses_from_prices(PRICES.assign(**{name: values}))


def test_a_ticker_may_be_named_as_a_date_is():
    prices = PRICES.set_axis(["DAY", "YEAR", "index"], axis=1).assign(gold=(19 * PRICES.a).round())
    np.testing.assert_allclose(co.losses_from_prices(prices).iloc[:, :3], LOSSES[1:])


def test_months_with_a_year_of_two_digits():
    text = MONTHS.strftime("%b-%y")
    with pytest.raises(ValueError, match="format='%b-%y'"):
        co.losses_from_prices(PRICES.set_axis(text))
    advised = PRICES.set_axis(pd.to_datetime(text, format="%b-%y"))
    np.testing.assert_allclose(co.losses_from_prices(advised), LOSSES[1:])
    in_year_one = np.array([f"0001-{day:%m-%y}" for day in MONTHS], "M8[s]")
    with pytest.raises(ValueError, match=r"1-01-15, whose year seems misread"):
        co.losses_from_prices(PRICES.set_axis(in_year_one))


def test_a_dict_of_weights_is_named():
    with pytest.raises(ValueError, match=r"sample_weight .* got a dict.*pandas\.Series"):
        co.minimize_cvar(LOSSES, sample_weight=dict(enumerate(CHANCES)))


def test_whole_tickers_that_come_back_from_a_csv_file_as_text(tmp_path):
    losses, path = LOSSES.round(4).set_axis([7203, 6758, 9984], axis=1), tmp_path / "proof.npz"
    co.minimize_cvar(losses).save(path, data=False)
    with pytest.raises(ValueError, match=r"the path 'losses\.csv'.*read_csv"):
        co.load(path, data="losses.csv")
    read = pd.read_csv(io.StringIO(losses.to_csv()), index_col=0)
    assert co.load(path, data=read.iloc[:, ::-1]).certificate.optimal
    with pytest.raises(ValueError, match="under other names"):
        co.load(path, data=read.set_axis(read.columns[::-1], axis=1))
