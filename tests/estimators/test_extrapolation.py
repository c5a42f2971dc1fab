import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from cvar_opt import ForecastPolicy
from cvar_opt._learn.forecast.stepwise import stepwise_slopes


def payments(n, skewed, check):
    """The amount and two features of noise. One payment in 20 is a fraud, and is lost."""
    rng = np.random.default_rng(0)
    amount = 20 * rng.lognormal(0, 1.2, n) if skewed else rng.uniform(1, 100, n)
    costs = np.column_stack([amount * (rng.random(n) < 0.05), np.full(n, check)])
    return np.column_stack([amount, rng.normal(size=(n, 2))]), costs


@pytest.mark.parametrize(
    ("skewed", "check", "sign"),
    [(False, 10, 1), (False, 10, -1), (False, 90, 1), (True, 10, 1), (True, 1e5, 1)],
)
def test_the_expected_loss_grows_with_the_amount(skewed, check, sign):
    X, costs = payments(2000, skewed, check)
    policy = ForecastPolicy(mean_weight=1, cv=2).fit(sign * X, costs)
    amounts = X[:, 0].max() * np.array([2, 10, 1e6])
    means = policy.explain(sign * np.outer(amounts, [1, 0, 0])).mean
    assert_allclose(np.log(means[:, 0] / (0.05 * amounts)), 0, atol=1)  # few frauds are at the edge
    assert_allclose(means[:, 1], check)


def test_a_lucky_run_among_the_largest_amounts_does_not_make_larger_ones_safe():
    amount, is_fraud = np.linspace(1, 100, 2000), np.arange(2000) % 20 == 0
    is_fraud[-80:] = False
    costs = np.column_stack([amount * is_fraud, np.full(2000, 10)])
    tree = DecisionTreeClassifier(min_samples_leaf=90, max_leaf_nodes=3)
    for classifier in (None, tree):
        policy = ForecastPolicy(classifier, mean_weight=1).fit(amount[:, None], costs)
        assert policy.explain([[600]]).mean[0, 0] == pytest.approx(30, rel=0.3)


def test_a_users_classifier_does_not_extrapolate_the_chance_to_nothing():
    X, costs = payments(1000, skewed=False, check=0.5)
    X = pd.DataFrame({"amount": X[:, 0].round().astype(int), "noise": X[:, 1]})
    policy = ForecastPolicy(LogisticRegression(), mean_weight=1, cv=2).fit(X, costs)
    new = pd.DataFrame({"amount": [10**6] * 2, "noise": [-1e3, 1e3]})
    assert_allclose(np.log10(policy.explain(new).mean[:, 0] / 5e4), 0, atol=0.7)
    assert new["amount"].tolist() == [10**6] * 2


@pytest.mark.parametrize(
    ("price", "n"),
    [
        (lambda amount, years, is_abroad: amount * years, 100),
        (lambda amount, years, is_abroad: -amount * years, 100),
        (lambda amount, years, is_abroad: amount * (0.1 + is_abroad), 100),
        (lambda amount, years, is_abroad: np.minimum(amount, 40), 600),
        (lambda amount, years, is_abroad: 20 + 50 * np.exp(-amount / 10), 600),
        (lambda amount, years, is_abroad: amount, 4),
    ],
    ids=["product", "gain", "rate by category", "capped", "decaying", "four rows"],
)
def test_a_price_goes_on_as_it_did(price, n):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(1, 100, n), rng.uniform(1, 5, n), rng.integers(0, 2, n)])
    policy = ForecastPolicy().fit(X, np.column_stack([price(*X.T), np.full(n, 1e3)]))
    new = np.array([[600, 1.5, 0], [600, 4, 1], [600, 30, 1]])
    assert_allclose(policy.explain(new).mean[:, 0], price(*new.T), rtol=0.1)


def test_a_falling_cost_stops_at_zero():
    x = np.linspace(0, 1, 50)
    policy = ForecastPolicy().fit(x[:, None], np.column_stack([2 - x, np.full(50, 9)]))
    assert_allclose(policy.explain([[1.5], [50]]).mean[:, 0], [0.5, 0], atol=1e-6)


def test_the_spread_grows_on_both_sides_and_shares_follow_it():
    rng = np.random.default_rng(0)
    position = rng.uniform(-1, 1, (1000, 1))
    costs = np.column_stack([position[:, 0] * rng.normal(size=1000), np.full(1000, 5)])
    policy = ForecastPolicy(beta=0.9, allocate=True).fit(position, costs)
    new = np.array([[-100], [0.1], [100]])
    assert policy.predict(new).argmax(axis=1).tolist() == [1, 0, 1]
    # The mean of the positive part of a normal loss is 0.4 of its standard deviation.
    assert_allclose(0.1 * policy.explain(new).tail[::2, 0], 40, rtol=0.3)


def test_stepwise_slopes_are_least_squares_on_the_columns_that_matter():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 6))
    target = 2 * design[:, 1] - design[:, 4] + (-1) ** np.arange(200)
    expected = np.zeros(6)
    expected[[1, 4]] = np.linalg.lstsq(np.c_[design[:, [1, 4]], np.ones(200)], target)[0][:2]
    assert_allclose(stepwise_slopes(design, target, np.full(200, 1 / 200)), expected)
