import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from cvar_opt import ForecastPolicy, cvar_scorer
from cvar_opt._learn.forecast import regression
from cvar_opt._learn.policies import thinning


def loans(n, seed):
    """A raw frame, its cost table, and the true chance of default."""
    rng = np.random.default_rng(seed)
    amount, years, score = rng.uniform(1, 5, n), rng.integers(1, 6, n), rng.normal(size=n)
    job = rng.choice(np.array(["clerk", "miner", None]), n)
    chance = expit(-1.5 + 1.5 * score + 2 * (job == "miner"))
    bad = rng.random(n) < chance
    score[rng.random(n) < 0.05] = np.nan
    X = pd.DataFrame({"amount": amount, "years": years, "score": score, "job": job})
    costs = pd.DataFrame({"approve": amount * bad, "decline": 0.1 * amount * years * ~bad})
    return X, costs, chance


X, COSTS, _ = loans(190, 0)
NEW, NEW_COSTS, CHANCE = loans(2000, 1)


@pytest.fixture(scope="module")
def fitted():
    return ForecastPolicy(beta=0.8, mean_weight=0.5).fit(X, COSTS)


def test_it_learns_the_chances_and_the_prices_from_a_raw_frame(fitted):
    approve, decline = fitted.outcome_proba(NEW).T
    assert np.abs(decline - CHANCE).mean() < 0.07
    why = fitted.explain(NEW)
    true_means = np.column_stack([decline, 0.1 * NEW["years"] * approve]) * NEW[["amount"]].values
    assert_allclose(why.mean, true_means, atol=1e-6)
    excess = decline * np.maximum(NEW["amount"] - fitted.alpha_, 0)
    assert_allclose(why.tail[:, 0], excess / 0.2, atol=1e-3)
    assert not why.penalty.any()
    assert why.to_frame().loc[(7, "decline"), "total"] == why.total[7, 1]
    assert_array_equal(fitted.decision_function(NEW) > 0, fitted.predict(NEW) == "decline")
    assert -fitted.score(NEW, NEW_COSTS) == pytest.approx(fitted.objective_, rel=0.15)
    assert fitted.constant_action_ is fitted.advice_ is None
    scorer = cvar_scorer(0.8, mean_weight=0.5)
    assert scorer(fitted, NEW, NEW_COSTS.iloc[:, ::-1]) == fitted.score(NEW, NEW_COSTS)


def as_polars(frame):
    return pl.DataFrame(frame.astype(object).where(frame.notna(), None).to_dict("list"))


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"job": "category"}).assign(amount=frame["amount"] * 1e6),
        as_polars,
    ],
)
def test_the_form_order_and_units_of_the_data_change_nothing(fitted, form):
    other = clone(fitted).fit(form(X[::-1]), COSTS[::-1] * 1e-7)
    assert_allclose(
        other.decision_function(form(NEW)) * 1e7, fitted.decision_function(NEW), atol=1e-6
    )


def test_weights_count_and_rows_without_any_do_not(fitted):
    both = pd.concat([X, NEW[:50]]), pd.concat([COSTS, 99 * NEW_COSTS[:50]])
    padded = clone(fitted).fit(*both, [3] * 190 + [0] * 50)
    assert_allclose(padded.decision_function(NEW), fitted.decision_function(NEW), atol=1e-9)
    weights = 1 + 4 * (COSTS["approve"] > 0)
    wary = clone(fitted).fit(X, COSTS, weights)
    forecast = np.average(wary.outcome_proba(X)[:, 1], weights=weights)
    assert forecast == pytest.approx(np.average(COSTS["approve"] > 0, weights=weights), abs=0.02)


def test_limits_carry_over_to_new_rows(fitted):
    groups, new_groups = X["job"] == "miner", NEW["job"] == "miner"
    policy = clone(fitted).set_params(rates={"approve": (0.6, 1)}, max_rate_gap=0.05)
    policy = pickle.loads(pickle.dumps(policy.fit(X, COSTS, groups=groups)))
    free, limited = (rule.predict(NEW, groups=new_groups) == "approve" for rule in (fitted, policy))
    assert free.mean() < 0.5 < 0.55 < limited.mean()
    assert free[~new_groups].mean() - free[new_groups].mean() > 0.25
    assert limited[~new_groups].mean() - limited[new_groups].mean() < 0.15


