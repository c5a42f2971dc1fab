"""Rules and estimates from logged costs, against the table that the log hides."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, train_test_split

import cvar_opt as co
from benchmarks.logged.shipping import parcels
from cvar_opt._learn.logged.forecast import side_by_side


@pytest.fixture(scope="module")
def past():
    return parcels(3000, 50)


@pytest.fixture(scope="module")
def policy(past):
    return co.ForecastPolicy().fit(past.X, past.logged)


def two_arms(n=400, seed=0):
    """Each arm is the cheaper on one side of the first feature."""
    rng = np.random.default_rng(seed)
    X, arms = rng.normal(size=(n, 2)), rng.choice(["a", "b"], n)
    return X, arms, np.where(arms == "a", 1, -1) * X[:, 0] + rng.normal(0, 0.3, n)


def test_the_rule_beats_every_constant_and_its_score_is_near_the_truth(policy):
    new = parcels(40_000, 51)
    truth = -policy.score(new.X, new.table)
    assert truth < 0.95 * co.cvar(new.table).min()
    assert -policy.score(new.X, new.logged) == pytest.approx(truth, rel=0.12)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(policy)).predict(new.X[:50]), policy.predict(new.X[:50])
    )


def test_a_policy_from_a_log_decides_a_book(policy):
    new = parcels(200, 52)
    book = co.decide_book(policy, new.X, capacity={1: (1, 10)}, n_scenarios=500)
    assert book.certificate.optimal
    assert (book.decisions == 1).sum() <= 10


def test_the_weights_undo_a_past_policy_that_went_by_the_costs():
    new = parcels(100_000, 53)
    weighted = co.cvar(new.logged.costs, sample_weight=new.logged.weights(2))
    truth = co.cvar(new.table[:, 2])
    assert weighted == pytest.approx(truth, rel=0.02)
    assert co.cvar(new.logged.costs[new.logged.actions == 2]) > 1.15 * truth


def test_estimated_propensities_do_so_too(past):
    logged = co.logged_costs(past.logged.actions, past.logged.costs, propensity="estimate")
    estimated, known = logged.weights(2, past.X), past.logged.weights(2)
    assert np.average(logged.costs, weights=estimated) == pytest.approx(
        np.average(logged.costs, weights=known), rel=0.03
    )
    with pytest.raises(ValueError, match="Pass X"):
        logged.weights(2)


def test_features_that_say_nothing_give_the_best_constant():
    X, arms, _ = two_arms()
    costs = np.random.default_rng(1).normal(size=400) + 0.6 * (arms == "a")
    with pytest.warns(co.ConstantRuleWarning, match="the action 'b'"):
        co.ForecastPolicy(beta=0.8).fit(X, co.logged_costs(arms, costs, propensity=0.5))


def test_it_splits_and_searches_like_any_y():
    X, arms, costs = two_arms()
    logged = co.logged_costs(arms, costs, propensity=0.5)
    _, test, _, part = train_test_split(np.arange(400), logged, random_state=0)
    np.testing.assert_array_equal(part.costs, costs[test])
    search = GridSearchCV(
        co.ForecastPolicy(), {"beta": [0.5, 0.9]}, scoring=co.cvar_scorer(0.8), cv=2
    )
    assert search.fit(X, logged).predict([[-2, 0], [2, 0]]).tolist() == ["a", "b"]
    always = DummyClassifier(strategy="constant", constant="a").fit(X, arms)
    assert co.cvar_scorer(0.8)(always, X, logged) == pytest.approx(
        -co.cvar(costs[arms == "a"], 0.8)
    )


def test_labels_row_order_and_units_change_nothing():
    X, arms, costs = two_arms()
    frame = pd.DataFrame(X, index=[f"row {at}" for at in range(400)], columns=["u", "v"])
    plain = co.ForecastPolicy().fit(frame, co.logged_costs(arms, costs, propensity=0.5))
    actions, amounts = pd.Series(arms, frame.index)[::-1], 1024 * pd.Series(costs, frame.index)
    logged = co.logged_costs(actions, amounts, propensity=0.5)
    other = co.ForecastPolicy().fit(frame.sample(frac=1, random_state=0), logged)
    np.testing.assert_array_equal(other.predict(frame), plain.predict(frame))
    unlabelled = co.logged_costs(arms, costs, propensity=0.5)
    assert other.score(frame, logged) == pytest.approx(1024 * plain.score(frame, unlabelled))


@pytest.mark.parametrize("propensity", [1, "estimate"])
def test_a_deterministic_log_is_refused(propensity):
    X, _, costs = two_arms(1000)
    arms = np.where(X[:, 1] > 0, "a", "b")
    logged = co.logged_costs(arms, costs, propensity=propensity)
    with pytest.raises(ValueError, match="deterministic"):
        co.ForecastPolicy().fit(X, logged)
    with pytest.raises(ValueError, match="A log speaks for a rule only if"):
        logged.weights("a", X)
    assert logged.weights(arms, X).mean() == pytest.approx(1, abs=0.1)


def test_a_rule_that_the_log_never_tried_on_some_rows_is_refused():
    X, arms, costs = two_arms(1000)
    logged = co.logged_costs(
        np.where((X[:, 1] > 0) & (arms == "a"), "c", arms), costs, propensity=0.5
    )
    assert logged.weights("b").mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match=r"average 0\.[45]"):
        logged.weights("a")
    with pytest.raises(ValueError, match="which the log never does"):
        logged.weights("d")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"propensity": 0}, "above 0 and at most 1"),
        ({"propensity": [0.5, 50, 0.5]}, "got 50 in row 1"),
        ({"propensity": np.full((3, 2), 0.5)}, "one number for each row"),
        ({"propensity": "guess"}, '"estimate"'),
        ({"costs": [1, np.nan, 3]}, "NaN"),
        ({"actions": ["a", "b"]}, "costs has 3 rows"),
        ({"actions": ["a", None, "b"]}, "missing values"),
        ({"actions": ["a", "A ", "b"]}, "spell them alike"),
    ],
)
def test_bad_logs(changes, message):
    given = {"actions": ["a", "b", "a"], "costs": [1, 2, 3], "propensity": 0.5}
    with pytest.raises(ValueError, match=message):
        co.logged_costs(**given | changes)


def test_what_cannot_take_a_log_says_so_and_a_table_with_gaps_points_to_one(past):
    with pytest.raises(ValueError, match="ForecastPolicy learns from them"):
        co.CVaRPolicy().fit(past.X, past.logged)
    with pytest.raises(ValueError, match="logged costs"):
        co.cvar(past.logged)
    with pytest.raises(ValueError, match="allocate=True"):
        co.ForecastPolicy(allocate=True).fit(past.X, past.logged)
    with pytest.raises(ValueError, match="logged_costs"):
        co.ForecastPolicy().fit(past.X, np.where(past.table > 9, np.nan, past.table))


def test_shared_scenarios_keep_each_distribution():
    rng = np.random.default_rng(0)
    given = [(rng.normal(size=(4, size)), rng.dirichlet(np.ones(size), 4)) for size in (3, 1, 6)]
    costs, chances = side_by_side(given)
    for action, (own, p) in enumerate(given):
        for power in (1, 2, 3):
            found = (chances * costs[:, :, action] ** power).sum(axis=1)
            np.testing.assert_allclose(found, (p * own**power).sum(axis=1))


def test_intervals_for_each_rule_match_the_normal_theory_on_a_mean():
    _, arms, costs = two_arms(4000)
    logged = co.logged_costs(arms, costs + (arms == "b"), propensity=0.5)
    table = co.compare(logged, 0.8, sample_weight={arm: logged.weights(arm) for arm in "ab"})
    first, second = table.estimates[:2]
    errors = [logged.costs[arms == arm].std() / np.sqrt((arms == arm).sum()) for arm in "ab"]
    assert first.high - first.low == pytest.approx(3.92 * errors[0], rel=0.1)
    width = second.difference_high - second.difference_low
    assert width == pytest.approx(3.92 * np.hypot(*errors), rel=0.1)
    assert table.estimates[-1].tail_rows == pytest.approx(0.2 * (arms == "b").sum())
    assert table.estimates[-1].verdict == "worse"
