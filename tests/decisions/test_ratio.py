import itertools
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

ASSETS = ["bank", "insurer", "miner", "oil", "retail", "software"]
LOSSES = 100 * co.datasets.make_scenarios(400, 6, random_state=3)
LOSSES.flags.writeable = False
FRAME = pd.DataFrame(LOSSES, columns=ASSETS)
FORECAST = np.array([0.05, 0.06, 0.09, -0.02, 0.07, 0.11])
HELD = np.full(6, 1 / 6)


def reference(lower=0, upper=None, budget=1, risk_free=0, fee=0, held=0, gross=None, beta=0.95):
    """Return the best ratio by Charnes and Cooper's change of variables, y = t * x."""
    y, t, alpha = cp.Variable(6), cp.Variable(nonneg=True), cp.Variable()
    risk = alpha + cp.mean(cp.pos(LOSSES @ y - alpha)) / (1 - beta)
    constraints = [(FORECAST - risk_free) @ y - fee * cp.norm1(y - t * held) >= 0.1]
    constraints += [] if lower is None else [y >= t * lower]
    constraints += [] if upper is None else [y <= t * upper]
    constraints += [] if budget is None else [cp.sum(y) == t * budget]
    constraints += [] if gross is None else [cp.norm1(y) <= t * gross]
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
    return 0.1 / cp.Problem(cp.Minimize(risk), constraints).solve(solver="CLARABEL", **tight)


def best(losses=LOSSES, **options):
    return co.maximize_ratio(losses, **{"expected_returns": FORECAST} | options)


def assert_best(solution, ratio):
    assert solution.certificate.optimal
    assert solution.certificate.tol == 1e-7
    assert solution.ratio == pytest.approx(ratio, rel=1e-7)
    assert ratio * (1 - 1e-9) <= solution.ratio_bound <= solution.ratio * (1 + 1e-7)
    assert solution.ratio == pytest.approx(solution.excess_return / solution.cvar, rel=1e-12)
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beta": 0.5},
        {"risk_free": 0.08},  # the safest portfolio earns less
        {"upper": 0.25},
        {"lower": -0.1},
        {"lower": None},
        {"lower": None, "upper": 0.6},
        {"lower": 0.1, "upper": 1, "budget": None},
        {"budget": None},
        {"budget": None, "upper": 0.3, "risk_free": 0.04},
        {"budget": 0, "lower": None},
        {"budget": 0, "lower": -0.2},
    ],
    ids=str,
)
def test_the_ratio_is_that_of_a_cvxpy_model(options):
    solution = best(**options)
    assert_best(solution, reference(**options))
    excess = (FORECAST - options.get("risk_free", 0)) @ solution.x
    risk = co.cvar(LOSSES @ solution.x, options.get("beta", 0.95))
    assert solution.ratio == pytest.approx(excess / risk, rel=1e-12)


@pytest.mark.parametrize("held", [0, HELD], ids=["from cash", "from equal weights"])
@pytest.mark.parametrize(
    "options", [{}, {"lower": None}, {"budget": None}, {"budget": None, "upper": 0.4}], ids=str
)
def test_fees_and_a_gross_limit(held, options):
    fees, limits = Absolute(0.02, center=held), {"gross": Absolute() <= 1.3}
    solution = best(costs=fees, subject_to=limits, **options)
    assert_best(solution, reference(fee=0.02, held=held, gross=1.3, **options))
    assert solution.excess_return == pytest.approx(FORECAST @ solution.x - fees(solution.x))
    assert list(solution.problem.limits) == ["gross"]


@pytest.mark.parametrize("options", [{}, {"upper": 0.1}], ids=str)
def test_no_point_of_the_frontier_is_better_on_many_rows(options):
    losses = co.datasets.make_scenarios(20_000, 40, random_state=0)
    solution = co.maximize_ratio(losses, **options)
    assert solution.certificate.optimal
    assert solution.excess_return == pytest.approx(-solution.mean)
    for share in (0.99, 1.0, 1.01):
        near = co.minimize_cvar(losses, max_mean=share * solution.mean, **options)
        assert solution.ratio * 0.99 < -near.mean / near.cvar <= solution.ratio_bound * (1 + 1e-7)


