import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import cvar_opt as co

L = np.array([[4.0, 0], [0, 2], [0, 0], [0, 0]])


@pytest.fixture(params=["auto", "native", "Clarabel", "ECOS", "osqp", "highs"])
def solver(request):
    if request.param == "ECOS" and "ECOS" not in cp.installed_solvers():
        pytest.skip("ECOS has no wheel here")
    return request.param


@pytest.fixture
def frame():
    losses = co.datasets.make_scenarios(300, 4, random_state=0)
    return pd.DataFrame(losses, columns=["bonds", "gold", "oil", "tech"])


@pytest.mark.parametrize(
    ("losses", "options", "x", "cvar"),
    [
        (L, {}, [1 / 3, 2 / 3], 4 / 3),
        (L * 1e9, {}, [1 / 3, 2 / 3], 4e9 / 3),
        (L * 1e-8, {}, [1 / 3, 2 / 3], 4e-8 / 3),
        (L + 1e6, {}, [1 / 3, 2 / 3], 1e6 + 4 / 3),
        (L, {"upper": 0.6}, [0.4, 0.6], 1.6),
        (L, {"budget": 100}, [100 / 3, 200 / 3], 400 / 3),
        (L, {"mean_weight": 1, "max_cvar": {0.75: 1.5}}, [0.25, 0.75], 1.5),
        (L, {"mean_weight": 1, "max_cvar": {0.75: 10}}, [0, 1], 2),
        (L, {"max_cvar": {0.75: 4 / 3}}, [1 / 3, 2 / 3], 4 / 3),
        (np.c_[L, [9] * 4], {}, [1 / 3, 2 / 3, 0], 4 / 3),
    ],
)
def test_known_answers(solver, losses, options, x, cvar):
    solution = co.minimize_cvar(losses, 0.75, solver=solver, **options)
    assert solution.certificate.optimal
    assert solution.solver == solver.lower().replace("auto", "native")
    assert_allclose(solution.x, x, rtol=1e-6)
    assert solution.cvar == pytest.approx(cvar, rel=1e-7)
    assert solution.x.min() >= 0
    assert solution.x.sum() == pytest.approx(options.get("budget", 1), rel=1e-14)


def test_tail_weights(solver):
    solution = co.minimize_cvar(L, 0.75, solver=solver)
    assert_allclose(solution.tail_weights, [1 / 3, 2 / 3, 0, 0], atol=1e-6)


def test_where_alternating_stalls(solver):
    solution = co.minimize_cvar([[1, 0]] * 4 + [[0, 3]], 0.6, solver=solver)
    assert_allclose([*solution.x, solution.cvar], [0.75, 0.25, 0.75], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upper": 0.4}, "upper bounds sum to 0.8, under the budget"),
        ({"lower": 0.6}, "lower bounds sum to 1.2, over the budget"),
        ({"lower": [0.5, 0], "upper": [0.4, 1]}, r"lower is above upper for x\[0\]"),
        ({"max_cvar": {0.75: 1}}, r"least CVaR at level 0.75 is 1.33333"),
        ({"max_mean": 0.4}, "max_mean=0.4 cannot be met: the least mean is 0.5"),
        ({"max_mean": 0.5, "max_cvar": {0.75: 1.5}}, "under max_mean=0.5 is 2"),
        ({"A_ub": [[1, 0], [1, 1]], "b_ub": [5, 0.5]}, r": budget=1, row 1 of A_ub\."),
        ({"A_eq": [[1, 0]], "b_eq": [2]}, "budget=1, row 0 of A_eq, lower"),
    ],
)
def test_infeasible(solver, options, message):
    with pytest.raises(co.InfeasibleError, match=message):
        co.minimize_cvar(L, 0.75, solver=solver, **options)


def test_unbounded(solver):
    arbitrage = pd.DataFrame({"dear": [2, 3, 4], "cheap": [1, 2, 3]})
    with pytest.raises(co.UnboundedError, match=r"'dear' falls.*lower and upper"):
        co.minimize_cvar(arbitrage, 0.5, lower=None, solver=solver)


