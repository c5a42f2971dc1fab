"""What `solve_cvxpy` claims, and the commercial solvers under both entry points."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain

import cvar_opt as co
from cvar_opt._solve.cvxpy.any_model import choice
from cvar_opt._solve.cvxpy.conic import program
from cvar_opt._solve.cvxpy.conic.program import ConeProgram
from cvar_opt._solve.monitor import Monitor
from cvar_opt.terms import CVaR, Quadratic

L = co.datasets.make_scenarios(100, 5, random_state=0)
LEAST = co.minimize_cvar(L, 0.9).cvar


def least_risk(losses=L, most=None):
    w = cp.Variable(losses.shape[1], nonneg=True)
    limits = [cp.sum(w) == 1]
    if most:
        held = cp.Variable(w.size, boolean=True)
        limits += [w <= held, cp.sum(held) <= most]
    return cp.Problem(cp.Minimize(cp.cvar(losses @ w, 0.9)), limits), w


def needs(solver):
    if solver not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bound_of_a_loose_solve_is_that_of_its_duals(sign):
    problem, _ = least_risk()
    if sign < 0:
        problem = cp.Problem(cp.Maximize(-problem.objective.expr), problem.constraints)
    result = co.solve_cvxpy(problem, tol=1e-2, tol_gap_abs=1e-4, tol_gap_rel=1e-4, tol_feas=1e-4)
    assert -math.inf < result.lower_bound < sign * LEAST < result.upper_bound < math.inf


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("HIGHS", {"highs_options": {"mip_rel_gap": 0.6, "mip_feasibility_tolerance": 1e-7}}),
        ("SCIPY", {"scipy_options": {"mip_rel_gap": 0.6}}),
        ("GUROBI", {"MIPGap": 0.6}),
        ("CPLEX", {"cplex_params": {"mip.tolerances.mipgap": 0.6}}),
    ],
)
def test_a_search_that_stops_at_a_gap_reports_its_own_bound(solver, options):
    needs(solver)
    losses = 1e6 * co.datasets.make_scenarios(60, 12, kind="independent", random_state=1)
    result = co.solve_cvxpy(least_risk(losses, most=3)[0], solver=solver, **options)
    optimum = co.minimize_cvar(losses, 0.9, max_assets=3).cvar
    assert 0.39 * optimum < result.lower_bound <= optimum * (1 + 1e-8)


def test_a_solver_that_reports_no_bound_gives_none(monkeypatch):
    monkeypatch.setattr(program.ConeProgram, "_read_duals", lambda *_: None)
    result = co.solve_cvxpy(least_risk()[0])
    assert (result.status, result.lower_bound) == ("optimal", -math.inf)
    assert result.objective == pytest.approx(LEAST, rel=1e-6)


def test_a_solver_that_is_stopped_at_an_infeasible_point_raises(monkeypatch):
    problem, w = least_risk()
    with pytest.raises(cp.SolverError, match="max_iter"):
        co.solve_cvxpy(problem, max_iter=0)
    calls, solve = [], program.ConeProgram.solve
    monkeypatch.setattr(program.ConeProgram, "solve", lambda *args: calls.append(0) or solve(*args))
    monkeypatch.setattr(Monitor, "seconds", property(lambda _: 100.0 * len(calls)))
    with pytest.raises(co.TimeLimitError):
        co.solve_cvxpy(problem, time_limit=50, max_iter=0)
    assert w.value is None


def support(w, money):
    y = cp.Variable(5)
    return 0.02 * cp.transforms.suppfunc(y, [cp.norm(y) <= 1])(w), []


def indicator(w, money):
    return cp.transforms.indicator([w[0] == 2 * w[1], w <= 0.3 * money]), []


def perspective(w, money):
    s = cp.Variable(nonneg=True)
    return 0.05 * cp.perspective(cp.sum_squares(w), s), [s <= money]


@pytest.mark.parametrize("n_rows", [60, 1_000])
@pytest.mark.parametrize("term", [support, indicator, perspective])
def test_transforms_in_currency(term, n_rows, monkeypatch):
    def model(money):
        w = cp.Variable(5, nonneg=True)
        cost, limits = term(w, money)
        losses = co.datasets.make_scenarios(n_rows, 5, random_state=0)
        return cp.Problem(
            cp.Minimize(cp.cvar(losses @ w, 0.9) + cost), [cp.sum(w) == money, *limits]
        )

    monkeypatch.setattr(choice, "_cost_merged", lambda _: 0)
    result = co.solve_cvxpy(model(1e8))
    assert (result.status, result.as_written is None) == ("optimal", n_rows == 1_000)
    assert result.objective == pytest.approx(1e8 * model(1).solve(solver="CLARABEL"), rel=1e-5)


def test_a_model_with_no_objective_and_one_with_no_variables():
    problem, w = least_risk()
    cap = problem.objective.expr <= 1.01 * LEAST
    result = co.solve_cvxpy(cp.Problem(cp.Minimize(0), [*problem.constraints, cap]))
    assert (result.status, result.gap) == ("optimal", 0)
    assert co.cvar(L @ w.value, 0.9) <= 1.01 * LEAST
    assert co.solve_cvxpy(cp.Problem(cp.Minimize(2))).objective == 2


@pytest.mark.parametrize("solver", ["GUROBI", "CPLEX"])
@pytest.mark.parametrize("cap", [Quadratic(1.0) <= 0.22, Quadratic(np.cov(L.T)) <= 2.2e-4])
def test_a_cap_on_a_quadratic(solver, cap):
    needs(solver)
    solution = co.minimize(CVaR(L), [cap], lower=0, budget=1, solver=solver)
    assert solution.certificate.optimal
    assert solution.cvar == pytest.approx(co.minimize(CVaR(L), [cap], lower=0, budget=1).cvar)


def test_a_refusal_shows_the_solvers_message(monkeypatch):
    def refuse(*_):
        raise cp.SolverError("Model too large for size-limited license") from RuntimeError()

    monkeypatch.setattr(SolvingChain, "solve_via_data", refuse)
    with pytest.raises(co.SolveError, match="size-limited license"):
        co.minimize_cvar(L, solver="clarabel")
    with pytest.raises(cp.SolverError, match="size-limited license"):
        co.solve_cvxpy(least_risk()[0])


def test_parts_of_a_model_that_are_zero_at_the_optimum():
    """Their rows have no size to be held to, and in the second model neither has the objective."""
    x, y = cp.Variable(2, nonneg=True), cp.Variable(3, nonneg=True)
    limits = [cp.sum(x) == 1, y[0] + 0.3 * y[1] == 0.7 * y[2], y[2] <= 0.1 * y[0]]
    for objective, optimum in [(x @ [2, 3] + y[0], 2), (y[0], 0)]:
        result = co.solve_cvxpy(cp.Problem(cp.Minimize(objective), limits))
        assert result.status == "optimal"
        assert result.objective == pytest.approx(optimum, abs=1e-8)


def test_an_optimum_of_zero_is_not_magnified_until_it_looks_unbounded():
    x = cp.Variable(5)
    problem = cp.Problem(cp.Minimize(0.47 * x[0] + 1.67 * x[3]), [-0.92 * x[0] <= 0.23, x >= 0])
    assert co.solve_cvxpy(problem).status == "optimal"


def test_a_weight_that_is_rounding_noise_does_not_make_a_model_infeasible():
    """Balanced by its row of weight 1e-13, each scenario's excess gets far too small a unit."""
    w, excess, levels = cp.Variable(5, nonneg=True), cp.Variable(100, nonneg=True), cp.Variable(2)
    limits = [
        cp.sum(w) == 1e8,
        L @ w <= excess + levels[0],
        1e-13 * L @ w <= excess + levels[1],
        cp.sum(excess) + 10 * levels[0] + levels[1] <= 10 * 1.01e8 * LEAST,
    ]
    result = co.solve_cvxpy(cp.Problem(cp.Minimize(L.mean(axis=0) @ w), [*limits, levels[1] >= 0]))
    wanted = co.minimize_cvar(L, mean_weight=1, max_cvar={0.9: 1.01 * LEAST}).mean
    assert result.objective == pytest.approx(1e8 * wanted, rel=1e-5)


@pytest.mark.parametrize(("cap", "status"), [(2, "unbounded"), (0, "infeasible")])
def test_infeasible_or_unbounded_is_told_apart(cap, status, monkeypatch):
    solve = ConeProgram.solve

    def vague(program, *arguments):
        """Answer as Gurobi's presolve does, wherever there is an objective."""
        reply = solve(program, *arguments)
        return replace(reply, status="infeasible_or_unbounded") if program.c.any() else reply

    monkeypatch.setattr(ConeProgram, "solve", vague)
    x = cp.Variable(3, nonneg=True)
    problem = cp.Problem(cp.Maximize(x[2]), [x[0] + x[1] >= 1, x[0] + 2 * x[1] <= cap])
    assert co.solve_cvxpy(problem).status == status
