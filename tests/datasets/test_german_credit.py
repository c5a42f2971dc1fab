import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cvar_opt._learn.costs.from_labels import cost_table
from cvar_opt.datasets import load_german_credit


def test_the_costs_have_the_papers_means_and_maxima():
    credit = load_german_credit()
    bad = credit.target == "bad"
    approve, decline = credit.costs.T
    assert bad.sum() == 300
    assert not approve[~bad].any()
    assert not decline[bad].any()
    assert_allclose([decline[~bad].mean(), decline.max()], [6.27, 78.27], atol=0.01)
    assert_allclose([approve[bad].mean(), approve.max()], [29.54, 138.18], atol=0.01)


@pytest.mark.parametrize("raw", [False, True])
def test_arrays_need_no_pandas(raw, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    credit = load_german_credit(raw=raw)
    assert credit.data.shape == (1000, len(credit.feature_names)) == (1000, 20 if raw else 24)


def test_frames_have_names_and_types():
    credit = load_german_credit(raw=True, as_frame=True)
    assert credit.data.select_dtypes("number").shape[1] == 7
    assert credit.data.loc[0, ["checking_status", "amount"]].tolist() == ["A11", 1169]
    assert list(credit.costs.columns) == ["approve", "decline"]


def test_each_numeric_attribute_follows_the_raw_column_it_is_named_after():
    raw = load_german_credit(raw=True, as_frame=True).data
    numeric = load_german_credit(as_frame=True).data
    assert_allclose(numeric.pop("amount_hundreds"), raw["amount"] / 100, atol=0.5)
    for name, values in numeric.items():
        column, _, code = name.partition("_A")
        assert values.groupby(raw[column]).nunique().max() == 1
        if code:
            assert_array_equal(values, raw[column] == f"A{code}")


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(("raw", "rounding"), [(True, 1e-12), (False, 0.376)])
def test_the_price_of_the_features_is_the_cost_table(raw, rounding, as_frame):
    credit = load_german_credit(raw=raw, as_frame=as_frame)
    price = pickle.loads(pickle.dumps(credit.price))
    assert_allclose(cost_table(credit.target, price(credit.data)), credit.costs, atol=rounding)


def test_prices_from_lists_and_from_reordered_columns():
    credit = load_german_credit(raw=True, as_frame=True)
    expected = credit.price(amount=[1169, 5951], duration=[6, 48])
    assert_allclose(expected[0], [[8.7675, 0], [0, 0.5845]])
    assert_allclose(credit.price(credit.data.iloc[:2, ::-1]), expected)
    assert_allclose(credit.price(credit.data.to_numpy()[:2].tolist()), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give either X"),
        ({"amount": 1}, "both amount="),
        ({"X": np.ones((2, 5))}, r"shape \(2, 5\)"),
        ({"X": -np.ones((2, 24))}, "a scaler belongs inside"),
        ({"amount": [1, 2], "duration": [1, 2, 3]}, "amount has 2 values"),
        ({"amount": np.nan, "duration": 1}, "amount must be finite"),
    ],
)
def test_price_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        load_german_credit().price(**arguments)
