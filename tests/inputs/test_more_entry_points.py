"""The shared checks of labels in the risk measures, `imbalanced` and the data sets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import cvar_opt as co
from cvar_opt import imbalanced

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["u", "v"])
Y = (X.u > 0).astype(int)


def test_cvar_names_a_gap():
    with pytest.raises(ValueError, match="row 'day', column 'b'"):
        co.cvar(pd.DataFrame({"a": [1], "b": [np.nan]}, ["day"]))


@pytest.mark.parametrize(
    "model",
    [imbalanced.CostMatrixSearch(LogisticRegression()), imbalanced.ExpectedCostMLP(n_epochs=1)],
)
def test_classifiers_check_their_rows(model):
    model.fit(X, Y)
    for call in (model.predict, lambda masked: model.fit(masked, Y)):
        with pytest.raises(ValueError, match="masked entries"):
            call(np.ma.masked_greater(X.to_numpy(), 1))


def test_a_pyarrow_cost_matrix():
    matrix = pa.table({"a": [0, 5], "b": [1, 0]})
    assert imbalanced.predict_least_cost([[0.7, 0.3]], matrix).tolist() == [1]