def test_shares_hedge_by_the_forecast_spread(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (600, 1))
    costs = np.exp(x * [1, -1, 0]) * rng.normal(size=(600, 3))
    policy = ForecastPolicy(LogisticRegression(), beta=0.9, allocate=True, cv=2).fit(
        x[:400], costs[:400]
    )
    shares = policy.predict([[-0.9], [0.9]])
    assert shares.argmax(axis=1).tolist() == [0, 1]
    assert -policy.score(x[400:], costs[400:]) < 1.1  # a single action has 1.2 at best
    monkeypatch.setattr(thinning, "_CELLS_AT_ONCE", 1)
    assert_allclose(policy.predict([[-0.9], [0.9]]), shares)


def test_a_classifier_gets_the_frame_and_cv_may_leave_rows_untested():
    jobs = make_column_transformer((OneHotEncoder(), ["job"]))
    policy = ForecastPolicy(make_pipeline(jobs, LogisticRegression()), cv=TimeSeriesSplit(3))
    assert len(np.unique(policy.fit(X, COSTS).outcome_proba(NEW)[:, 0])) == 3


@pytest.mark.parametrize("allocate", [False, True])
def test_a_constant_rule_says_so(allocate):
    policy = ForecastPolicy(allocate=allocate).fit(X, COSTS.assign(refer=-1.0))
    assert policy.constant_action_ == "refer"
    assert "least mean cost on every row" in policy.advice_
    assert_array_equal(policy.outcome_proba(NEW[:1]), [[0, 0, 1]])


def test_an_outcome_seen_once_still_counts():
    costs = np.tile([0.0, 1.0], (40, 1))
    costs[7, 0] = 1000
    assert ForecastPolicy().fit(np.zeros((40, 1)), costs).constant_action_ == 1


def test_new_categories_pass_and_bad_cells_are_named(fitted):
    with pytest.warns(UserWarning, match="never saw.*pilot"):
        assert len(fitted.predict(NEW[:3].assign(job="pilot", years=None))) == 3
    for cell, message in [
        (np.inf, "'score' of X has infinity"),
        ("high", "'score' of X must hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.predict(NEW.assign(score=cell))
    with pytest.raises(ValueError, match="Turn dates into numbers"):
        clone(fitted).fit(X.assign(day=pd.Timestamp("2020-01-01")), COSTS)
    with pytest.raises(ValueError, match="cv must be a whole number of at least 2"):
        ForecastPolicy(cv=1).fit(X, COSTS)


def test_ridge_residuals_are_those_of_leaving_each_row_out(monkeypatch):
    monkeypatch.setattr(regression, "_RIDGES", np.array([0.1]))
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(12, 3)), rng.normal(size=12)
    standard = (design - design.mean(axis=0)) / design.std(axis=0)
    slow = target - cross_val_predict(Ridge(alpha=1.2), standard, target, cv=LeaveOneOut())
    assert_allclose(regression._ridge(design, target, np.full(12, 1 / 12))[2], slow)


def test_trees_take_up_a_step_that_polynomials_miss():
    x, weights = np.random.default_rng(0).uniform(-1, 1, (600, 1)), np.ones(600)
    model, left = regression.fit_polynomial(x, np.sign(x[:, 0]), weights, regression.CURVED)
    model, _ = regression.add_trees(model, x, left, weights)
    assert_allclose(model.predict(np.array([[-0.2], [0.2]])), [-1, 1], atol=0.1)


def test_thinning_keeps_each_groups_weight():
    groups, weights = np.repeat([0, 1], [9000, 50]), np.random.default_rng(0).uniform(size=9050)
    rows, thinned = thinning.thin(groups, weights, 3000)
    assert len(rows) < 3100
    assert_allclose(np.bincount(groups[rows], thinned), np.bincount(groups, weights))


@pytest.mark.filterwarnings("ignore:y has one column")
def test_scikit_learn_checks():
    check_estimator(ForecastPolicy(), on_skip=None)


def test_an_explanation_keeps_the_index(fitted):
    frame = fitted.explain(NEW.iloc[[50, 7]]).to_frame()
    assert frame.index.get_level_values("example").tolist() == [50, 50, 7, 7]


def test_groups_reach_the_splitter():
    groups = np.arange(len(X)) % 2
    folds = GroupKFold(2), list(GroupKFold(2).split(X, groups=groups))
    first, second = (ForecastPolicy(cv=cv).fit(X, COSTS, groups=groups) for cv in folds)
    assert first.objective_ == second.objective_
