"""`decide_book`, against enumeration and against exact distributions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvar_opt as co
from benchmarks.books.known import known_policy
from cvar_opt._solve.book.scenarios import Outcomes
from cvar_opt._solve.book.solve import solve_book
from cvar_opt._solve.book.task import BookTask


def applicants(n, seed=0):
    """Return rows of the chance of default, and the costs of a good loan and of a bad one."""
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(0, 0.8, n)
    return np.column_stack([rng.uniform(0.02, 0.3, n), -0.25 * amounts, 0.75 * amounts])


@pytest.fixture
def policy():
    return known_policy(applicants(20), np.arange(20) % 2 == 0)


def random_task(n, n_actions, seed, **options):
    rng = np.random.default_rng(seed)
    costs, chances = rng.normal(size=(n, 3, n_actions)), rng.dirichlet([8, 1, 1], n)
    outcomes = Outcomes.by_harm(costs, chances, np.ones(n_actions, bool), False)
    amounts = np.zeros((1, n, n_actions))
    amounts[0, :, 0] = rng.uniform(1, 2, n)
    fields = {"mean_weight": 0.5, "max_cvar": None, "names": ["cash"], "amounts": amounts} | options
    allowed, sides = np.ones(n_actions, bool), np.array([0.4 * n])
    return BookTask(outcomes.draw(400, 0.2, rng), 0.9, allowed=allowed, sides=sides, **fields)


def objective(task, shares):
    mean = np.vdot(task.scenarios.outcomes.means, shares)
    return task.weights @ np.array([mean, co.cvar(task.totals(shares), task.beta)])


@pytest.mark.parametrize("seed", range(4))
def test_a_small_book_is_bounded_by_its_certificate_and_near_the_best_of_all(seed):
    task = random_task(6, 3, seed)
    every = [np.eye(3)[list(each)] for each in itertools.product(range(3), repeat=6)]
    best = min(objective(task, each) for each in every if np.vdot(task.amounts, each) <= 2.4)
    shares, certificate, _ = solve_book(task, allocate=False)
    assert certificate.optimal
    assert np.vdot(task.amounts, shares) <= 2.4
    assert certificate.lower_bound <= best + 1e-9
    assert objective(task, shares) == pytest.approx(best, abs=0.05)


def test_the_shares_of_many_examples_and_actions_are_those_of_the_plain_program():
    task = random_task(200, 3, 0)
    losses = task.scenarios.of_examples(np.arange(200)).reshape(600, -1).T
    mean = co.terms.Linear(task.scenarios.outcomes.means.ravel())
    plain = co.minimize(
        0.5 * co.terms.CVaR(losses, 0.9) + 0.5 * mean,
        A_eq=np.kron(np.eye(200), np.ones(3)), b_eq=np.ones(200),
        A_ub=task.amounts.reshape(1, -1), b_ub=task.sides, lower=0, solver="highs",
    )  # fmt: skip
    shares, certificate, prices = solve_book(task, allocate=True)
    assert certificate.objective == pytest.approx(plain.objective)
    assert objective(task, shares) == pytest.approx(plain.objective)
    assert prices["cash"] == pytest.approx(-plain.shadow_prices["b_ub"][0], rel=1e-4)


@pytest.mark.parametrize("correlation", [0, 0.3])
def test_the_promised_cvar_is_that_of_the_exact_distribution(policy, correlation):
    X, counts = np.tile([0.05, -0.2, 1.0], (60, 1)), np.arange(61)

    def density(factor):
        shifted = stats.norm.ppf(0.05) + np.sqrt(correlation) * factor
        chance = stats.norm.cdf(shifted / np.sqrt(1 - correlation))
        return stats.binom.pmf(counts, 60, chance) * stats.norm.pdf(factor)

    truth = co.cvar(1.2 * counts - 12, sample_weight=integrate.quad_vec(density, -8, 8)[0])
    book = co.decide_book(policy, X, mean_weight=1, correlation=correlation)
    assert (book.decisions == 0).all()
    assert book.mean == pytest.approx(-8.4, abs=0.15)
    assert book.cvar == pytest.approx(truth, abs=0.05 * (truth + 8.4))
    assert book.contributions.sum() == pytest.approx(book.cvar)


def test_at_a_mean_weight_of_one_it_is_the_rule_of_least_mean(policy):
    book = co.decide_book(policy, X := applicants(80), mean_weight=1, n_scenarios=400)
    np.testing.assert_array_equal(book.decisions, policy.predict(X))
    assert book.gap == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("n", [40, 400])
def test_rounded_decisions_keep_the_cap_and_the_capacity(policy, n):
    X, options = applicants(n), {"correlation": 0.1, "n_scenarios": 1000}
    free = co.decide_book(policy, X, mean_weight=1, **options)
    cap, most = free.solved_cvar / 3, 0.25 * X[:, 2].sum()
    book = co.decide_book(policy, X, max_cvar=cap, capacity={0: (X[:, 2], most)}, **options)
    assert book.solved_cvar <= cap
    assert 0.7 * most < X[book.decisions == 0, 2].sum() <= most
    assert set(book.prices) == {0, "max_cvar"}
    assert max(book.prices.values()) > 0


def test_any_row_order_units_and_wrapper_give_the_same_decisions(policy):
    X, order = applicants(60), np.random.default_rng(1).permutation(60)
    wanted = co.decide_book(policy, X, n_scenarios=1000)
    shuffled = co.decide_book(policy, X[order] * [1, 2**20, 2**20], n_scenarios=1000)
    np.testing.assert_array_equal(shuffled.decisions, wanted.decisions[order])
    np.testing.assert_allclose(shuffled.contributions, 2**20 * wanted.contributions[order])
    piped = make_pipeline(FunctionTransformer(np.asarray), policy)
    frame, amounts = pd.DataFrame(X, index=np.arange(60) + 100), X[:, 2]
    limits = [{0: (each, 10)} for each in (amounts, pd.Series(amounts, frame.index)[::-1])]
    first, second = (
        co.decide_book(piped, frame, capacity=each, n_scenarios=1000) for each in limits
    )
    np.testing.assert_array_equal(first.decisions, second.decisions)


def test_the_rates_of_the_policy_are_kept(policy):
    policy.set_params(rates={0: (0.9, 1)})
    assert (co.decide_book(policy, applicants(50), n_scenarios=400).decisions == 0).sum() == 45
    policy.set_params(rates={0: (0, 0)})
    assert (co.decide_book(policy, applicants(50), n_scenarios=400).decisions == 1).all()


def test_limits_that_clash_are_named(policy):
    X = applicants(30)
    with pytest.raises(co.InfeasibleError, match=r"capacity\[0\].*capacity\[1\]"):
        co.decide_book(policy, X, capacity={0: (1, 10), 1: (1, 10)}, n_scenarios=400)
    with pytest.raises(co.InfeasibleError, match="max_cvar=-100 cannot be met: the least CVaR"):
        co.decide_book(policy, X, max_cvar=-100, n_scenarios=400)
    with pytest.raises(co.InfeasibleError, match="whole actions cannot"):
        co.decide_book(policy, X[:3], capacity={0: (0.5, 0.75), 1: (0.5, 0.75)}, n_scenarios=400)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": {"lend": (1, 5)}}, "names the action 'lend'"),
        ({"capacity": {0: 5}}, "must be a pair"),
        ({"capacity": {0: ([1, 2], 5)}}, "has 2 amounts, but X has 30"),
        ({"correlation": 15}, "pass 0.15"),
        ({"n_scenarios": 100}, "at least 400"),
        ({"n_scenarios": 10**11}, "GB of memory"),
    ],
)
def test_bad_input(policy, options, message):
    with pytest.raises(ValueError, match=message):
        co.decide_book(policy, applicants(30), **options)


def test_a_policy_must_forecast_and_have_no_limit_that_would_be_dropped(policy):
    with pytest.raises(ValueError, match="ForecastPolicy or PlugInPolicy"):
        co.decide_book(co.CVaRPolicy(), applicants(5))
    with pytest.raises(ValueError, match="max_rate_gap"):
        co.decide_book(policy.set_params(max_rate_gap=0.1), applicants(5))


def test_a_forecast_from_a_cost_table_lends_where_its_own_rule_does_not():
    credit = co.datasets.load_german_credit(money=True, as_frame=True)
    policy = co.ForecastPolicy().fit(credit.data[:800], credit.costs[:800])
    book = co.decide_book(policy, credit.data[800:], n_scenarios=1000)
    assert policy.constant_action_ == "decline"
    assert co.realized_costs(book.decisions, credit.costs[800:]).sum() < 0


def loans(price, n=200):
    """Return a policy that knows each loan's chance of default, and the loans."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0.01, 0.15, n), rng.lognormal(8, 1, n).round()])
    known = known_policy(applicants(20), np.arange(20) % 2 == 0).estimator
    policy = co.PlugInPolicy(known, price, actions=["lend", "refuse"], mean_weight=1, cv=False)
    return policy.fit(X, np.arange(n) % 2), X


