import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier

from cvar_opt._learn.costs.from_labels import cost_table
from cvar_opt._learn.costs.realized import realized_costs
from cvar_opt._learn.costs.scorer import cvar_scorer

COSTS = [[0, 4], [10, 2], [3, 1]]
NAMED = pd.DataFrame(COSTS, columns=["lend", "decline"])


def test_the_rows_of_a_cost_matrix_are_the_sorted_true_labels():
    table = cost_table(["c", "a", "b", "a"], [[0, 1], [2, 3], [4, 5]])
    assert_array_equal(table, [[4, 5], [0, 1], [2, 3], [0, 1]])


def test_labels_give_the_order_and_cover_a_label_that_is_absent():
    assert_array_equal(cost_table(["a"], [[0, 1], [2, 3]], labels=["b", "a"]), [[2, 3]])


def test_a_named_matrix_is_read_by_name_and_names_the_actions():
    matrix = pd.DataFrame([[0, 1], [5, 0]], index=["good", "bad"], columns=["lend", "decline"])
    table = cost_table(pd.Series(["bad", "good"], index=[7, 3], dtype="category"), matrix)
    expected = pd.DataFrame([[5.0, 0.0], [0, 1]], index=[7, 3], columns=["lend", "decline"])
    pd.testing.assert_frame_equal(table, expected)


def test_a_frame_with_unnamed_rows_follows_the_sorted_labels():
    table = cost_table(["y", "n"], pd.DataFrame({"lend": [5, 0], "decline": [0, 1]}))
    assert_array_equal(table, [[0, 1], [5, 0]])


@pytest.mark.parametrize("costs", [{"cost_matrix": [[0, 1], [5, 0]]}, {"fp_cost": 1, "fn_cost": 5}])
def test_actions_name_the_columns(costs):
    table = cost_table(pd.Series([1, 0], index=[7, 3]), actions=["pass", "stop"], **costs)
    expected = pd.DataFrame([[5.0, 0.0], [0, 1]], index=[7, 3], columns=["pass", "stop"])
    pd.testing.assert_frame_equal(table, expected)


def test_labels_may_not_contradict_the_index_of_the_matrix():
    matrix = pd.DataFrame([[0, 1], [5, 0]], index=["good", "bad"])
    assert_array_equal(cost_table(["bad"], matrix, labels=["good", "bad"]), [[5, 0]])
    with pytest.raises(ValueError, match=r"labels is \['bad', 'good'\], but the index"):
        cost_table(["bad"], matrix, labels=["bad", "good"])


def test_one_matrix_for_each_example():
    assert_array_equal(cost_table([1, 0], np.arange(12).reshape(2, 2, 3)), [[3, 4, 5], [6, 7, 8]])


@pytest.mark.parametrize("y", [[0, 1], [False, True], [-1, 1]])
def test_the_four_costs_of_two_classes(y):
    table = cost_table(y, tn_cost=1, fp_cost=[2, 20], fn_cost=pd.Series([3, 30]), tp_cost=4)
    assert_array_equal(table, [[1, 2], [30, 4]])


def test_labels_choose_the_positive_class():
    table = cost_table(["bad", "good"], fn_cost=5, fp_cost=1, labels=["good", "bad"])
    assert_array_equal(table, [[5, 0], [0, 1]])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1], {}, "got neither"),
        ([0, 1], {"cost_matrix": np.eye(2), "fp_cost": 1}, "got both"),
        ([], {"fp_cost": 1}, r"y must hold one label.*\(0,\)"),
        ([1, 1], {"fp_cost": 1}, r"2 true labels, but y holds \[1\].*labels="),
        ([0, 1, 2], {"fp_cost": 1}, r"2 true labels, but y holds \[0, 1, 2\]"),
        ([0, 1, 0], {"cost_matrix": np.ones((3, 4))}, "differ by example go in tp_cost"),
        ([0, 2], {"fp_cost": 1, "labels": [0, 1]}, r"y holds \[2\]"),
        ([0, np.nan], {"fp_cost": 1}, "y has missing values"),
        (["a", None], {"fp_cost": 1}, "y has missing values"),
        ([0, 1], {"fp_cost": [1, 2, 3]}, "fp_cost has 3 values"),
        ([0, 1], {"fn_cost": [1, np.inf]}, "fn_cost must be finite"),
        ([0, 1], {"cost_matrix": np.ones((3, 2, 2))}, "holds 3 matrices"),
        ([0, 1], {"fp_cost": 1, "actions": ["a"]}, "actions must list 2 different names"),
        ([0, 1], {"fp_cost": 1, "actions": ["a", "a"]}, "actions must list 2 different names"),
        ([0, 1], {"fp_cost": 1, "actions": "ab"}, "actions must list 2 different names"),
        ([0, 1, 2], {"cost_matrix": NAMED, "actions": ["a", "b"]}, "already name them"),
    ],
)
def test_cost_table_refuses(y, options, message):
    with pytest.raises(ValueError, match=message):
        cost_table(y, **options)


