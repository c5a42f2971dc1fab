"""`solve_cvxpy` against the model as written."""

import dataclasses
import math

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from scipy import sparse

import cvar_opt as co
from cvar_opt._data.errors import ConvergenceWarning, TimeLimitError
from cvar_opt._solve.cvxpy.any_model import choice, rounds
from cvar_opt._solve.cvxpy.any_model.solve import solve_cvxpy
from cvar_opt._solve.cvxpy.conic.backend import SolverBackend
from cvar_opt._solve.monitor import Monitor
from cvar_opt.datasets import make_scenarios

N, D = 1_200, 5
L = 100 * make_scenarios(N, D, random_state=0)
RNG = np.random.default_rng(1)
GAIN, EVEN = RNG.uniform(0.1, 1, D), np.full(D, 1 / D)
WEIGHTS = RNG.exponential(size=N) * (RNG.random(N) > 0.1)
SPARSE = sparse.random_array((N, D), density=0.05, rng=RNG, format="csc")
CAP = co.cvar(L @ EVEN, 0.9)
TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-9)


@pytest.fixture(autouse=True)
def merge_small_models(monkeypatch):
    """Merge at a size at which the model as written is quick to solve too."""
    monkeypatch.setattr(choice, "_cost_merged", lambda _: 0)


def risk(w, beta=0.9):
    return cp.cvar(L @ w, beta)


def weighted(losses, beta=0.9):
    return co.cvar_expression(losses, beta, sample_weight=WEIGHTS)[0]


def long_only(objective_and_limits, budget=1):
    w = cp.Variable(D)
    objective, *limits = objective_and_limits(w)
    return cp.Problem(objective, [cp.sum(w) == budget, w >= 0, *limits]), w


def least(w):
    return [cp.Minimize(risk(w))]


def capped(w):
    return [cp.Maximize(GAIN @ w), risk(w) <= CAP]


def in_an_indicator(w):
    t = cp.Variable()
    return [cp.Minimize(t + cp.transforms.indicator([t >= CAP]) - GAIN @ w), risk(w) <= t]


def with_cones(w):
    matrix = cp.Variable((2, 2), symmetric=True)
    objective = cp.Minimize(risk(w) + cp.trace(matrix))
    return [objective, matrix >> 0, matrix[0, 1] == w[1], cp.norm(w) <= 0.5]


