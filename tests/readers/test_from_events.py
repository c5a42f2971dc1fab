"""`losses_from_events`: the sums, the empty scenarios and the labels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cvar_opt as co
from cvar_opt.terms import CVaR, Linear

EVENTS = {"year": [4, 2, 2, 2], "line": ["wind", "wind", "fire", "wind"], "paid": [9, 1, 5, 2]}
WANTED = [[0, 0], [5, 3], [0, 0], [0, 9], [0, 0]]


def read(events=EVENTS, **options):
    columns = {"scenario": "year", "position": "line", "loss": "paid", "n_scenarios": 5}
    return co.losses_from_events(events, **columns | options)


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda events: pd.DataFrame(events).astype({"year": float, "line": "category"})[::-1],
        lambda events: pd.DataFrame(events).convert_dtypes(),
        lambda events: pd.DataFrame(events).to_dict("records"),
        lambda events: pd.DataFrame(events).to_records(),
    ],
)
def test_events_are_summed_and_empty_scenarios_are_zeros(make):
    assert_array_equal(np.asarray(read(make(EVENTS))), WANTED)
    matrix = read(make(EVENTS), sparse=True)
    assert_array_equal(matrix.toarray(), WANTED)
    assert (list(matrix.columns), list(matrix.index)) == (["fire", "wind"], [1, 2, 3, 4, 5])


def test_rows_with_no_names_go_by_the_columns_numbers():
    rows = [(4, 7, 9.0), (2, 7, 3.0), (2, 6, 5.0)]
    for events in (rows, np.array(rows)):
        assert_array_equal(read(events, scenario=0, position=1, loss=2), WANTED)


@pytest.mark.parametrize(
    ("years", "n_scenarios", "labels"),
    [
        ([3, 2], 3, [1, 2, 3]),
        ([2, 0], 3, [0, 1, 2]),
        ([1992, 1990], 3, [1990, 1991, 1992]),
        ([70, 10], 2, [10, 70]),
        (["b", "a"], 3, ["a", "b", "no event 1"]),
        ([2, 1], range(3), [0, 1, 2]),
        (["b", "a"], pd.Index(["c", "b", "a"]), ["c", "b", "a"]),
    ],
)
def test_each_scenario_keeps_its_label(years, n_scenarios, labels):
    events = pd.DataFrame({"year": years, "line": "fire", "paid": [1, 2]})
    losses = read(events, n_scenarios=n_scenarios)
    assert list(losses.index) == labels
    assert list(losses.loc[years, "fire"]) == [1, 2]


def test_weights_by_scenario_and_a_second_table_pair_by_label():
    weights = pd.Series([0.0, 0.75, 0.0, 0.25, 0.0], [5, 4, 3, 2, 1])
    losses = read(pd.DataFrame(EVENTS))
    assert co.cvar(losses["wind"], 0, sample_weight=weights) == pytest.approx(0.75 * 9 + 0.25 * 3)
    book = read(pd.DataFrame(EVENTS), sparse=True)
    assert CVaR(book, 0, sample_weight=weights)({"wind": 1}) == pytest.approx(7.5)
    other = read(pd.DataFrame({"year": [5, 4], "line": "wind", "paid": [1, 1]}))
    assert list(losses["wind"] + other["wind"]) == [0, 3, 0, 10, 1]


def test_a_sparse_book_keeps_its_names_in_the_solver():
    matrix = pickle.loads(pickle.dumps(read(sparse=True)))
    assert sparse.issparse(matrix)
    found, wanted = (
        co.minimize(risk, [Linear({"wind": 1}) >= 0.25], lower=0, budget=1)
        for risk in (CVaR(matrix, 0.6), CVaR(read(pd.DataFrame(EVENTS)), 0.6))
    )
    assert found.weights == pytest.approx(wanted.weights)
    assert sparse.issparse(found.problem.loss._rows.matrix)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"n_scenarios": 1}, "has 2 scenarios, from 2 to 4, but n_scenarios=1"),
        ({"year": [1, 1, 1, 9]}, {}, "run from 1 to 9, which is more than n_scenarios=5"),
        ({}, {"n_scenarios": range(3)}, "scenarios 4, which are not among"),
        ({}, {"n_scenarios": [2, 4, 4]}, "twice"),
        ({}, {"n_scenarios": 5.5}, "whole number"),
        ({}, {"loss": "cost"}, "loss='cost' is not a column"),
        ({}, {"loss": "year"}, "three columns"),
        ({"year": [1, np.nan, 2, 3]}, {}, "'year' of events has no value in row 1"),
        ({"line": ["a", "b", None, "a"]}, {}, "'line' of events has no value in row 2"),
        ({"line": ["a", "b", 3, "a"]}, {}, "mixes"),
        ({"paid": [1, 2, np.nan, 3]}, {}, r"'paid' of events must be finite, but has NaN at \[2\]"),
        ({"paid": [1, -999, 2, 3]}, {}, "-999 .* code"),
    ],
)
@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_bad_events_are_named(make, change, options, message):
    with pytest.raises(ValueError, match=message):
        read(make(EVENTS | change), **options)


def test_minus_99_is_a_code_too():
    events = {"year": [1, 2, 3], "line": ["a", "b", "a"], "paid": [-99, 5, -99]}
    with pytest.raises(ValueError, match="code for missing data"):
        co.losses_from_events(events, scenario="year", position="line", loss="paid", n_scenarios=3)
