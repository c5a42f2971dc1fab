"""Losses with kinks: merged, against the model as written."""

import cvxpy as cp
import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._solve.cvxpy.any_model import choice, reader, template

N, D = 150, 3
TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-9)


@pytest.fixture(autouse=True)
def merge_tiny_models(monkeypatch):
    monkeypatch.setattr(choice, "_cost_merged", lambda _: -np.inf)
    for module in (choice, reader, template):
        monkeypatch.setattr(module, "TALL", N)
    monkeypatch.setattr("cvar_opt._solve.cvxpy.any_model.rounds._MOST_SHARE", 1)


def random_losses(rng, w, depth=2):
    """Return a convex vector that is built from random atoms, with kinks up to `depth` deep."""

    def affine():
        return rng.normal(size=(N, D)) @ w + rng.normal(size=N).round(1)

    def matrix():
        return rng.normal(size=(N, D)) @ cp.diag(w) @ rng.normal(size=(D, 2)) - rng.random((N, 2))

    def inner():
        return random_losses(rng, w, depth - 1) if depth > 1 else affine()

    kinds = [
        lambda: cp.pos(inner()),
        lambda: cp.neg(affine()),
        lambda: cp.abs(affine()),
        lambda: cp.scalene(affine(), 2, 0.5),
        lambda: cp.maximum(inner(), affine(), 0.5),
        lambda: cp.max(matrix(), axis=1),
        lambda: cp.sum(cp.pos(matrix()), axis=1),
        lambda: cp.norm1(w - 0.3) + cp.pos(affine()),
    ]
    factors = rng.exponential(size=N) * (rng.random(N) > 0.1)
    return affine() + cp.multiply(factors, kinds[rng.integers(len(kinds))]())


def random_model(seed, unit=1.0, money=1.0):
    """Return a problem whose variable is `money` times a plain one, and its losses `unit` times."""
    rng, x = np.random.default_rng(seed), cp.Variable(D)
    w, beta = x / money, rng.choice([0.5, 0.9, 0.97])
    losses = unit * random_losses(rng, w)
    measures = [
        lambda: cp.cvar(losses, beta),
        lambda: -cp.sum_smallest(-losses, 10) / 10,
        lambda: co.cvar_expression(losses, beta, sample_weight=rng.exponential(size=N))[0],
    ]
    risk, budget = measures[seed % 3](), cp.sum(w) == 1
    if seed % 2:
        return cp.Problem(cp.Minimize(risk), [budget]), x
    x.value = np.full(D, money / D)
    cap = risk <= unit * 1.2 * np.sort(losses.value / unit)[-3:].mean()
    return cp.Problem(cp.Maximize(unit * rng.normal(size=D) @ w), [budget, cap]), x


@pytest.mark.parametrize("seed", range(12))
def test_a_random_model_has_the_optimum_and_the_duals_of_the_model_as_written(seed):
    problem, x = random_model(seed)
    result, found = co.solve_cvxpy(problem, tol=1e-7), x.value
    duals = [each.dual_value for each in problem.constraints]
    problem.solve(solver="CLARABEL", **TIGHT)
    assert (result.status, result.as_written) == (problem.status, None)
    assert result.objective == pytest.approx(problem.value, rel=1e-6)
    if result.status == "optimal":
        np.testing.assert_allclose(found, x.value, atol=1e-4)
        wanted = [each.dual_value for each in problem.constraints]
        np.testing.assert_allclose(duals, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("seed", "unit", "money"), [(1, 1e9, 1e8), (2, 1e-7, 1e6), (4, 1e6, 1e-4)])
def test_any_units(seed, unit, money):
    result = co.solve_cvxpy(random_model(seed, unit, money)[0])
    assert (result.status, result.as_written) == ("optimal", None)
    wanted = random_model(seed)[0].solve(solver="CLARABEL", **TIGHT)
    assert result.objective / unit == pytest.approx(wanted, rel=1e-6)


RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(N, D)), RNG.normal(size=N)


@pytest.mark.parametrize("solver", ["CLARABEL", "HIGHS"])
def test_parameters_count_at_their_present_values(solver):
    b, y, slope = cp.Variable(D), cp.Parameter(N), cp.Parameter(nonneg=True)
    risk = cp.cvar(slope * cp.pos(y - X @ b) + cp.neg(y - X @ b), 0.9)
    problem = cp.Problem(cp.Minimize(cp.maximum(risk, 0.1)))
    for y.value, slope.value in [(Y, 3.0), (Y + X[:, 0], 0.0)]:
        result = co.solve_cvxpy(problem, solver=solver)
        assert result.as_written is None
        wanted = problem.solve(solver="CLARABEL", ignore_dpp=True)
        assert result.objective == pytest.approx(wanted, rel=1e-6)


def test_infeasible_and_unbounded():
    b = cp.Variable(D)
    risk = cp.cvar(cp.abs(Y - X @ b), 0.9)
    least = cp.Problem(cp.Minimize(risk)).solve(solver="CLARABEL")
    result = co.solve_cvxpy(cp.Problem(cp.Minimize(b[0]), [risk <= 0.999 * least]))
    assert (result.status, result.as_written) == ("infeasible", None)
    assert co.solve_cvxpy(cp.Problem(cp.Minimize(risk - 10 * b[0]))).status == "unbounded"


def test_a_loss_that_is_not_piecewise_linear_is_solved_as_written():
    b = cp.Variable(D)
    problem = cp.Problem(cp.Minimize(cp.cvar(cp.pos(X @ b) + cp.huber(Y - X @ b), 0.9)))
    result = co.solve_cvxpy(problem)
    assert result.as_written == "nothing to merge"
    assert result.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda rows, w: cp.abs(cp.pos(rows @ w)),
        lambda rows, w: cp.abs(cp.minimum(-rows @ w, 0)),
        lambda rows, w: cp.norm1(cp.pos(rows @ cp.diag(w)), axis=1),
        lambda rows, w: cp.norm(cp.pos(rows @ cp.diag(w)), "inf", axis=1),
        lambda rows, w: cp.abs(cp.abs(rows @ w) + cp.norm1(w - 0.25)),
    ],
    ids=["pos", "minimum", "norm1", "norm_inf", "sum"],
)
def test_the_absolute_value_of_a_loss_of_one_sign_is_that_loss(loss):
    rows, w = np.random.default_rng(0).normal(-1, 1, (N, D)), cp.Variable(D, nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.cvar(loss(rows, w), 0.8)), [cp.sum(w) == 1])
    found = co.solve_cvxpy(problem).objective
    assert found == pytest.approx(problem.solve("CLARABEL", **TIGHT), rel=1e-6)