def test_a_huge_unused_column_changes_nothing(exact_solver):
    solution = co.minimize_cvar(np.c_[L, [1e9, 2e9, 0, 5e8]], 0.75, solver=exact_solver)
    assert_allclose(solution.x, [1 / 3, 2 / 3, 0], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [50, 30_000])
def test_cash_is_found_exactly(n_rows):
    losses = np.c_[co.datasets.make_scenarios(n_rows, 5, random_state=0), np.zeros(n_rows)]
    assert co.minimize_cvar(losses, solver="native").x.tolist() == [0, 0, 0, 0, 0, 1]


def test_shadow_prices_are_slopes(exact_solver, frame):
    free = co.minimize_cvar(frame, 0.8, mean_weight=0.9)
    limits = {
        "budget": 1.0,
        "lower": np.array([0.01, 0.01, 0.12, 0.01]),  # HiGHS's QP solver fails on a bound of 1e-5
        "upper": np.array([1, 0.3, 1, 1]),
        "b_ub": np.array([0.31]),
        "max_cvar": {0.95: co.cvar(frame @ free.x, 0.95) * 1.2},
    }

    def solve(**changes):
        options = {"A_ub": [[1, 0, 0, 0]], "l2": 1e-3, "tol": 1e-8, **limits, **changes}
        return co.minimize_cvar(frame, 0.8, mean_weight=0.9, solver=exact_solver, **options)

    base, step = solve(), 1e-5
    assert set(base.shadow_prices) == set(limits)
    for name in ("budget", "lower", "upper", "b_ub"):
        slope = (solve(**{name: limits[name] + step}).objective - base.objective) / step
        assert slope == pytest.approx(np.sum(base.shadow_prices[name]), rel=1e-2, abs=1e-5)
    assert base.shadow_prices["budget"] > 0


def test_the_price_of_a_cap(exact_solver):
    solution = co.minimize_cvar(L, 0.75, mean_weight=1, max_cvar={0.75: 1.5}, solver=exact_solver)
    assert solution.shadow_prices["max_cvar"] == {0.75: pytest.approx(-0.25)}
    capped = co.minimize_cvar(L, 0.75, max_mean=0.6, solver=exact_solver)
    assert capped.shadow_prices["max_mean"] == pytest.approx(-4)


def test_contributions_sum_to_the_cvar(frame):
    solution = co.minimize_cvar(frame, 0.9)
    assert solution.contributions.sum() == pytest.approx(solution.cvar, rel=1e-7)
    assert_allclose(co.minimize_cvar(L, 0.75).contributions, [4 / 9, 8 / 9], rtol=1e-6)


def test_names_are_matched(frame):
    by_place = co.minimize_cvar(
        frame.to_numpy(),
        lower=[0, 0, 0, 0.3],
        upper=[0.1, None, None, 1],
        A_ub=[[0, 1, 2, 0]],
        b_ub=[0.8],
    )
    by_name = co.minimize_cvar(
        frame,
        lower={"tech": 0.3},
        upper=pd.Series({"tech": 1, "bonds": 0.1}),
        A_ub=pd.DataFrame({"oil": [2], "gold": [1]}),
        b_ub=[0.8],
    )
    assert_allclose(by_name.x, by_place.x, atol=1e-9)
    assert list(by_name.weights) == list(frame)
    assert "'tech'" in repr(by_name)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.int64,
        np.float32,
        np.asfortranarray,
        pd.DataFrame,
        scipy.sparse.csr_array,
    ],
)
def test_data_as_users_have_it(convert):
    losses = np.random.default_rng(0).integers(-9, 9, (3000, 4)).astype(float)
    assert co.minimize_cvar(convert(losses)).cvar == pytest.approx(co.minimize_cvar(losses).cvar)


def test_inputs_are_left_alone_and_not_copied():
    losses, weights, upper = (
        co.datasets.make_scenarios(9000, 4, random_state=0),
        np.arange(9000.0),
        np.ones(4),
    )
    for array in (losses, weights, upper):
        array.flags.writeable = False
    solution = co.minimize_cvar(losses, sample_weight=weights, upper=upper, mean_weight=0.5)
    assert solution.certificate.optimal
    assert solution.problem.loss._rows.matrix is losses


