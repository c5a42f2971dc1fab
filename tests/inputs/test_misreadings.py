"""Inputs that look right, and would be misread without a word."""

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt import verify

FRAME = pd.DataFrame(co.datasets.make_scenarios(200, 4, random_state=0), columns=list("DBCA"))


def test_a_list_of_named_rows_is_matched_to_its_limits():
    rows = pd.DataFrame([[0, 1, 0, 1], [0, 1, 1, 0]], ["tech", "fin"], FRAME.columns)
    limits = {"fin": 0.4, "tech": 0.1}
    wanted = co.minimize_cvar(FRAME, A_ub=rows, b_ub=limits)
    found = co.minimize_cvar(FRAME, A_ub=[rows.loc["tech"], rows.loc["fin"]], b_ub=limits)
    assert found.x == pytest.approx(wanted.x)
    assert found.shadow_prices["tech"] == pytest.approx(wanted.shadow_prices["tech"])


def test_a_reset_index_in_any_units_but_not_an_asset_of_that_name():
    for frame in (FRAME.sample(frac=0.7, random_state=0), (1e4 * FRAME).astype(int)):
        for factor in (-1, 0.01):
            with pytest.raises(ValueError, match="'index'"):
                co.cvar(factor * frame.reset_index())
    co.cvar(FRAME.rename(columns={"D": "index"}))


def test_blocks_see_plain_dates_out_of_order():
    dated = FRAME.set_axis(pd.date_range("2020", periods=200).date)
    with pytest.raises(ValueError, match="time order"):
        co.compare(dated.sample(frac=1, random_state=0), 0.5, block_size=10)


def test_other_data_is_refused_even_by_a_file_that_has_its_own(tmp_path):
    path, data = str(tmp_path / "proof.npz"), str(tmp_path / "losses.npy")
    co.minimize_cvar(FRAME).save(path)
    with pytest.raises(ValueError, match="no array that the file is about"):
        co.load(path, data=2 * FRAME)
    for factor, status in ((1, 0), (2, 2)):
        np.save(data, factor * FRAME.to_numpy())
        assert verify.main([path, data]) == status


def test_a_negative_zero_is_the_same_number(tmp_path):
    co.minimize_cvar(-np.array([[0.0, 1], [1, -2]])).save(tmp_path / "proof.npz", data=False)
    assert co.load(tmp_path / "proof.npz", data=[[0, -1], [-1, 2]]).certificate.optimal


def test_an_estimator_sees_a_reset_index():
    with pytest.raises(ValueError, match="'index'"):
        co.CVaRRegressor(l2=1).fit(FRAME.reset_index(), FRAME["A"])


def test_a_column_of_limits_with_no_number_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        co.minimize_cvar(FRAME, A_ub=pd.DataFrame([{"A": 1, "B": np.nan}]), b_ub=[0.1])


def test_dates_and_intervals_do_not_spoil_a_file(tmp_path):
    days = list(np.array(["2020-01-01", "2020-01-02"], dtype="datetime64[ns]"))
    rows = pd.DataFrame([[1, 0]], [pd.Interval(0, 1)])
    cost = co.terms.Linear(dict(zip(days, [1, 2], strict=True)))
    rows.columns = pd.Index(days, dtype=object)
    co.minimize(cost, lower=0, budget=1, A_ub=rows, b_ub=[0.4]).save(tmp_path / "proof.npz")
    assert [name.day for name in co.load(tmp_path / "proof.npz").names] == [1, 2]


def test_a_loss_sees_the_costs_of_errors_taken_for_actions():
    with pytest.raises(ValueError, match="cost_table"):
        co.MarginLoss(FRAME, FRAME.set_axis(["FP", "FN", "TP", "TN"], axis=1))
