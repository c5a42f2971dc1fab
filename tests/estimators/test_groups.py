import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import cvar_opt as co
from cvar_opt._learn.forecast import regression
from cvar_opt._learn.validation.folds import deal_folds
from cvar_opt.imbalanced import CostMatrixSearch

# Each customer has six nearly equal rows. The features say nothing of a new customer's outcome.
rng = np.random.default_rng(0)
CUSTOMER = np.repeat(np.arange(100), 6)
X = rng.normal(size=(100, 3))[CUSTOMER] + 1e-3 * rng.normal(size=(600, 3))
Y = (rng.random(100) < 0.3)[CUSTOMER]
MATRIX = np.array([[0, 3], [10, 0]])
COSTS, BEST = MATRIX[1 * Y], min(10 * Y.mean(), 3 * (1 - Y.mean()))
NEAREST = KNeighborsClassifier(1)


def test_folds_hold_whole_groups_and_equal_shares_of_each_stratum():
    splits = deal_folds(5, rng.permutation(600), 1 * Y, CUSTOMER)
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(600))
    assert not any(set(CUSTOMER[train]) & set(CUSTOMER[test]) for train, test in splits)
    assert np.ptp([Y[test].sum() for _, test in splits]) <= 6


@pytest.mark.parametrize(
    "held_out_cost",
    [
        lambda **g: co.PlugInPolicy(NEAREST, MATRIX, beta=0).fit(X, Y, **g).objective_,
        lambda **g: co.ForecastPolicy(NEAREST, beta=0).fit(X, COSTS, **g).objective_,
        lambda **g: co.CVaREnsemble(beta=0, n_rounds=1).fit(X, COSTS, **g).cv_objectives_.min(),
        lambda **g: 4 - 4 * CostMatrixSearch(NEAREST).fit(X, Y, **g).validation_score_,
        lambda **g: co.rule_frontier(
            co.PlugInPolicy(NEAREST, MATRIX, cv=False), X, Y, mean_weights=[1], **g
        ).means[0],
    ],
    ids=["plug-in", "forecast", "ensemble", "search", "frontier"],
)
def test_known_customers_do_not_flatter_a_rule(held_out_cost):
    # Over 100 customers, the standard error of a mean cost is about an eighth of it.
    assert held_out_cost() < 0.7 * BEST < held_out_cost(groups=CUSTOMER)


def test_the_spread_of_the_costs_is_that_for_new_customers():
    level = rng.normal(size=100)[CUSTOMER]
    policy = co.ForecastPolicy(beta=0.9).fit(X, np.c_[level, level + 9], groups=CUSTOMER)
    assert policy.objective_ == pytest.approx(co.cvar(level, 0.9), rel=0.2)


def test_residuals_by_fold_are_those_of_refitting():
    splits, target = deal_folds(4, np.arange(600), groups=CUSTOMER), X[:, 0] + Y
    slow = target - cross_val_predict(LinearRegression(), X, target, cv=splits)
    quick = regression._fold_residuals(X, target, np.full(600, 1 / 600), splits)
    assert_allclose(quick[:, 0], slow, atol=1e-6)


def test_the_order_of_the_rows_and_the_names_of_the_groups_change_nothing():
    policy, order = co.ForecastPolicy(LogisticRegression(), beta=0), rng.permutation(600)
    expected = policy.fit(X, COSTS, groups=CUSTOMER).objective_
    names = [f"c{each}" for each in CUSTOMER[order]]
    assert policy.fit(X[order], COSTS[order], groups=names).objective_ == pytest.approx(expected)


def test_too_few_groups_are_refused_but_a_frontier_makes_do_inside():
    policy = co.ForecastPolicy(LogisticRegression())
    with pytest.raises(ValueError, match=r"at least 5 groups, but groups has 3. Pass cv=3"):
        policy.fit(X, COSTS, groups=CUSTOMER % 3)
    frontier = co.rule_frontier(policy, X, COSTS, cv=3, groups=CUSTOMER % 3, mean_weights=[1])
    assert len(frontier.rows) == 600


@pytest.mark.parametrize(
    "rule", [co.ForecastPolicy(LogisticRegression(), cv=2), co.CVaREnsemble(n_rounds=1, cv=2)]
)
def test_costs_weights_and_groups_go_by_label(rule):
    frame, costs = pd.DataFrame(X[:120]), pd.DataFrame(COSTS[:120] * np.exp(X[:120, :2]))
    weights, groups = pd.Series(1 + np.arange(120) % 3), pd.Series(CUSTOMER[:120])

    def means(costs, weights, groups):
        given = {"sample_weight": weights, "groups": groups}
        frontier = co.rule_frontier(rule, frame, costs, cv=2, mean_weights=[1], **given)
        return frontier.means[0], rule.fit(frame, costs, **given).score(frame, costs, weights)

    parts = costs, weights, groups
    shuffled = (each.sample(frac=1, random_state=at) for at, each in enumerate(parts))
    assert means(*shuffled) == pytest.approx(means(*parts))
