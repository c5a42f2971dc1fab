import json
from dataclasses import replace

import numpy as np
import pytest

import cvar_opt as co

L = np.array([[4.0, 0], [0, 2], [0, 0], [0, 0]])
BEST = [1 / 3, 2 / 3]


def simplex(losses):
    return co.Problem(losses, 0.75, lower=0, budget=1)


def test_a_poor_point_is_not_optimal():
    certificate = co.certify(simplex(L), [0.5, 0.5])
    assert not certificate.optimal
    assert certificate.lower_bound == pytest.approx(4 / 3)
    assert certificate.gap == pytest.approx(2 / 3)


def test_a_good_point_needs_no_multipliers():
    assert co.certify(simplex(L), BEST).optimal


@pytest.mark.parametrize(
    "multipliers",
    [
        [-1, 2, 0, 0],
        [5, 5, 5, 5],
        [0, 0, 0, 0],
        [np.nan, np.inf, -np.inf, 0],
        co.Multipliers(tail_weights=[1, 1, 0, 0], linear=[7]),
        co.Multipliers(tail_weights=[1, 1, 0, 0], linear=[-1e18]),
        co.Multipliers(tail_weights=[1, 0, 0, 0], linear=[np.nan]),
    ],
)
def test_wrong_multipliers_only_loosen_the_bound(multipliers):
    certificate = co.certify(simplex(L), BEST, multipliers)
    assert not certificate.optimal
    assert certificate.lower_bound <= 4 / 3


def test_huge_prices_that_cancel_prove_nothing_false():
    problem = co.Problem(L, 0.75, lower=0, budget=1, A_eq=[[0.3, 0.3]], b_eq=[0.3])
    for size in 10.0 ** np.arange(10, 25):
        wild = co.Multipliers(tail_weights=[1 / 3, 2 / 3, 0, 0], linear=[0.3 * size, -size])
        assert co.certify(problem, BEST, wild).lower_bound <= 4 / 3


@pytest.mark.parametrize(
    ("losses", "x"),
    [
        (L * 1e-12, [0.3334, 0.6666]),
        (L + 1e8, [0.3334, 0.6666]),
        (L - 4 / 3, [0.3334, 0.6666]),
        (np.c_[L, [1e12, 0, 3e12, 0]], [0.3334, 0.6666, 0]),
        (L + 1e6, np.array([0.3334, 0.6666]) * (1 - 2.7e-10)),  # the shortfall hides the excess
        (np.c_[L, [1e9, 1e9, 0, 0]], [0.3334, 0.6666, -1e-12]),  # and so does this breach
    ],
)
def test_units_offsets_and_breaches_do_not_ease_the_test(losses, x):
    assert not co.certify(simplex(losses), x).optimal


def test_positions_that_cancel_do_not_ease_the_test():
    problem = co.Problem(np.c_[L, L[:, 0]], 0.75, budget=1)
    assert not co.certify(problem, [0.34 + 1e7, 0.66, -1e7]).optimal


def test_a_prohibitive_action_does_not_ease_the_test():
    rng = np.random.default_rng(0)
    costs = np.c_[rng.random((50, 2)), np.full(50, 1e9)]
    problem = co.Problem(co.MarginLoss(rng.normal(size=(50, 2)), costs), 0.8, l2=0.1)
    solution = co.solve(problem)
    assert not co.certify(problem, solution.x + np.eye(6)[0] * 1e-3, solution.multipliers).optimal


def test_an_infeasible_point_is_not_optimal():
    certificate = co.certify(simplex(L), [0.3, 0.6])
    assert certificate.objective < certificate.lower_bound
    assert certificate.violation > 0.05
    assert not certificate.optimal


def test_free_variables_rest_on_residuals():
    losses = co.datasets.make_scenarios(200, 4, random_state=0)
    assert not co.minimize_cvar(losses).certificate.rests_on_residuals
    assert not co.minimize_cvar(losses, lower=None, l2=1e-3).certificate.rests_on_residuals
    free = co.minimize_cvar(losses, lower=None)
    assert free.certificate.optimal
    assert free.certificate.rests_on_residuals
    unbalanced = replace(free.multipliers, tail_weights=np.eye(200)[:16].mean(axis=0))
    assert co.certify(free.problem, free.x, unbalanced).lower_bound == -np.inf