@pytest.mark.parametrize(
    ("decisions", "costs"),
    [
        ([0, 1, 1], COSTS),
        ([0.0, 1.0, 1.0], COSTS),
        ([False, True, True], COSTS),
        ([0, 1, 1], NAMED),
        (["lend", "decline", "decline"], NAMED),
        (pd.Series(["lend", "decline", "decline"]), NAMED[["decline", "lend"]]),
        ([1, 0, 0], pd.DataFrame(COSTS, columns=[1, 0])),
        (np.array(["all", 5, 5], dtype=object), pd.DataFrame(COSTS, columns=["all", 5])),
        ([[1, 0], [0, 1], [0, 1]], NAMED),
        (pd.DataFrame({"decline": [0, 1, 1], "lend": [1, 0, 0]}), NAMED),
    ],
)
def test_every_way_to_write_the_same_decisions(decisions, costs):
    assert_array_equal(realized_costs(decisions, costs), [0, 2, 1])


def test_shares_mix_the_costs():
    shares = np.float32([[0.1, 0.9]] * 3)
    assert_allclose(realized_costs(shares, COSTS), [3.6, 2.8, 1.2], rtol=1e-6)


@pytest.mark.parametrize(
    ("decisions", "costs", "message"),
    [
        ([0, 1], COSTS, r"decisions has shape \(2,\)"),
        ([0, 1, -1], COSTS, r"holds \[-1\]"),
        ([0, 1, 0.5], COSTS, r"holds \[0.5\]"),
        (["lend"] * 3, COSTS, "pass costs as a DataFrame"),
        (["lend", "lend", "wait"], NAMED, r"holds \['wait'\]"),
        ([0, 1, 1], pd.DataFrame(COSTS, columns=[1, 2]), r"holds \[0\]"),
        (COSTS, [[1, 0]] * 3, "must be shares"),
        ([[1.5, -0.5]] * 3, COSTS, "must be shares"),
        ([[1, 0, 0]] * 3, COSTS, "has 3 columns"),
        (pd.DataFrame({"lend": [1] * 3, "wait": [0] * 3}), NAMED, "but the actions are"),
        ([0, 1, 1], [0, 1, 1], "cost_table"),
        ([0, 1], [[0, 1], [1]], "different lengths"),
        ([0], [[0, np.nan]], "costs must be finite"),
        ([0, 1, 1], pd.DataFrame(COSTS, columns=["a", "a"]), "repeated column names"),
    ],
)
def test_realized_costs_refuses(decisions, costs, message):
    with pytest.raises(ValueError, match=message):
        realized_costs(decisions, costs)


def test_the_scorer_judges_any_predictor_and_pickles():
    X, costs = [[0], [0]], [[0, 99], [10, 99]]
    first = DummyClassifier().fit(X, [0, 0])
    scorer = pickle.loads(pickle.dumps(cvar_scorer(0.5, mean_weight=0.25)))
    assert scorer(first, X, costs) == pytest.approx(-(0.25 * 5 + 0.75 * 10))
    assert scorer(first, X, costs, sample_weight=[9, 1]) == pytest.approx(-(0.25 * 1 + 0.75 * 2))


def test_the_scorer_checks_its_level_at_once():
    with pytest.raises(ValueError, match=r"beta.*95"):
        cvar_scorer(95)


def test_a_sparse_cost_table_names_the_way_out():
    with pytest.raises(ValueError, match="toarray"):
        realized_costs([0, 1], sparse.eye_array(2))
