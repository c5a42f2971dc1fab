"""What the simplex takes whole, against HiGHS, and the plain judge against the general one."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor

import cvar_opt as co
from cvar_opt import verify
from cvar_opt._certify.judge import judge
from cvar_opt._certify.plain import Plain, judge_plainly
from cvar_opt._certify.point import Point
from cvar_opt._solve.simplex import driver
from cvar_opt._solve.workspace import Workspace
from cvar_opt.datasets import make_scenarios
from cvar_opt.terms import Absolute, CVaR, Linear

pytestmark = pytest.mark.usefixtures("on_simplex")


@pytest.mark.parametrize("n_caps", [1, 3])
@pytest.mark.parametrize("kind", ["factor", "ties", "weighted"])
@pytest.mark.parametrize("lower", [0.0, -0.5])
def test_caps_on_cvar_need_no_interior_point(n_caps, kind, lower):
    for seed in range(4):
        rng, losses = np.random.default_rng(seed), 100 * make_scenarios(150, 6, random_state=seed)
        losses = losses.round() if kind == "ties" else losses
        weights = rng.integers(4, size=150) if kind == "weighted" else None
        risks = [CVaR(losses, beta, sample_weight=weights) for beta in (0.9, 0.7, 1)[:n_caps]]
        limits = [risk <= 1.02 * risk(np.full(6, 1 / 6)) for risk in risks]
        problem = co.Problem.from_terms(Linear(rng.normal(size=6)), limits, lower=lower, budget=1)
        found = co.solve(problem, solver="native")
        assert found.certificate.optimal
        assert found._stats.rounds == 0
        assert found.objective == pytest.approx(co.solve(problem, solver="highs").objective)


def test_the_price_of_a_cap_is_what_raising_it_gains():
    losses = make_scenarios(1000, 20, random_state=0)
    cap, means = 1.2 * co.minimize_cvar(losses).cvar, Linear(losses.mean(axis=0))
    tight, loose = (
        co.minimize(means, [CVaR(losses) <= cap + room], lower=0, budget=1) for room in (0, 1e-8)
    )
    gain = (loose.objective - tight.objective) / 1e-8
    assert tight.shadow_prices[0] == pytest.approx(gain, rel=1e-4)


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_the_kernel_sees_only_some_rows_of_a_tall_problem(order, monkeypatch):
    losses, seen, run = make_scenarios(40_000, 8, random_state=0), [], driver.run_kernel
    losses = losses[np.argsort(losses.sum(axis=1))] if order == "sorted" else losses
    monkeypatch.setattr(driver, "run_kernel", lambda *given: seen.append(given[3]) or run(*given))
    solution = co.minimize_cvar(losses)
    assert solution.certificate.optimal
    assert solution._stats.rounds == 0
    assert 0 < max(len(form.tails[0].limits) for form in seen) < 6000


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantile_regression_is_a_vertex(quantile, stats):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = X @ [1, -2, 0.5] + rng.standard_t(3, 4000)
    ours = co.CVaRRegressor(0, under=quantile, over=1 - quantile, l2=0).fit(X, y)
    assert ours.certificate_.optimal
    assert stats.iterations == 0
    wanted = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y)
    np.testing.assert_allclose(ours.coef_, wanted.coef_, atol=1e-7)


def test_a_gross_limit_bounds_the_variables_for_the_judge_and_the_verifier(tmp_path):
    losses = make_scenarios(60, 100, random_state=0)
    solution = co.minimize(CVaR(losses), [Absolute() <= 1.6], budget=1)
    split = [Linear(1) <= 1.6, Linear(np.repeat([1, -1], 100)) == 1]
    by_hand = co.minimize(CVaR(np.hstack([losses, -losses])), split, lower=0)
    assert solution.objective == pytest.approx(by_hand.objective)
    assert not solution.certificate.rests_on_residuals
    solution.save(tmp_path / "proof.npz")
    assert verify.main([str(tmp_path / "proof.npz")]) == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"upper": 0.3},
        {"max_mean": -1e-4},
        {"lower": -0.2, "A_ub": [[1, 1, 0, 0, 0]], "b_ub": [0.1]},
        {"sample_weight": np.arange(200) % 3},
    ],
    ids=repr,
)
def test_the_plain_judge_passes_only_what_the_general_one_does(options):
    losses, rng = make_scenarios(200, 5, random_state=1), np.random.default_rng(0)
    model = co.Problem(losses, **{"lower": 0, "budget": 1} | options)._model
    best, plain, passed = Workspace(model).solve(), Plain.of(model), []
    for size in [0, *np.logspace(-16, -3, 40)]:
        x = best.x + size * rng.normal(size=5) * (model.distance_to_kinks(best.x) > 0)
        quick, full = (
            judge_plainly(plain, x, best.dual, 1e-7),
            judge(Point(model, x), best.dual, 1e-7),
        )
        passed.append(quick is not None)
        if quick is not None:
            assert full.certificate.optimal
            assert quick.certificate.scale == pytest.approx(full.certificate.scale)
            assert quick.certificate.lower_bound <= full.certificate.lower_bound + 1e-15
    assert passed[0]
    assert not passed[-1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_fields_on_demand_are_those_of_the_solve(clone):
    losses = make_scenarios(100, 4, random_state=0)
    wanted, solution = co.minimize_cvar(losses.copy()), co.minimize_cvar(losses)
    losses[:], solution.x[:] = 0, 0
    assert clone(solution).shadow_prices["budget"] == wanted.shadow_prices["budget"]
    np.testing.assert_array_equal(solution.multipliers.linear, wanted.multipliers.linear)


def test_a_cap_whose_weight_is_all_on_a_few_of_many_rows():
    losses, weights = make_scenarios(30_000, 5, random_state=0), np.zeros(30_000)
    weights[rows := [11, 5002, 17_003, 29_004]] = 1
    few, cap = losses[rows], co.cvar(losses[rows].mean(axis=1), 0.5)
    found, wanted = (
        co.minimize(Linear(np.arange(5)), [risk <= cap], lower=0, budget=1).objective
        for risk in (CVaR(losses, 0.5, sample_weight=weights), CVaR(few, 0.5))
    )
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize(("n_rows", "n_features"), [(15, 16), (60, 80), (200, 20)])
def test_with_no_ridge_a_rule_costs_what_its_certificate_says(n_rows, n_features, loss):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        one_hot, y = (
            np.eye(n_features)[rng.integers(n_features, size=n_rows)],
            rng.normal(size=n_rows),
        )
        for X in (one_hot, rng.normal(size=one_hot.shape)):
            model = co.CVaRRegressor(0, loss=loss, l2=0).fit(X, y)
            errors = np.abs(y - model.predict(X)) ** (2 if loss == "squared" else 1)
            assert errors.mean() == pytest.approx(model.certificate_.objective, abs=1e-7)