MODELS = {
    "least": least,
    "capped": capped,
    "weights": lambda w: [cp.Minimize(weighted(L @ w))],
    "weighted cap": lambda w: [cp.Maximize(GAIN @ w), weighted(L @ w) <= 1.1 * CAP],
    "the maximum": lambda w: [cp.Minimize(weighted(L @ w, 1))],
    "under one row": lambda w: [cp.Minimize(risk(w, 0.9999))],
    "sum_smallest": lambda w: [cp.Maximize(cp.sum_smallest(-w @ L.T, 60) - 90 * cp.sum_squares(w))],
    "sparse": lambda w: [cp.Minimize(cp.cvar(SPARSE @ w, 0.9))],
    "centred": lambda w: [cp.Minimize(cp.cvar(L @ w - cp.mean(L @ w), 0.9) + cp.mean(L @ w))],
    "several": lambda w: [
        cp.Minimize(risk(w) + risk(w, 0.99)),
        cp.cvar(L @ (w - EVEN), 0.8) <= 0.1,
        risk(w, 0.5) <= 100,
    ],
    "vector cap": lambda w: [
        cp.Maximize(GAIN @ w),
        cp.hstack([risk(w), 1e3 * risk(w, 0.5)]) <= np.array([CAP, 1e5]),
    ],
    "nested": lambda w: [cp.Minimize(cp.square(cp.maximum(risk(w), 0.6 * risk(w, 0.99), 0)))],
    "signed": lambda w: [cp.Minimize(cp.square(cp.sum(cp.pos(L @ w - 2)) / N) - 0.01 * GAIN @ w)],
    "with a domain": lambda w: [cp.Minimize(0.01 * cp.inv_pos(CAP - risk(w)) - GAIN @ w)],
    "in an indicator": in_an_indicator,
    "with cones": with_cones,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_optimum_is_that_of_the_model_as_written(name):
    problem, w = long_only(MODELS[name])
    result, found = solve_cvxpy(problem), w.value
    assert (result.status, result.as_written) == (problem.status, None) == ("optimal", None)
    assert result.objective == problem.value == problem.objective.value
    assert result.lower_bound <= result.objective <= result.upper_bound
    assert result.gap <= 1e-6 * abs(result.objective)
    assert result.objective == pytest.approx(problem.solve(solver="CLARABEL", **TIGHT), rel=1e-6)
    np.testing.assert_allclose(found, w.value, atol=2e-3)


@pytest.mark.parametrize("name", ["capped", "weighted cap", "vector cap", "several", "with cones"])
def test_the_duals_are_those_of_the_model_as_written(name):
    problem, _ = long_only(MODELS[name])
    solve_cvxpy(problem, tol=1e-7)
    duals = [each.dual_value for each in problem.constraints]
    problem.solve(solver="CLARABEL", **TIGHT)
    for dual, each in zip(duals, problem.constraints, strict=True):
        assert np.shape(dual) == each.shape
        np.testing.assert_allclose(dual, each.dual_value, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("solver", ["highs", "SCS", "SCIPY", "ECOS"])
def test_other_solvers(solver):
    if solver.upper() not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")
    problem, w = long_only(capped)
    wanted = solve_cvxpy(problem).objective
    result = solve_cvxpy(problem, solver=solver)
    assert (problem.solver_stats.solver_name, result.as_written) == (solver.upper(), None)
    assert result.objective == pytest.approx(wanted, rel=1e-6)
    assert co.cvar(L @ w.value, 0.9) <= CAP * (1 + 1e-6)


@pytest.mark.parametrize(("unit", "budget"), [(1e-9, 1), (1e9, 1), (1, 1e8), (1e3, 1e-3)])
@pytest.mark.parametrize("measure", [lambda losses: cp.cvar(losses, 0.9), weighted])
def test_any_units_give_the_same_answer(unit, budget, measure):
    def solved(unit, budget):
        w, t = cp.Variable(D, bounds=[0, 0.3 * budget]), cp.Variable()
        limits = [cp.sum(w) == budget, cp.norm(w) <= 0.47 * budget, measure(unit * L @ w) <= t]
        result = solve_cvxpy(cp.Problem(cp.Minimize(t - unit * GAIN @ w), limits))
        assert (result.status, result.as_written) == ("optimal", None)
        return result.objective / (unit * budget), limits[0].dual_value / unit, w.value / budget

    (objective, price, w), wanted = solved(unit, budget), solved(1, 1)
    assert objective == pytest.approx(wanted[0], rel=1e-6)
    assert price == pytest.approx(wanted[1], rel=1e-2)
    np.testing.assert_allclose(w, wanted[2], atol=1e-3)


def test_the_mean_and_a_riskless_optimum():
    mean = solve_cvxpy(long_only(lambda w: [cp.Minimize(cp.dotsort(L @ w, np.ones(N)) / N)])[0])
    assert mean.objective == pytest.approx(L.mean(axis=0).min(), rel=1e-6)
    problem, w = long_only(lambda w: [cp.Minimize(cp.cvar(L @ w - L @ EVEN, 0.9))])
    assert solve_cvxpy(problem).status == "optimal"
    np.testing.assert_allclose(w.value, EVEN, atol=1e-8)


def test_a_partial_problem_may_stand_in_the_objective_and_in_a_limit():
    def model(w, largest):
        return [cp.Minimize(risk(w) + 0.1 * largest), largest <= 0.3]

    def with_partial_problem(w):
        t = cp.Variable()
        inner = cp.Problem(cp.Minimize(t), [w <= t])
        return model(w, partial_optimize(inner, opt_vars=[t], solver="CLARABEL"))

    result = solve_cvxpy(long_only(with_partial_problem)[0])
    wanted = solve_cvxpy(long_only(lambda w: model(w, cp.max(w)))[0])
    assert (result.status, result.as_written) == ("optimal", None)
    assert result.objective == pytest.approx(wanted.objective, rel=1e-6)


def test_a_cvar_for_each_column():
    weights, caps = cp.Variable((D, 2), nonneg=True), np.array([1, 1.2]) * CAP
    try:
        cap = cp.cvar(L @ weights, 0.9, axis=0) <= caps
    except TypeError:
        pytest.skip("this CVXPY's cvar has no axis")
    problem = cp.Problem(cp.Maximize(cp.sum(GAIN @ weights)), [cp.sum(weights, axis=0) == 1, cap])
    result = solve_cvxpy(problem)
    assert result.as_written is None
    assert result.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-6)


def test_parameters_count_at_their_present_values_and_the_problem_is_unchanged():
    losses, aversion = cp.Parameter((N, D)), cp.Parameter(nonneg=True)
    problem, w = long_only(lambda w: [cp.Minimize(aversion * cp.cvar(losses @ w, 0.9) - GAIN @ w)])
    before = str(problem), [each.id for each in problem.constraints + problem.variables()]
    with pytest.raises(cp.error.ParameterError):
        solve_cvxpy(problem)
    for losses.value, aversion.value in [(L, 0.5), (L[:, ::-1], 2.0)]:
        result = solve_cvxpy(problem)
        terms = aversion.value * co.terms.CVaR(losses.value, 0.9) + co.terms.Linear(-GAIN)
        assert result.as_written is None
        np.testing.assert_allclose(w.value, co.minimize(terms, lower=0, budget=1).x, atol=1e-4)
    assert before == (str(problem), [each.id for each in problem.constraints + problem.variables()])


def test_alpha_is_a_value_at_risk():
    w = cp.Variable(D, nonneg=True)
    value, alpha = co.cvar_expression(L @ w, 0.9, sample_weight=WEIGHTS)
    solve_cvxpy(cp.Problem(cp.Minimize(value), [cp.sum(w) == 1]))
    assert alpha.value == pytest.approx(co.value_at_risk(L @ w.value, 0.9, sample_weight=WEIGHTS))


def test_a_variable_that_only_unused_rows_have_gets_a_value():
    w, idle = cp.Variable(D, nonneg=True), cp.Variable(2, bounds=[1, 2])
    losses = cp.hstack([L @ w, idle])[:N]
    result = solve_cvxpy(cp.Problem(cp.Minimize(cp.cvar(losses, 0.9)), [cp.sum(w) == 1]))
    assert result.as_written is None
    assert ((idle.value >= 1) & (idle.value <= 2)).all()


@pytest.mark.parametrize(("sense", "value"), [(cp.Minimize, math.inf), (cp.Maximize, -math.inf)])
def test_a_cap_just_out_of_reach_is_infeasible(sense, value):
    lowest = co.minimize_cvar(L, 0.9, lower=0, budget=1).cvar
    problem, w = long_only(lambda w: [sense(GAIN @ w), risk(w) <= 0.999 * lowest])
    result = solve_cvxpy(problem)
    assert (result.status, problem.status, result.as_written) == ("infeasible", "infeasible", None)
    assert result.objective == problem.value == result.lower_bound == result.upper_bound == value
    assert w.value is None


def test_an_unbounded_model():
    w = cp.Variable(D, nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.cvar((L - 5) @ w, 0.9)))
    result = solve_cvxpy(problem)
    assert (result.status, problem.value, w.value) == ("unbounded", -math.inf, None)


