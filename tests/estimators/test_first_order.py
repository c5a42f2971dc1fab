"""The method of multipliers agrees with the interior point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvar_opt as co
from benchmarks.defaults import doses
from cvar_opt._learn.base.caps import Caps
from cvar_opt._learn.joint import estimator, features
from cvar_opt._learn.joint.cost_program import CostProgram
from cvar_opt._learn.joint.program import Setting
from cvar_opt._solve.first_order import choice
from cvar_opt._solve.first_order.augmented_lagrangian import AugmentedLagrangian
from cvar_opt._solve.monitor import Monitor


def one_hot(n_rows, n_levels, n_actions):
    rng = np.random.default_rng(0)
    columns = rng.integers(n_levels, size=(n_rows, 3)) + n_levels * np.arange(3)
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), 3 * np.arange(n_rows + 1)))
    signal = X @ rng.normal(size=(X.shape[1], n_actions))
    return X, np.exp(0.3 * signal + 0.2 * rng.normal(size=signal.shape))


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(choice, "LARGE_SIDE", 0)
    monkeypatch.setattr(features, "LARGE_SIDE", 0)
    monkeypatch.setattr(choice, "_SIDE_OF_A_STEP", 2)


@pytest.mark.parametrize("loss", ["margin", "simplex_hinge", "logistic"])
@pytest.mark.parametrize("mean_weight", [0, 0.4])
def test_the_gradient_is_that_of_the_smoothed_objective(loss, mean_weight):
    X, costs = one_hot(40, 3, 4)
    program = CostProgram(
        features=X, targets=costs, weights=np.arange(40.0) % 3, beta=0.7, mean_weight=mean_weight,
        caps=Caps(), unit=1.0, allocate=False,
    )  # fmt: skip
    method = AugmentedLagrangian(program.ridge_problem(Setting(loss, 0.1)))
    last = method.roughly(None, Monitor())
    point = np.append(last.x, last.alpha) + 0.1 * np.random.default_rng(1).normal(size=31)
    ahead, behind = (
        np.array([method._evaluate(point + step, last, 2.0)[0] for step in size * np.eye(31)])
        for size in (1e-6, -1e-6)
    )
    assert_allclose(method._evaluate(point, last, 2.0)[1], (ahead - behind) / 2e-6, atol=1e-6)


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize(
    ("surrogate", "n_actions", "options"),
    [
        ("margin", 2, {"beta": 0.9}),
        ("margin", 3, {"beta": 0.0}),
        ("simplex_hinge", 3, {"beta": 0.8, "mean_weight": 0.5}),
        ("logistic", 2, {"beta": 0.8, "mean_weight": 1.0}),
    ],
)
def test_a_wide_sparse_rule_is_certified_without_the_interior_point(
    surrogate, n_actions, options, monkeypatch
):
    X, costs = one_hot(90, 40, n_actions)
    data = X, 1000 * costs, np.arange(90) % 4
    exact = co.CVaRPolicy(surrogate=surrogate, l2=0.05, solver="native", **options).fit(*data)
    monkeypatch.delattr(estimator, "solve_once")
    rule = co.CVaRPolicy(surrogate=surrogate, l2=0.05, **options).fit(*data)
    assert rule.certificate_.optimal
    assert rule.certificate_.objective == pytest.approx(exact.certificate_.objective, rel=1e-6)
    assert_allclose(rule.coef_, exact.coef_, atol=1e-3)


@pytest.mark.usefixtures("all_large")
def test_the_interior_point_finishes_what_is_left_open(monkeypatch):
    monkeypatch.setattr(choice, "_FINAL", [(1.0, 1)])
    monkeypatch.setattr(choice, "_SIDE_OF_A_STEP", 1000)
    assert co.CVaRPolicy(l2=0.01).fit(*one_hot(90, 40, 2)).certificate_.optimal


@pytest.mark.usefixtures("all_large")
def test_out_of_time_it_keeps_a_valid_bound():
    data = one_hot(90, 40, 2)
    with pytest.warns(co.ConvergenceWarning, match="ended the solve"):
        hurried = co.CVaRPolicy(l2=0.01, time_limit=1e-9).fit(*data).certificate_
    assert not hurried.optimal
    least = co.CVaRPolicy(l2=0.01, solver="native").fit(*data).certificate_.objective
    assert hurried.lower_bound <= least < hurried.objective


def test_rough_folds_choose_about_as_well_as_exact_ones(monkeypatch):
    rng = np.random.default_rng(0)
    train, test = doses(400, rng), doses(10_000, rng)
    rule = co.CVaRPolicy(0.8, surrogate="margin", cv=2)
    exact = -rule.fit(*train).score(*test)
    monkeypatch.setattr(choice, "_ROUGH_SIDE", 0)
    solved, general = [], choice.solve_by_general_solver
    monkeypatch.setattr(
        choice, "solve_by_general_solver", lambda *given: solved.append(1) or general(*given)
    )
    assert -rule.fit(*train).score(*test) < 1.05 * exact
    assert len(solved) == 2  # the constant rule's
