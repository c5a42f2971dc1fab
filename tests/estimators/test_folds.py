"""The folds and the held-out probabilities that all estimators share."""

import numpy as np
import pytest
from numpy.random import RandomState
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

from cvar_opt._learn.validation.folds import make_folds, positions_in
from cvar_opt._learn.validation.held_out import cross_validated_probabilities

X = np.random.default_rng(0).normal(size=(30, 2))
Y = np.arange(30) % 3
CLASSES = np.arange(3)


def listed(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize(("stratify", "kind"), [(False, KFold), (True, StratifiedKFold)])
def test_shuffled_folds_are_those_of_scikit_learn(stratify, kind):
    splits = make_folds(4, X, Y, stratify=stratify, rng=RandomState(7))
    assert listed(splits) == listed(kind(4, shuffle=True, random_state=7).split(X, Y))


def test_a_number_deals_the_rows_out_in_the_order_listed():
    rows = np.array([9, 4, 7, 1])
    splits = make_folds(2, X, Y, rows=rows)
    assert listed(splits) == [([1, 4], [7, 9]), ([7, 9], [1, 4])]
    assert listed(positions_in(rows, splits)) == [([1, 3], [0, 2]), ([0, 2], [1, 3])]


def test_given_splits_lose_the_rows_that_do_not_count():
    given = [([0, 1, 1, 2], [3, 4]), ([3, 4], [0])]
    assert listed(make_folds(given, X, Y, rows=np.arange(1, 4))) == [([1, 1, 2], [3])]
    with pytest.raises(ValueError, match="cv has no split"):
        make_folds(given, X, Y, rows=np.array([1, 2]))


@pytest.mark.parametrize("cv", [1, 2.5, True, "five", None])
def test_what_is_no_cv_is_refused(cv):
    with pytest.raises(ValueError, match="cv must be"):
        make_folds(cv, X, Y)


def test_held_out_probabilities_are_those_of_scikit_learn():
    model, splits = LogisticRegression(), make_folds(3, X, Y, stratify=True)
    wanted = cross_val_predict(model, X, Y, cv=splits, method="predict_proba")
    assert_allclose(cross_validated_probabilities(model, X, Y, None, splits, CLASSES), wanted)


def test_a_row_that_is_held_out_twice_gets_the_mean():
    # Each fold trains on one class, and so is sure of it.
    splits = make_folds([([0, 3], [5]), ([1, 4], [5, 6])], X, Y)
    found = cross_validated_probabilities(LogisticRegression(), X, Y, None, splits, CLASSES)
    assert_array_equal(found[4:7], [[0, 0, 0], [0.5, 0.5, 0], [0, 1, 0]])
