"""`solve_cvxpy` gives the same answer and status in any units, and in any order."""

import cvxpy as cp
import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._solve.cvxpy.any_model import choice
from tests.any_model import models

pytestmark = pytest.mark.filterwarnings("ignore:geo_mean is being approximated")

MERGED = [
    models.bounded, models.buys_and_sales, models.market_impact, models.geometric_mean,
    models.liability, models.parity, models.cap_out_of_reach, models.dust,
]  # fmt: skip


def solved(model, book, **options):
    objective, constraints, holdings, unit = model(book)
    problem = cp.Problem(objective, constraints)
    result = co.solve_cvxpy(problem, **options)
    assert (result.status, result.objective) == (problem.status, problem.value)
    if result.status != "optimal":
        return result, result.objective, None
    return result, result.objective / unit, holdings.value[np.argsort(book.columns)] / book.money


def check_other_units(model, n_rows, n_draws, **options):
    seed = list(models.STATUSES).index(model)
    plain, optimum, weights = solved(model, models.Book(n_rows, seed), **options)
    assert plain.status == models.STATUSES[model]
    rng = np.random.default_rng([seed, n_rows])
    for _ in range(n_draws):
        result, value, found = solved(model, models.Book(n_rows, seed, rng), **options)
        assert (result.status, result.as_written) == (plain.status, plain.as_written)
        assert value == pytest.approx(optimum, rel=2e-6, abs=1e-11)
        if weights is not None:
            np.testing.assert_allclose(found, weights, atol=2e-3)
    return plain


@pytest.mark.parametrize("model", models.STATUSES)
def test_as_written(model):
    assert check_other_units(model, 60, 2).as_written is not None


@pytest.mark.parametrize("model", MERGED)
def test_merged(model, monkeypatch):
    monkeypatch.setattr(choice, "_cost_merged", lambda _: 0)
    assert check_other_units(model, 1_000, 1).as_written is None


@pytest.mark.parametrize("solver", ["HIGHS", "ECOS", "GUROBI", "CPLEX"])
@pytest.mark.parametrize("model", [models.bounded, models.infeasible_with_a_ray, models.arbitrage])
def test_on_other_solvers(model, solver):
    if solver not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")
    check_other_units(model, 60, 1, solver=solver)


@pytest.mark.parametrize("model", [models.norms, models.entropy, models.semidefinite, models.ridge])
def test_the_duals_are_in_the_users_units(model, monkeypatch):
    """Rescaling a model that does not need it leaves the duals of a plain solve."""
    monkeypatch.setattr("cvar_opt._solve.cvxpy.conic.units._EXTREME", 0)
    problem = cp.Problem(*model(models.Book(60, 0))[:2])
    co.solve_cvxpy(problem)
    duals = [each.dual_value for each in problem.constraints]
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, max_step_fraction=0.8)
    for dual, each in zip(duals, problem.constraints, strict=True):
        assert np.shape(dual) == np.shape(each.dual_value)
        np.testing.assert_allclose(dual, each.dual_value, rtol=5e-3, atol=1e-5)