def test_an_unbounded_relaxation_does_not_make_the_model_unbounded():
    losses, w = L - 5, cp.Variable(D, nonneg=True)
    losses[7] = 2_000  # one disaster, which the sample and the first groups miss
    problem = cp.Problem(cp.Maximize(GAIN @ w), [cp.cvar(losses @ w, 0.9) <= 1])
    result = solve_cvxpy(problem)
    assert (result.status, result.as_written) == ("optimal", None)
    assert result.objective == pytest.approx(problem.solve(solver="HIGHS"), rel=1e-6)


def test_models_that_are_solved_as_written(monkeypatch):
    def reason(model):
        problem, _ = long_only(model)
        result = solve_cvxpy(problem, solver="HIGHS", time_limit=600)
        assert (result.status, result.rounds) == ("optimal", 0)
        assert result.gap <= 1e-12
        assert result.objective == problem.value
        return result.as_written

    held = cp.Variable(D, boolean=True)
    few_rows = lambda w: [cp.Minimize(cp.cvar(L[:50] @ w, 0.9))]  # noqa: E731
    assert reason(lambda w: [cp.Minimize(cp.sum(L @ w))]) == "nothing to merge"
    assert reason(lambda w: [*least(w), w <= held]) == "integer variables"
    assert reason(few_rows) == "too small to gain"
    assert reason(lambda w: [*least(w), L @ w <= 100]) == "too small to gain"
    monkeypatch.undo()
    assert reason(least) == "too small to gain"


