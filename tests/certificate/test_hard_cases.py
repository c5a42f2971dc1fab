"""Inputs at the edge of the solver and the certificate, each with its right value."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvar_opt as co
from cvar_opt._model.terms.risk.scenarios import Scenarios
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

L = np.array([[4.0, 0], [0, 2], [0, 0], [0, 0]])


def scenarios(n_rows, n_columns):
    return co.datasets.make_scenarios(n_rows, n_columns, random_state=0)


@pytest.mark.parametrize(
    ("beta", "x", "cvar"), [(0.8, 1 / 3, 4 / 3), (1, 1 / 3, 4 / 3), (0.6, 0, 1)]
)
def test_gains_outside_the_tail_do_not_widen_the_test(beta, x, cvar):
    solution = co.minimize_cvar([[4, 0], [0, 2]] + [[-1e8, -1e8]] * 3, beta, solver="native")
    assert_allclose([solution.x[0], solution.cvar], [x, cvar], atol=1e-6)
    for poor in ([1, 0], [x + 1e-4, 1 - x - 1e-4]):
        assert not co.certify(solution.problem, poor).optimal


def test_data_rescaled_in_place_is_measured_again():
    losses = scenarios(300, 4)
    problem = co.Problem(losses, lower=0, budget=1)
    best = co.solve(problem)
    losses *= 1e-12
    for same in (problem, best.problem):
        assert not co.certify(same, np.full(4, 0.25)).optimal
        assert co.certify(same, best.x).optimal


def test_nan_put_in_later_is_refused():
    problem = co.Problem(losses := scenarios(300, 4), lower=0, budget=1)
    best = co.solve(problem)
    losses[7, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN at \[7, 1\]"):
        co.certify(problem, best.x, best.multipliers)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_two_free_columns_a_hair_apart_get_a_valid_bound_or_none(n_rows, seed):
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(n_rows, 3))
    losses = np.c_[plain, plain[:, 0] + 1e-12 * rng.normal(size=n_rows)]
    # The same problem in another basis: its last variable buys the difference, magnified.
    apart = np.c_[plain, 1e12 * (losses[:, 3] - losses[:, 0])]
    reachable = co.solve(co.Problem(apart, 0.9, A_eq=[[1, 1, 1, 0]], b_eq=[1])).objective
    near = co.minimize_cvar(plain, 0.9, lower=None)
    problem = co.Problem(losses, 0.9, budget=1)
    assert reachable < near.objective - 1e-6
    assert co.certify(problem, [*near.x, 0], near.multipliers).lower_bound <= reachable + 1e-9
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", co.ConvergenceWarning)
        assert co.solve(problem, solver="native").certificate.lower_bound <= reachable + 1e-9


@pytest.mark.parametrize("weighted", [False, True])
def test_the_order_of_the_rows_does_not_change_the_gap(weighted):
    rng, losses, gaps = np.random.default_rng(0), scenarios(20_000, 6), []
    weights = rng.random(len(losses)) if weighted else np.ones(len(losses))
    best = co.minimize_cvar(losses, sample_weight=weights, mean_weight=0.3).multipliers
    for rows in (np.arange(len(losses)), rng.permutation(len(losses))):
        options = {"sample_weight": weights[rows], "mean_weight": 0.3, "lower": 0, "budget": 1}
        given = co.Multipliers(tail_weights=best.tail_weights[rows], linear=best.linear)
        gaps.append(co.certify(co.Problem(losses[rows], **options), np.full(6, 1 / 6), given))
    assert gaps[0].relative_gap == pytest.approx(gaps[1].relative_gap, rel=1e-11)


def test_the_judge_draws_no_sample(monkeypatch):
    losses = scenarios(3000, 4)
    solution = co.minimize(CVaR(losses) + Absolute(1e-3), [Mean(losses) <= 0], budget=1)
    monkeypatch.delattr(Scenarios, "_draw")
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal


def test_weights_that_decay_into_subnormal_numbers():
    weights = 0.94 ** np.arange(13_000)[::-1]
    solution = co.minimize_cvar(scenarios(13_000, 200), sample_weight=weights, solver="native")
    assert solution.cvar == pytest.approx(0.004526, abs=5e-7)


def test_a_subnormal_weight_still_counts_in_the_maximum():
    solution = co.minimize_cvar(L, 1, sample_weight=[1e-320, 1, 1, 1], solver="native")
    assert solution.cvar == pytest.approx(4 / 3)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("n_rows", [100, 5000])
def test_bounds_that_leave_one_portfolio(n_rows, solver):
    losses, x = scenarios(n_rows, 4), np.array([0.1, 0.2, 0.3, 0.4])
    solution = co.minimize_cvar(losses, lower=x, upper=x, max_cvar={0.5: 1}, solver=solver)
    assert solution.x.tolist() == x.tolist()
    assert solution.contributions.sum() == pytest.approx(co.cvar(losses @ x))
    assert co.certify(solution.problem, x).optimal
    with pytest.raises(co.InfeasibleError, match="max_cvar"):
        co.minimize_cvar(losses, lower=x, upper=x, max_cvar={0.5: -1}, solver=solver)


def test_bounds_that_fix_some_or_all_of_a_rule():
    rng = np.random.default_rng(0)
    loss = co.MarginLoss(rng.normal(size=(60, 2)), rng.random((60, 3)))
    for room in (np.zeros(6), np.arange(6) % 2):
        problem = co.Problem(loss, 0.8, lower=0.1 - room, upper=0.1 + room)
        wanted = co.to_cvxpy(problem).problem.solve(solver="CLARABEL")
        assert co.solve(problem, solver="native").objective == pytest.approx(wanted)


@pytest.mark.parametrize(
    "left_out", [["caps"], ["cap_tail_weights"], ["caps", "cap_tail_weights"], ["linear", "caps"]]
)
def test_multipliers_that_are_left_out_are_filled_in(left_out):
    losses = scenarios(500, 6)
    cap = 1.05 * co.minimize_cvar(losses, 0.99).cvar
    solution = co.minimize_cvar(losses, 0.5, mean_weight=0.9, max_cvar={0.99: cap})
    assert solution.multipliers.caps[0] > 1e-3
    given = replace(solution.multipliers, terms=None, **dict.fromkeys(left_out))
    assert co.certify(solution.problem, solution.x, given).optimal


@pytest.mark.parametrize("solver", ["native", "highs"])
def test_a_frontier_has_no_dominated_point(solver):
    frontier = co.efficient_frontier([[2, 2], [0, -1]], 0.5, n_points=3, solver=solver)
    assert_allclose([point.x for point in frontier], [[0, 1]] * 3, atol=1e-7)
    # The second asset ties with the first in the tail, and the third is bolder.
    frontier = co.efficient_frontier([[2, 2, 4], [0, -1, -7]], 0.5, n_points=3, solver=solver)
    assert_allclose(
        [(each.cvar, each.mean) for each in frontier], [(2, 0.5), (3, -0.5), (4, -1.5)], atol=1e-6
    )
    assert all(point.certificate.optimal for point in frontier)


def test_one_problem_from_several_threads():
    problem = co.Problem(scenarios(3000, 5), mean_weight=0.5, max_mean=0, lower=0, budget=1)
    serial, interval = co.solve(problem).x.tolist(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda _: co.solve(problem).x.tolist(), range(16)))
    finally:
        sys.setswitchinterval(interval)
    assert found == [serial] * 16


def test_osqp_on_a_ridge_with_no_constraint():
    assert co.solve(co.Problem(scenarios(300, 5), 0, l2=1), solver="osqp").certificate.optimal


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_a_row_of_zero_weight_may_hold_anything(junk, convert):
    dirty, given = convert(np.vstack([L, [junk, 1]])), {"sample_weight": [1, 1, 1, 1, 0]}
    assert co.minimize_cvar(dirty, 0.75, mean_weight=1e-3, **given).cvar == pytest.approx(4 / 3)
    assert co.Problem(dirty, 0.75, **given).objective([1, 0]) == 4
    assert (CVaR(dirty, 0.75, **given) + Mean(dirty, **given))([1, 0]) == 5
    assert co.cvar(dirty, 0.75, **given).tolist() == [4, 2]
    assert co.value_at_risk([4, 0, 0, 0, junk], 1, **given) == 4
    with pytest.raises(ValueError, match=r"at \[4, 0\]"):
        co.minimize_cvar(dirty, sample_weight=[1, 1, 1, 0, 1])


def test_the_var_needs_no_extended_precision(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    for n_rows in (17_500, 19_998, 350_000):
        weights = np.append(np.ones(n_rows), 0)
        assert co.value_at_risk(np.arange(n_rows + 1), 0.5, sample_weight=weights) == n_rows / 2 - 1


@pytest.mark.parametrize("seed", range(20))
def test_no_multipliers_of_any_term_lift_the_bound(seed):
    rng, losses = np.random.default_rng(seed), scenarios(40, 3)
    objective = (
        CVaR(losses, 0.8) + Absolute(0.01, center=0.2) + Quadratic(np.cov(losses.T), center=1)
    )
    limits = [Absolute(below=3) + Linear([1, 0, 0]) <= 1.5, Linear([0, 1, 0]) >= 0.1]
    solution = co.minimize(objective, limits, lower=-1 if seed % 2 else None, budget=1)

    def spoiled(values):
        noise = rng.normal(size=np.shape(values)) * 10.0 ** rng.integers(-9, 9)
        return None if values is None else values + noise * (rng.random() < 0.5)

    best = solution.multipliers
    junk = co.Multipliers(
        linear=spoiled(best.linear), caps=spoiled(best.caps), terms=tuple(map(spoiled, best.terms))
    )
    assert (
        co.certify(solution.problem, solution.x + 0.1, junk).lower_bound
        <= solution.objective + 1e-12
    )


def test_a_steep_penalty_or_a_constant_does_not_widen_the_test():
    steep = CVaR(np.c_[L, [9] * 4], 0.75) + Absolute([0, 0, 1e12]) + Quadratic([0, 0, 1e12]) + 1e6
    problem = co.Problem.from_terms(steep, lower=0, budget=1)
    assert not co.certify(problem, [0.3334, 0.6666, 0]).optimal
    assert co.solve(problem, solver="native").x == pytest.approx([1 / 3, 2 / 3, 0], abs=1e-6)


@pytest.mark.parametrize(
    "constant", [Linear(1e5), 1e5 * Absolute(), Mean(np.full((2, 4), 1e5))], ids=repr
)
def test_a_constant_written_as_a_term_does_not_widen_the_test(constant):
    problem = co.Problem.from_terms(CVaR(scenarios(500, 4)) + constant, lower=0, budget=1)
    assert not co.certify(problem, np.full(4, 0.25)).optimal
    assert co.solve(problem).cvar == pytest.approx(co.minimize_cvar(scenarios(500, 4)).cvar)


@pytest.mark.parametrize("center", [1e6 + 0.1, 1e8 + 0.1])
def test_a_parabola_far_from_the_origin(center):
    problem = co.Problem.from_terms(
        Quadratic([3.0], center=center) + Quadratic([1.0], center=center + 2)
    )
    assert co.certify(problem, [center + 1.15]).lower_bound == pytest.approx(3, abs=1e-6)
    assert co.solve(problem, solver="native").objective == pytest.approx(3)


def test_a_tangent_far_along_the_null_space_proves_nothing_false():
    problem = co.Problem.from_terms(Quadratic([[1, 1], [1, 1]]) + Linear([-2, -2]))
    far = co.Multipliers(terms=(np.array([1e16, -1e16]), None))
    assert co.certify(problem, [0, 0], far).lower_bound <= -1 + 1e-12


@pytest.mark.parametrize("objective", [Quadratic([1, 0, 0, 0]), 0 * Linear(np.ones(4))], ids=repr)
def test_free_variables_that_the_objective_leaves_out(objective):
    cap = CVaR(scenarios(500, 4)) <= 0.0282
    assert co.minimize(objective, [cap], budget=1, solver="native").certificate.optimal


def test_a_credit_book_under_a_floor_on_its_margin():
    rng, (n, d) = np.random.default_rng(0), (10_000, 300)
    p, size = rng.uniform(2e-4, 0.02, d), rng.lognormal(0, 1, d)
    losses = (rng.random((n, d)) < p * rng.gamma(1, 1, (n, 1))) * size
    margin = size * p * rng.uniform(1, 3, d)
    floor = Linear(margin) >= 0.85 * margin.sum()
    solution = co.minimize(CVaR(losses, 0.99), [floor], lower=0, upper=1, solver="native")
    assert solution.cvar == pytest.approx(23.95541, abs=1e-5)