def test_caps_hold_and_a_shadow_price_is_the_ratios_slope():
    free = best()
    cap = 0.97 * co.cvar(LOSSES @ free.x, 0.8)
    capped, looser = (best(max_cvar={0.8: each}, tol=1e-9) for each in (cap, cap + 1e-5))
    assert co.cvar(LOSSES @ capped.x, 0.8) == pytest.approx(cap)
    slope = -capped.shadow_prices["max_cvar"][0.8] / capped.cvar
    assert slope > 0
    assert (looser.ratio - capped.ratio) / 1e-5 == pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize(
    ("options", "size", "expected"),
    [
        ({}, Absolute(), 1.0),
        ({"upper": 5}, lambda x: x.max(), 5.0),
        ({"A_ub": np.ones((1, 6)), "b_ub": [0.5]}, Linear(1), 0.5),
        ({"max_cvar": {0.9: 1e6}}, CVaR(LOSSES, 0.9), 1e6),
        ({"subject_to": [Quadratic(1) <= 0.01]}, Quadratic(1), 0.01),
        ({"max_mean": 1.0}, Absolute(), 1.0),
    ],
)
def test_with_no_budget_the_portfolio_is_as_large_as_the_limits_allow(options, size, expected):
    solution = best(budget=None, **options)
    assert_best(solution, reference())
    assert size(solution.x) == pytest.approx(expected, rel=1e-9)


def test_a_limit_that_binds_at_a_tiny_size_does_not_hide_the_best_direction():
    upper = np.array([1, 1, 1, 1, 1, 1e-3])
    solution = best(budget=None, upper=upper)
    assert_best(solution, reference())
    assert solution.x[-1] == pytest.approx(1e-3)


def test_a_direction_may_beat_the_first_levels_but_not_the_last():
    solution = best(budget=None, costs=Absolute(0.02, center=1e6 * HELD))
    assert_best(solution, reference(budget=None, fee=0.02, held=HELD))


def test_a_ratio_that_is_never_reached():
    with pytest.raises(co.UnboundedError, match=r"keeps rising.*grow without limit"):
        best(lower=None, risk_free=0.5)
    with pytest.raises(co.UnboundedError, match=f"keeps rising, to about {reference():.4g}"):
        best(lower=0.1, budget=None)
    with pytest.raises(co.UnboundedError, match=r"keeps rising.*shrinks to nothing"):
        best(budget=None, upper=1, costs=Quadratic(0.1))


@pytest.mark.parametrize("options", [{}, {"upper": 0.5}, {"budget": None}], ids=str)
@pytest.mark.parametrize("risk_free", [FORECAST.max(), 1.0])
def test_no_portfolio_earns_more_than_the_rate(options, risk_free):
    with pytest.raises(co.InfeasibleError, match="No portfolio earns more than the risk-free"):
        best(risk_free=risk_free, **options)


def test_a_mean_that_is_only_rounding_is_no_return():
    with pytest.raises(co.InfeasibleError, match="No portfolio earns more"):
        co.maximize_ratio(LOSSES - LOSSES.mean(axis=0))


@pytest.mark.parametrize(
    ("extra", "options"),
    [(0.0, {}), (-0.01, {}), (-0.01, {"budget": None}), (-LOSSES[:, 0], {})],
)
def test_a_portfolio_with_no_tail_risk_is_named(extra, options):
    with pytest.raises(co.UnboundedError, match=r"'extra'.* has no tail risk"):
        co.maximize_ratio(FRAME.assign(extra=extra), **options)


def test_short_sales_on_few_scenarios_have_no_tail_risk():
    with pytest.raises(co.UnboundedError, match="has no tail risk"):
        best(LOSSES[:5], lower=None)


def test_limits_that_clash_are_named():
    with pytest.raises(co.InfeasibleError, match="'calm'"):
        best(subject_to={"calm": CVaR(LOSSES, 0.9) <= 0.1})
    with pytest.raises(co.InfeasibleError, match="upper bounds sum to 0"):
        best(upper=0)


def test_a_nearly_riskless_asset_leaves_the_bound_tight():
    losses = np.column_stack([LOSSES, 1e-5 * LOSSES[::-1, 0]])
    assert_best(best(losses, expected_returns=[*FORECAST, -0.01], upper=1), reference())


def test_expected_returns_by_name_or_as_a_term():
    named, ratio = pd.Series(FORECAST, ASSETS)[::-1], reference()
    for given in (named, named.to_dict(), Linear(named), FORECAST.tolist()):
        assert_best(best(FRAME, expected_returns=given), ratio)
    assert_best(best(FRAME, expected_returns=Mean(-FRAME)), co.maximize_ratio(FRAME).ratio)


def test_the_default_return_counts_the_weights_and_the_offset():
    counts, offset = np.random.default_rng(0).integers(0, 4, 400), -0.5 * LOSSES[:, 0]
    solution = co.maximize_ratio(co.LinearLoss(LOSSES, offset), sample_weight=counts)
    folded = np.repeat(LOSSES + offset[:, None], counts, axis=0)  # the weights sum to 1
    assert_best(solution, co.maximize_ratio(folded).ratio)