def test_the_model_as_written_settles_what_the_rounds_do_not(monkeypatch):
    problem, _ = long_only(least)
    wanted = solve_cvxpy(problem).objective
    monkeypatch.setattr(rounds, "_MOST_ROUNDS", 1)
    result = solve_cvxpy(problem)
    assert (result.as_written, result.rounds) == ("merging did not settle it", 1)
    assert result.objective == pytest.approx(wanted, rel=1e-6)


@pytest.fixture
def time_for_two_rounds(monkeypatch):
    """Make the clock read 100 seconds for each round that was solved."""
    solved, solve_round = [], SolverBackend.solve

    def counted(self, problem, is_round):
        solved.append(solve_round(self, problem, is_round))
        return solved[-1]

    monkeypatch.setattr(SolverBackend, "solve", counted)
    monkeypatch.setattr(Monitor, "seconds", property(lambda _: 100.0 * len(solved)))
    return 150


def test_a_time_limit_gives_the_best_point_and_a_bound(time_for_two_rounds):
    problem, w = long_only(least)
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        result = solve_cvxpy(problem, time_limit=time_for_two_rounds)
    assert (result.status, result.rounds) == ("user_limit", 2)
    assert result.objective == pytest.approx(co.cvar(L @ w.value, 0.9), rel=1e-12)
    optimum = co.minimize_cvar(L, 0.9, lower=0, budget=1).cvar
    assert -math.inf < result.lower_bound < optimum < result.objective


def test_a_rounds_point_is_kept_if_time_runs_out_as_written(time_for_two_rounds, monkeypatch):
    solve_round = SolverBackend.solve

    def late_as_written(self, problem, is_round=False):
        if not is_round:
            raise TimeLimitError("late")
        return solve_round(self, problem, is_round)

    monkeypatch.setattr(rounds, "_MOST_ROUNDS", 1)
    monkeypatch.setattr(SolverBackend, "solve", late_as_written)
    problem, w = long_only(least)
    with pytest.warns(ConvergenceWarning):
        result = solve_cvxpy(problem, time_limit=time_for_two_rounds)
    assert result.status == "user_limit"
    assert result.objective == pytest.approx(co.cvar(L @ w.value, 0.9), rel=1e-12)


def test_a_time_limit_with_no_feasible_point_raises():
    problem, w = long_only(capped)
    with pytest.raises(TimeLimitError, match="time_limit=1e-09"):
        solve_cvxpy(problem, time_limit=1e-9)
    assert w.value is None


def test_a_rough_solver_is_not_called_optimal():
    problem, _ = long_only(capped)
    with pytest.warns(ConvergenceWarning, match="short of tol=1e-09"):
        result = solve_cvxpy(problem, solver="SCS", tol=1e-9, eps_abs=1e-2, eps_rel=1e-2)
    assert result.status == problem.status == "optimal_inaccurate"


def test_verbose_prints_a_line_for_each_round(capsys):
    result = solve_cvxpy(long_only(least)[0], verbose=True)
    assert len(capsys.readouterr().out.splitlines()) == result.rounds
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.gap = 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "best"}, "'CLARABEL'.*got 'best'"),
        ({"tol": 0}, "tol must be above 0"),
        ({"time_limit": -1}, "time_limit must be above 0"),
        ({"gp": True}, "does not take gp=True"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve_cvxpy(long_only(least)[0], **arguments)


def test_bad_models():
    with pytest.raises(ValueError, match=r"must be a cvxpy\.Problem"):
        solve_cvxpy(co.Problem(L, 0.9))
    with pytest.raises(cp.DCPError):
        solve_cvxpy(long_only(lambda w: [cp.Maximize(risk(w))])[0])
    with pytest.raises(cp.SolverError):
        solve_cvxpy(long_only(with_cones)[0], solver="HIGHS")
    broken = L.copy()
    broken[17, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(inf\) at \[17\]"):
        solve_cvxpy(long_only(lambda w: [cp.Minimize(cp.cvar(broken @ w, 0.9))])[0])
