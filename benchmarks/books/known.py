"""A policy for examples whose chances and prices are given outright."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import cvar_opt as co
from cvar_opt._data.types import Floats


class _FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X: Floats, y: Any) -> Self:
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def price(X: Floats) -> Floats:
    """Read the costs of accepting, after a good and a bad outcome, from the last columns."""
    return np.stack([X[:, -2:], np.zeros((len(X), 2))], axis=2)


def known_policy(X: Floats, is_bad: Any) -> co.PlugInPolicy:
    """Return a policy for rows of: the chance of a bad outcome, and the two costs of accepting."""
    return co.PlugInPolicy(_FirstColumn(), price, mean_weight=1, cv=False).fit(X, is_bad)
