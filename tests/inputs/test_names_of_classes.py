import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier

from cvar_opt import PlugInPolicy, cost_table
from cvar_opt.imbalanced import CostMatrixSearch, predict_least_cost

MATRIX = pd.DataFrame([[0, 1], [5, 0]], index=["good", "bad"], columns=["good", "bad"])
Y = np.array(["good", "bad"] * 10)


def test_unnamed_probabilities_beside_unsorted_names_need_their_classes():
    for proba in ([[0.1, 0.9]], [0.9], pd.DataFrame([[0.1, 0.9]])):
        with pytest.raises(ValueError, match="classes="):
            predict_least_cost(proba, MATRIX)
        assert predict_least_cost(proba, MATRIX, classes=["bad", "good"]).tolist() == ["good"]
        assert predict_least_cost(proba, MATRIX.iloc[::-1, ::-1]).tolist() == [1]
    assert predict_least_cost(pd.DataFrame({"bad": [0.1], "good": [0.9]}), MATRIX).tolist() == [0]


def test_names_in_another_letter_case():
    table = cost_table(Y[:2], pos_label="bad", fp_cost=1, fn_cost=5, actions=["Bad", "Good"])
    assert table.to_dict("list") == {"Bad": [1, 0], "Good": [0, 5]}
    with pytest.raises(ValueError, match=r"pos_label is 'Bad', but the labels are \['bad'\]"):
        cost_table(["bad", "bad"], pos_label="Bad", fp_cost=1, fn_cost=5)
    with pytest.raises(ValueError, match="The rows of cost_matrix have no names"):
        cost_table(Y, [[0, 1], [5, 0]], actions=["Good", "Bad"])
    with pytest.raises(ValueError, match=r"'Good'.*Spell them alike"):
        cost_table(["Good", "bad"], MATRIX)


def test_a_score_on_renamed_classes_is_refused_but_a_rare_new_class_is_not():
    X = np.zeros((20, 1))
    search = CostMatrixSearch(DummyClassifier(), cv=2).fit(X, Y)
    for renamed in (["GOOD", *Y[1:]], np.where(Y == "bad", "default", Y)):
        with pytest.raises(ValueError, match=r"but fit saw \['bad', 'good'\]"):
            search.score(X, renamed)
    assert search.score(X, ["rare", *Y[1:]]) == 0


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ({"good": [0, 1], "bad": [5, 0]}, "is a dict"),
        (pl.DataFrame({"class": ["good", "bad"], "a": [0, 5], "b": [1, 0]}), "labels of its rows"),
    ],
)
def test_a_matrix_with_its_labels_elsewhere_is_told_so(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        cost_table(Y, matrix)
    with pytest.raises(ValueError, match=cause):
        predict_least_cost([0.5], matrix)
    with pytest.raises(ValueError, match=cause):
        PlugInPolicy(DummyClassifier(), matrix).fit(np.zeros((20, 1)), Y)