@pytest.mark.parametrize(("unit", "budget"), [(1e-9, 1), (1e10, 1), (1, 1e8), (1e-2, 1e-4)])
def test_units_do_not_matter(unit, budget):
    options = {"risk_free": 0.02 * unit, "budget": budget, "upper": 0.4 * budget}
    solution = best(unit * LOSSES, expected_returns=unit * FORECAST, **options)
    assert_best(solution, reference(risk_free=0.02, upper=0.4))
    np.testing.assert_allclose(solution.x / budget, best(risk_free=0.02, upper=0.4).x, atol=1e-5)


def as_dask(losses):
    return pytest.importorskip("dask.array").from_array(losses, chunks=(200, -1))


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, pd.DataFrame, np.float32, np.int64, np.flipud, sparse.csr_array, as_dask],
)
def test_any_kind_of_input_gives_the_same_ratio(convert):
    losses = np.round(100 * LOSSES)
    assert_best(co.maximize_ratio(convert(losses)), co.maximize_ratio(losses).ratio)


@pytest.mark.parametrize("solver", ["clarabel", "highs"])
def test_other_solvers(solver):
    solution = best(upper=0.4, solver=solver)
    assert solution.solver == solver
    assert_best(solution, reference(upper=0.4))


def test_a_warm_start_may_be_poor_or_infeasible():
    ratio = reference(upper=0.25)
    for guess in (best(), np.eye(6)[3], np.zeros(6)):
        assert_best(best(upper=0.25, warm_start=guess), ratio)


@pytest.mark.parametrize("options", [{}, {"upper": 0.3}], ids=str)
def test_out_of_time_it_warns_once_and_the_bound_holds(options):
    with pytest.warns(co.ConvergenceWarning, match="Raise time_limit") as caught:
        solution = best(time_limit=1e-9, **options)
    assert [each.filename for each in caught] == [__file__]
    assert not solution.certificate.optimal
    assert 0 < solution.ratio < reference(**options) <= solution.ratio_bound


def test_the_result_is_a_solution_that_pickles_and_prints():
    solution = best(FRAME)
    copy = pickle.loads(pickle.dumps(solution))
    assert isinstance(copy, co.Solution)
    assert_best(copy, solution.ratio)
    assert f"ratio={solution.ratio:.6g}, ratio_bound=" in repr(copy)
    assert "'software'" in repr(copy)
    assert not co.certify(copy.problem, HELD, copy.multipliers).optimal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected_returns": [1, 2]}, r"expected_returns has shape \(2,\)"),
        ({"expected_returns": [np.nan] * 6}, "expected_returns has the value nan"),
        ({"expected_returns": {"gold": 1}}, "names 'gold'"),
        ({"expected_returns": Absolute()}, "must be linear.*costs"),
        ({"risk_free": "0.01"}, "risk_free must be a finite number"),
        ({"costs": 0.01}, "costs must be a term"),
        ({"subject_to": [True]}, "must be a limit"),
        ({"warm_start": [1, 0]}, "warm_start has shape"),
        ({"losses": co.SimplexHingeLoss([[1.0]], [[0, 1]])}, "scenarios of assets"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        best(**options)


def test_a_limit_on_the_number_of_assets_equals_enumeration():
    losses = co.datasets.make_scenarios(300, 5, kind="independent", random_state=0)
    options = {"expected_returns": np.linspace(0.001, 0.002, 5)}
    found = co.maximize_ratio(losses, max_assets=2, **options)
    pairs = (np.isin(range(5), pair) * 1.0 for pair in itertools.combinations(range(5), 2))
    best = max(co.maximize_ratio(losses, upper=upper, **options).ratio for upper in pairs)
    assert found.ratio == pytest.approx(best, rel=1e-7)
    assert found.ratio_bound == pytest.approx(best, rel=1e-6)
    assert co.certify(found.problem, found.x, found.multipliers).optimal
    with pytest.raises(ValueError, match="rules out holding nothing"):
        co.maximize_ratio(losses, max_assets=2, lower=None, budget=0, **options)


def test_a_search_that_is_cut_short_has_a_good_portfolio_and_the_convex_bound(monkeypatch):
    losses, box = co.datasets.make_scenarios(300, 30, random_state=0), {"lower": -0.2, "upper": 0.3}
    convex, ticks = co.maximize_ratio(losses, **box).ratio, itertools.count()
    monkeypatch.setattr("cvar_opt._solve.monitor.time.perf_counter", lambda: next(ticks) / 100)
    with pytest.warns(co.ConvergenceWarning):
        found = co.maximize_ratio(losses, max_assets=8, time_limit=10, **box)
    assert convex / 2 < found.ratio < found.ratio_bound <= convex * (1 + 1e-6)
