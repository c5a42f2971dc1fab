import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt._model.terms.logarithm import LogarithmTerm

ASSETS = ["bank", "insurer", "miner", "oil", "retail", "software"]


def scenarios(n_rows=300, n_assets=6, kind="factor"):
    return 100 * co.datasets.make_scenarios(n_rows, n_assets, kind=kind, random_state=3)


def assert_parity(solution, budgets=1.0, atol=1e-8):
    shares = budgets * np.ones(len(solution.x))
    assert solution.certificate.optimal
    assert not solution.certificate.rests_on_residuals
    found = solution.contributions / solution.cvar
    np.testing.assert_allclose(found, shares / shares.sum(), atol=atol, rtol=0)
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal


@pytest.mark.parametrize("kind", ["factor", "independent"])
@pytest.mark.parametrize("beta", [0.5, 0.95])
def test_the_weights_are_those_of_a_cvxpy_model(kind, beta):
    losses, rng = scenarios(kind=kind), np.random.default_rng(0)
    budgets, p = rng.dirichlet(np.full(6, 3)), rng.dirichlet(np.full(300, 3))
    y, alpha = cp.Variable(6), cp.Variable()
    objective = alpha + p @ cp.pos(losses @ y - alpha) / (1 - beta) - budgets @ cp.log(y)
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it may stop just short of that, which the weights show
        cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL", **tight)

    solution = co.risk_parity(losses, beta, risk_budgets=budgets, sample_weight=p)
    np.testing.assert_allclose(solution.x, y.value / y.value.sum(), atol=1e-6, rtol=0)
    assert_parity(solution, budgets)


@pytest.mark.parametrize(
    ("shape", "kind", "beta"),
    [
        ((10_000, 50), "factor", 0.95),
        ((10_000, 50), "independent", 0.99),
        ((2500, 100), "independent", 0.9),
        ((40, 60), "factor", 0.9),
        ((500, 8), "factor", 1.0),
        ((50, 1), "factor", 0.9),
    ],
)
def test_contributions_are_equal(shape, kind, beta):
    solution = co.risk_parity(scenarios(*shape, kind), beta, solver="native")
    assert_parity(solution)
    assert solution.x.sum() == pytest.approx(1, abs=1e-14)


def test_at_level_zero_the_weights_are_inverse_to_the_mean_losses():
    np.testing.assert_allclose(co.risk_parity([[0, 2], [2, 4]], 0).x, [0.75, 0.25], atol=1e-7)


def test_tied_scenarios():
    rng = np.random.default_rng(0)
    assert_parity(co.risk_parity((rng.random((6000, 8)) < 0.02) * rng.uniform(1, 2, 8) - 0.01))


def test_a_hedge_gets_its_share():
    losses = scenarios()
    losses[:, 0] = 0.05 * losses[:, 0] - losses[:, 1]
    assert co.minimize_cvar(losses).cvar > 0
    assert_parity(co.risk_parity(losses), atol=1e-7)


def test_budgets_over_eight_orders_of_magnitude():
    budgets = np.logspace(-8, 0, 6)
    solution = co.risk_parity(scenarios(), risk_budgets=budgets)
    np.testing.assert_allclose(solution.contributions / solution.cvar, budgets / sum(budgets), 1e-4)


def test_budgets_go_by_name_and_those_of_zero_are_not_held():
    frame = pd.DataFrame(scenarios(), columns=ASSETS).assign(cash=0.0)
    budgets = pd.Series({"oil": 3, "bank": 1, "miner": 0})
    solution = co.risk_parity(frame, risk_budgets=budgets)
    assert_parity(solution, np.array([1, 0, 0, 3, 0, 0, 0]))
    held = {name: weight for name, weight in solution.weights.items() if weight}
    alone = co.risk_parity(frame[["oil", "bank"]], risk_budgets=[0.75, 0.25])
    assert held == pytest.approx(alone.weights, abs=1e-8)


@pytest.mark.parametrize(("unit", "budget"), [(1e-9, 1), (1e10, 1), (1, 1e9), (1e-4, 1e-6)])
def test_units_do_not_matter(unit, budget):
    solution = co.risk_parity(unit * scenarios(), budget=budget)
    np.testing.assert_allclose(solution.x / budget, co.risk_parity(scenarios()).x, atol=1e-9)
    assert_parity(solution)


def test_an_asset_in_other_units_is_held_in_inverse_proportion():
    units = np.logspace(-4, 4, 6)
    x = co.risk_parity(scenarios() * units).x * units
    np.testing.assert_allclose(x / x.sum(), co.risk_parity(scenarios()).x, atol=1e-8)


