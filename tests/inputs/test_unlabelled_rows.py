"""An index that only numbers the rows is no label, also after it is cut into folds."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from cvar_opt import CVaRPolicy, cost_table, cvar, realized_costs

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=30)})
Y = X["x"].to_numpy() > 0
TABLE = cost_table(Y, fp_cost=1, fn_cost=5, actions=["pass", "stop"])
PLAIN = TABLE.reset_index(drop=True)
DAYS = pd.date_range("2024-01-01", periods=30)
RULE = CVaRPolicy(0.5, l2=0.01, surrogate="logistic")


def scores(X, y):
    return cross_val_score(RULE, X, y, cv=2, error_score="raise")


@pytest.mark.parametrize("index", [rng.permutation(30), np.arange(30) * 7 // 6, DAYS])
def test_a_table_built_from_arrays_goes_by_position(index):
    labelled = X.set_axis(index)
    assert RULE.fit(labelled, TABLE).score(labelled, TABLE) == RULE.fit(X, PLAIN).score(X, PLAIN)
    assert_array_equal(scores(labelled, TABLE), scores(X, PLAIN))
    assert not realized_costs(pd.Series(Y.astype(int), index), TABLE).any()


def test_an_index_that_the_user_gives_the_table_counts():
    right = pd.Series(Y.astype(int)).sample(frac=1, random_state=0)
    assert not realized_costs(right, PLAIN).any()
    assert not realized_costs(right, TABLE.set_axis(X.index)).any()


def test_such_a_table_is_not_reordered_or_saved_in_silence():
    with pytest.raises(ValueError, match=r"reordered after it was built.*y.sort_index"):
        RULE.fit(X, TABLE[::-1])
    with pytest.raises(ValueError, match="saved index"):
        RULE.fit(X, pd.read_csv(io.StringIO(TABLE.to_csv())))


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period(), [f"c{row}" for row in range(30)]])
def test_folds_of_a_default_index_go_by_position_beside_dates_or_text(index):
    assert_array_equal(scores(X.set_axis(index), PLAIN), scores(X, PLAIN))
    assert_array_equal(scores(X, PLAIN.set_axis(index)), scores(X, PLAIN))


@pytest.mark.parametrize("index", [np.arange(30) + 100, np.arange(30)[::-1].astype(str)])
def test_beside_other_numbers_the_error_gives_the_way_out(index):
    with pytest.raises(ValueError, match=r"y.set_axis\(X.index\)"):
        scores(X.set_axis(index), PLAIN)


def test_dates_as_numbers_and_inputs_that_are_never_cut_keep_their_labels():
    with pytest.raises(ValueError, match="does not match"):
        RULE.fit(X.set_axis(DAYS), PLAIN.set_axis(range(20240102, 20240132)))
    with pytest.raises(ValueError, match="does not match"):
        cvar(X["x"].set_axis(DAYS), 0.5, sample_weight=pd.Series(1.0, range(5, 35)))
