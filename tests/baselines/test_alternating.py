"""Alternating's answer as a rule, and its starts."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import cvar_opt as co
from cvar_opt.baselines import Alternating, MetaRisk, alternate

X, COSTS = co.datasets.make_synthetic(150, random_state=0)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (co.CVaRAllocator(0.9, l2=0.01), COSTS),
        (co.CVaRPolicy(0.9, l2=0.01, surrogate="margin", kernel="rbf", n_components=10), COSTS),
        (co.CVaRRegressor(0.9, l2=0.01), COSTS[:, 0] - COSTS[:, 1]),
        (co.CVaRClassifier(0.9, mean_weight=0.8, l2=0.01), COSTS.argmin(axis=1)),
    ],
    ids=["allocator", "kernel policy", "regressor", "classifier"],
)
def test_it_is_the_rule_of_alternate_on_the_same_problem(model, y):
    fitted, found = Alternating(model).fit(X, y), alternate(model.make_problem(X, y))
    assert fitted.objective_ == pytest.approx(found.objective)
    np.testing.assert_allclose(fitted.estimator_.x_, found.x)
    assert np.isfinite(cross_val_score(fitted, X, y, cv=2, scoring=co.cvar_scorer(0.9))).all()
    assert not hasattr(model, "coef_")


def test_the_rule_of_a_regressor_costs_its_objective():
    y = COSTS[:, 0] - COSTS[:, 1]
    fitted = Alternating(co.CVaRRegressor(0.9, l2=0)).fit(X, y)
    assert co.cvar(np.abs(y - fitted.predict(X)), 0.9) == pytest.approx(fitted.objective_)


@pytest.mark.parametrize("start", [[0, 0.75], "scan"])
def test_other_starts_can_end_a_stall(start):
    problem = co.Problem([[1, 0]] * 4 + [[0, 3]], 0.6, lower=0, budget=1)
    found = alternate(problem, start=start)
    assert found.objective < alternate(problem).objective
    assert len({each.start for each in found.rounds}) > 1
    assert len(found.path) == len(found.rounds)


def test_only_a_joint_model_has_such_a_problem():
    with pytest.raises(ValueError, match="use MetaRisk"):
        Alternating(MetaRisk()).fit(X, COSTS)