def as_dask(losses):
    return pytest.importorskip("dask.array").from_array(losses, chunks=(1500, -1))


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, pd.DataFrame, np.float32, np.int64, np.flipud, sparse.csr_array, as_dask],
)
def test_any_kind_of_input_gives_the_same_weights(convert):
    losses = np.round(100 * scenarios(3000))
    losses.flags.writeable = False
    solution = co.risk_parity(convert(losses))
    np.testing.assert_allclose(solution.x, co.risk_parity(losses).x, atol=1e-8)
    assert_parity(solution)


def test_weights_count_as_repeated_rows():
    losses, counts = scenarios(), np.random.default_rng(0).integers(0, 4, 300)
    repeated = co.risk_parity(np.repeat(losses, counts, axis=0))
    losses[counts == 0] = np.nan
    np.testing.assert_allclose(co.risk_parity(losses, sample_weight=counts).x, repeated.x, 1e-7)


def test_the_problem_serves_like_any_other():
    solution = pickle.loads(pickle.dumps(co.risk_parity(scenarios())))
    problem, equal = solution.problem, np.full(6, 1 / 6)
    assert co.certify(problem, solution.x, solution.tail_weights).optimal
    assert co.certify(problem, solution.x).optimal
    assert not co.certify(problem, equal, solution.multipliers).optimal
    assert co.certify(problem, equal).gap == pytest.approx(
        problem.objective(equal) - solution.objective, rel=1e-5
    )
    assert co.certify(problem, np.eye(6)[0], solution.multipliers).objective == np.inf
    np.testing.assert_allclose(co.solve(problem, solver="native").x, solution.x, atol=1e-4)
    in_cvxpy = co.to_cvxpy(problem).problem.solve(solver="CLARABEL")
    assert in_cvxpy == pytest.approx(solution.objective, rel=1e-6)
    checked = [each for each in solution.history if each.checked]
    assert checked[-2].objective == pytest.approx(solution.objective, rel=1e-12)


def test_another_solver_is_certified_too():
    solution = co.risk_parity(scenarios(), solver="clarabel")
    assert solution.solver == "clarabel"
    assert_parity(solution, atol=1e-5)


def test_any_multipliers_give_a_function_below_the_logarithms():
    rng = np.random.default_rng(0)
    term = LogarithmTerm(np.array([0.5, 0.0, 2.0]), np.zeros(3))
    for slopes in (*rng.normal(size=(20, 3)), [np.nan, np.inf, -1e300]):
        below = term.minorant(term.repair(np.array(slopes)), 0)
        for x in rng.lognormal(size=(10, 3)):
            assert below.constant + below.gradient @ x <= term.evaluate(x).values[0]
    state = term.evaluate(x)
    tangent = term.minorant(state.exact_multipliers(np.ones(1, dtype=bool)), 0)
    assert tangent.constant + tangent.gradient @ x == pytest.approx(state.values[0])


@pytest.mark.parametrize(
    ("extra", "named"),
    [(0.0, "'extra': 1"), (-0.01, "'extra'"), (-scenarios()[:, 0], "'bank': 0.5, 'extra': 0.5")],
)
def test_a_portfolio_with_no_tail_risk_is_named(extra, named):
    with pytest.raises(co.UnboundedError, match=f"{named}.* has no tail risk"):
        co.risk_parity(pd.DataFrame(scenarios(), columns=ASSETS).assign(extra=extra))


def test_out_of_time_it_warns_and_the_bound_holds():
    with pytest.warns(co.ConvergenceWarning, match="Raise time_limit") as caught:
        solution = co.risk_parity(scenarios(), time_limit=1e-9)
    assert [each.filename for each in caught] == [__file__]
    assert not solution.certificate.optimal
    assert solution.x.sum() == pytest.approx(1)
    assert solution.certificate.lower_bound <= co.solve(solution.problem).objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk_budgets": [1, 1, 1, 1, 1, -2]}, "must not be negative, got -2"),
        ({"risk_budgets": np.zeros(6)}, "all zero"),
        ({"risk_budgets": [1, 2]}, r"shape \(2,\)"),
        ({"risk_budgets": [1, 1, 1, 1, 1, np.nan]}, "has the value nan"),
        ({"risk_budgets": {"gold": 1}}, "names 'gold'"),
        ({"budget": 0}, "budget must be above 0"),
        ({"beta": 95}, "pass 0.95"),
        ({"tol": 0}, "tol must be above 0"),
        ({"losses": [[1, np.nan]]}, r"NaN at \[0, 1\]"),
        ({"losses": co.LinearLoss([[1.0]], offset=[1.0])}, "has an offset"),
        ({"losses": co.SimplexHingeLoss([[1.0]], [[0, 1]])}, "scenarios of assets"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        co.risk_parity(**{"losses": scenarios()} | options)