def in_money(X):
    return np.multiply.outer(X[:, 1], [[-0.1, 0], [0.75, 0]])


@pytest.mark.parametrize("cap", [0, 100, 500])
def test_a_cap_that_refusing_everyone_meets_is_met(cap):
    book = co.decide_book(*loans(in_money), correlation=0.1, max_cvar=cap, n_scenarios=1000)
    assert book.solved_cvar <= cap + 1e-6


def test_a_huge_cost_forbids_an_action_and_changes_nothing_else():
    def book(cost):
        def price(X):
            table = in_money(X)
            table[X[:, 0] > 0.1, :, 0] += cost
            return table

        return co.decide_book(*loans(price), correlation=0.1, max_cvar=5000, n_scenarios=1000)

    huge, large = book(1e15), book(1e6)
    assert huge.solved_cvar <= 5000
    assert huge.certificate.optimal
    assert huge.certificate.objective == pytest.approx(large.certificate.objective, rel=0.1)


def test_loans_go_bad_together_whatever_a_refusal_would_have_cost():
    def tail(regret):
        def price(X):
            table = np.tile([[-0.1, 0.7], [0.75, 0]], (len(X), 1, 1))
            table[::3, 0, 1] = regret
            return table

        return co.decide_book(*loans(price), mean_weight=1, correlation=0.3, n_scenarios=2000).cvar

    assert tail(0.9) == pytest.approx(tail(0.7), rel=0.1)


def test_one_action_takes_several_capacities_and_counts_are_whole():
    policy, X = loans(in_money)
    capacity = {"lend": [(X[:, 1], 1e5), (1, 20.5)]}
    book = co.decide_book(policy, X, capacity=capacity, n_scenarios=500)
    assert (book.decisions == "lend").sum() <= 20
    assert X[book.decisions == "lend", 1].sum() <= 1e5
    assert min(book.prices["lend"]) > 0
    with pytest.raises(co.InfeasibleError, match=r"lend.*refuse"):
        co.decide_book(policy, X[:20], capacity={"lend": (1, 5.5), "refuse": (1, 14.5)})