def test_an_intercept_is_balanced():
    rng = np.random.default_rng(0)
    problem = co.Problem(co.MarginLoss(rng.normal(size=(80, 3)), rng.random((80, 3))), 0.8, l2=0.1)
    solution = co.solve(problem)
    noisy = solution.multipliers.hinge_weights * rng.uniform(0.999, 1, (80, 2))
    certificate = co.certify(
        problem, solution.x, replace(solution.multipliers, hinge_weights=noisy)
    )
    assert solution.objective - 0.01 < certificate.lower_bound <= solution.objective
    assert not certificate.rests_on_residuals


def test_to_dict_is_plain_json():
    problem = co.Problem([[1, 2], [2, 3]], 0.5, budget=1)
    stored = json.loads(json.dumps(co.certify(problem, [1, 0]).to_dict(), allow_nan=False))
    assert stored["optimal"] is False
    assert stored["lower_bound"] is None
    assert stored["objective"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((L, BEST), "problem must be a Problem"),
        ((simplex(L), [1, 0, 0]), "x has shape"),
        ((simplex(L), [1, np.nan]), "x must be finite"),
        ((simplex(L), BEST, [1, 0]), "multipliers.tail_weights has shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        co.certify(*arguments)


def test_a_huge_bound_does_not_shrink_the_box_that_the_budget_implies():
    problem = co.Problem([[0, 1, 1]], lower=[-1e19, -0.5, -0.5], budget=1)
    assert co.certify(problem, [1, 0, 0], co.Multipliers(linear=[-1])).lower_bound <= -1


def test_a_huge_price_on_a_cap_proves_nothing_false():
    losses = np.random.default_rng(0).integers(-9, 9, (30, 3)).astype(float)
    losses[0] -= losses.sum(axis=0)
    problem = co.Problem(losses, 0.8, lower=0, budget=1, max_mean=0)
    optimum = co.solve(problem).objective
    for price in 10.0 ** np.arange(8, 22):
        certificate = co.certify(problem, [1, 0, 0], co.Multipliers(caps=[price]))
        assert certificate.lower_bound <= optimum
        assert not certificate.optimal


def test_a_small_breach_that_gains_a_lot_is_not_optimal():
    problem = simplex(np.c_[L, [1e9] * 4])
    assert not co.certify(problem, [1 / 3, 2 / 3 + 5e-8, -5e-8]).optimal


def test_one_huge_gain_does_not_ease_the_test():
    losses = co.datasets.make_scenarios(100, 3, random_state=0)
    losses[0] = -1e9
    solution = co.minimize_cvar(losses, 0.9)
    assert not co.certify(solution.problem, 0.99 * solution.x + 0.01 / 3).optimal


def test_data_changed_in_place_is_read_again():
    losses = L.copy()
    problem = co.Problem(losses, 0.75, lower=0, budget=1, mean_weight=1)
    co.solve(problem)
    losses[2, 0] = -8
    assert co.solve(problem).x.tolist() == [1, 0]


@pytest.mark.parametrize(
    "limits", [{"lower": -1e12, "upper": 1e12}, {"max_cvar": {0.99: 1e12}}, {"upper": 1e15}]
)
def test_a_vast_slack_limit_does_not_ease_the_test(limits):
    problem = co.Problem(np.random.default_rng(0).normal(size=(300, 3)), budget=0, **limits)
    assert not co.certify(problem, [1, -1, 0]).optimal
    assert co.solve(problem).objective == pytest.approx(0, abs=1e-8)


def test_a_huge_ridge_does_not_hide_a_broken_cap():
    problem = co.Problem(L, 0.75, lower=0, budget=1, l2=1e9, max_cvar={0.75: 1.5})
    assert co.certify(problem, [0.5, 0.5]).violation > 0.1
    np.testing.assert_allclose(co.solve(problem).x, [0.375, 0.625], rtol=1e-6)