def test_a_solution_pickles(frame):
    solution = pickle.loads(pickle.dumps(co.minimize_cvar(frame)))
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal


def with_a_bad_entry(value):
    losses = co.datasets.make_scenarios(20_000, 40, random_state=0)
    losses[12_345, 39] = value
    return losses


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"losses": with_a_bad_entry(np.nan)}, r"losses.*NaN at \[12345, 39\]"),
        ({"losses": with_a_bad_entry(-np.inf), "mean_weight": 0.5}, r"infinity.*\[12345, 39\]"),
        ({"losses": [[1, np.nan]], "solver": "highs"}, "losses.*NaN"),
        ({"losses": [1, 2]}, r"losses must be 2-D, got shape \(2,\)"),
        ({"losses": np.empty((0, 3))}, "losses has no rows"),
        ({"losses": [[1, 2], [3]]}, "losses must be a rectangular"),
        ({"losses": pd.DataFrame({"day": ["Mon"], "a": [1]})}, "text and date columns"),
        ({"losses": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "several columns named 'a'"),
        ({"beta": 95}, "beta.*95.*0.95"),
        ({"mean_weight": -1}, "mean_weight.*-1"),
        ({"l2": -1}, "l2.*-1"),
        ({"sample_weight": [1, 1, 1, -2]}, "sample_weight.*-2"),
        ({"sample_weight": [0, 0, 0, 0]}, "sample_weight is all zero"),
        ({"upper": [1, 1, 1]}, r"upper has shape \(3,\)"),
        ({"upper": np.nan}, "upper has the value nan"),
        ({"upper": {"gold": 1}}, "upper names 'gold'"),
        ({"A_ub": [[1, 0]]}, "A_ub was given without b_ub"),
        ({"A_eq": [[1, 0, 0]], "b_eq": [1]}, r"A_eq has shape \(1, 3\)"),
        ({"max_cvar": 2}, "max_cvar must map levels to caps"),
        ({"max_cvar": {99: 2}}, "max_cvar.*0.99"),
        ({"solver": "gurobi"}, "solver must be one of.*'gurobi'"),
        ({"tol": 0}, "tol must be above 0"),
        ({"time_limit": -1}, "time_limit must be above 0"),
        ({"warm_start": [1]}, "warm_start has shape"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        co.minimize_cvar(**{"losses": L, **options})


def test_constraint_rows_and_limits_are_matched_by_label(frame):
    expected = co.minimize_cvar(frame, A_ub=[[1, 1, 0, 0], [0, 0, 0, 1]], b_ub=[0.3, 0.2]).x
    rows = [pd.Series({"gold": 1, "bonds": 1}), {"tech": 1}]
    assert_allclose(co.minimize_cvar(frame, A_ub=rows, b_ub=[0.3, 0.2]).x, expected)
    table = pd.DataFrame({"tech": [0, 1], "gold": [1, 0], "bonds": [1, 0]}, ["safe", "bold"])
    solution = co.minimize_cvar(frame, A_ub=table, b_ub={"bold": 0.2, "safe": 0.3})
    assert_allclose(solution.x, expected)
    with pytest.raises(ValueError, match=r"only b_ub has 'bolt'"):
        co.minimize_cvar(frame, A_ub=table, b_ub=pd.Series({"bolt": 0.2, "safe": 0.3}))
    backwards = pd.Series(solution.weights)[::-1]
    assert_allclose(solution.problem.loss(backwards), frame @ expected)


@pytest.mark.parametrize("limit", [1e9, 1e20])
def test_vast_bounds_act_as_none(frame, limit):
    vast = co.minimize_cvar(frame, lower=-limit, upper=limit, solver="native")
    assert vast.cvar == pytest.approx(co.minimize_cvar(frame, lower=None).cvar)


@pytest.mark.parametrize("budget", [0.1 + 0.2 - 0.3, 1e-11])
def test_a_budget_that_is_zero_but_for_rounding(frame, budget):
    options = {"lower": -1, "upper": 1, "mean_weight": 0.99, "solver": "native"}
    neutral = co.minimize_cvar(frame, budget=budget, **options)
    assert neutral.objective == pytest.approx(
        co.minimize_cvar(frame, budget=0, **options).objective
    )
