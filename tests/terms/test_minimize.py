import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvar_opt as co
from cvar_opt.terms import Absolute, CVaR, Linear, Mean, Quadratic

L = np.array([[4.0, 0], [0, 2], [0, 0], [0, 0]])
RISK, FIRST, SIMPLEX = CVaR(L, 0.75), Linear([1, 0]), {"lower": 0, "budget": 1}


@pytest.mark.parametrize("solver", ["native", "clarabel", "scs"])
@pytest.mark.parametrize(
    ("objective", "limit", "first", "price"),
    [
        (RISK, Absolute(center=[1, 0]) <= 1, 0.5, -2),
        (RISK, FIRST >= 0.5, 0.5, 4),
        (RISK, FIRST + 1 == 1.25, 0.25, -2),
        (RISK, Mean(L) >= 0.75, 0.5, 8),
        (RISK, Mean(L) == 0.625, 0.25, -4),
        (-FIRST, RISK <= 2, 0.5, -0.25),
        (-FIRST, RISK <= 1 + 2 * FIRST, 0.5, -0.5),
        (-FIRST, Quadratic([1, 0]) <= 0.25, 0.5, -1),
        (-FIRST, Quadratic([[1, -1], [-1, 1]]) <= 0.25, 0.75, -0.5),
        (RISK + Absolute(3, center=[0.8, 0.2]), FIRST <= 1, 0.8, 0),
        (Quadratic([1, 3]), RISK <= 9, 0.75, 0),
    ],
    ids=repr,
)
def test_known_answers_and_prices(objective, limit, first, price, solver):
    solution = co.minimize(objective, {"limit": limit}, solver=solver, **SIMPLEX)
    assert solution.certificate.optimal
    assert solution.solver == solver
    assert solution.x[0] == pytest.approx(first, abs=1e-6)
    assert solution.shadow_prices["limit"] == pytest.approx(price, abs=1e-4)
    assert solution.objective == pytest.approx(objective(solution.x))


def test_a_solver_with_no_settings_of_ours_is_judged_like_any_other():
    assert co.minimize(RISK, solver="SciPy", **SIMPLEX).cvar == pytest.approx(4 / 3)


@pytest.mark.parametrize("solver", ["highs", "osqp"])
def test_a_solver_without_cones_refuses_a_quadratic_cap(solver):
    with pytest.raises(ValueError, match=r"cannot take.*quadratic"):
        co.minimize(RISK, [Quadratic([1, 1]) <= 1], solver=solver, **SIMPLEX)


def test_a_solution_reports_on_the_first_cvar():
    losses = co.datasets.make_scenarios(400, 5, random_state=0)
    other, fees = CVaR(2 * losses[:99], 0.5), Absolute(1e-3, center=0.2)
    for objective, limits in [
        (Mean(losses[:9]) + 0.3 * CVaR(losses, 0.9) + fees, [other <= 1]),
        (Linear(losses[0]) + fees, [CVaR(losses, 0.9) <= 1, other <= 1]),
    ]:
        solution = co.minimize(objective, limits, **SIMPLEX)
        there = losses @ solution.x
        wanted = co.cvar(there, 0.9), co.value_at_risk(there, 0.9), there.mean()
        assert (solution.cvar, solution.value_at_risk, solution.mean) == pytest.approx(wanted)
        assert solution.tail_weights @ there == pytest.approx(solution.cvar, rel=1e-6)
        assert solution.contributions.sum() == pytest.approx(solution.cvar, rel=1e-6)
        assert solution.problem.beta == 0.9
        assert set(solution.shadow_prices) == {"lower", "budget", *range(len(limits))}


def test_a_problem_with_no_cvar():
    solution = co.minimize(Absolute(), A_eq=[[1, 2, 4]], b_eq=[2])
    assert solution.x.tolist() == [0, 0, 0.5]
    assert np.isnan(solution.cvar)
    assert co.to_cvxpy(solution.problem).alpha is None
    with pytest.raises(ValueError, match="no such term"):
        solution.contributions  # noqa: B018
    with pytest.raises(ValueError, match="no CVaR term"):
        co.baselines.alternate(solution.problem)


def test_a_problem_gives_back_its_terms_and_limits():
    problem = co.Problem(L, 0.75, mean_weight=0.5, l2=0.1, max_cvar={0.5: 1.2}, **SIMPLEX)
    again = pickle.loads(
        pickle.dumps(co.Problem.from_terms(problem.terms, problem.limits, **SIMPLEX))
    )
    assert co.solve(again).objective == pytest.approx(co.solve(problem).objective)
    assert (again.beta, again.mean_weight) == (0.75, 0.5)
    assert [(each.sense, each.bound) for each in again.limits.values()] == [("<=", 1.2)]


def test_alternating_on_terms():
    problem = co.Problem.from_terms(2 * RISK + Absolute(0.1, center=[1, 0]), [RISK <= 3], **SIMPLEX)
    stalled = co.baselines.alternate(problem, start=1.0)
    assert (
        stalled.certificate.lower_bound - 1e-9
        <= co.solve(problem).objective
        <= stalled.objective + 1e-9
    )


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"risk": RISK + 1 <= 2}, r"'risk' \(CVaR.*least value is 2.33333"),
        (
            {
                "idle": Absolute() <= 9,
                "turnover": Absolute(center=[1, 0]) <= 1,
                "risk": RISK <= 1.5,
            },
            r"'risk'.*least value under 'turnover' \([^']* is 2\. Raise",
        ),
        (
            {"floor": FIRST >= 0.75, "variance": Quadratic([1, 1]) <= 0.6},
            "'variance'.*'floor'.*0.625",
        ),
        ([FIRST >= 0.6, FIRST <= 0.5], r"subject_to\[0\].*subject_to\[1\]"),
    ],
)
def test_infeasible(limits, message, solver):
    with pytest.raises(co.InfeasibleError, match=message):
        co.minimize(Mean(L), limits, solver=solver, **SIMPLEX)


@pytest.mark.parametrize(
    ("objective", "limits"),
    [
        (Linear([-3, 0]) + Absolute([2, 1], center=5), []),
        (Linear([-1, 0]) + Quadratic([[1, -1], [-1, 1]]), [Absolute(0, below=1) <= 1]),
        (Linear([-1, 0]), [CVaR(-L) <= 1, Quadratic([0, 1]) <= 1]),
        (Linear([-9, 0]) + CVaR(co.MarginLoss([[1.0], [-1.0]], [[0, 4], [3, 1]])), []),
    ],
)
def test_unbounded(objective, limits):
    with pytest.raises(co.UnboundedError, match=r"x\[0\] rises"):
        co.minimize(objective, limits, solver="native")


@pytest.mark.usefixtures("in_rounds")
def test_positions_that_are_not_traded_stay_exactly_and_are_screened(stats):
    losses = co.datasets.make_scenarios(500, 400, random_state=0)
    held = np.random.default_rng(0).dirichlet(np.ones(400))
    turnover = Absolute(center=held)
    solution = co.minimize(CVaR(losses, 0.9), [turnover <= 0.05], solver="native", **SIMPLEX)
    assert turnover(solution.x) == pytest.approx(0.05)
    assert np.count_nonzero(solution.x != held) < 40
    assert 0 < stats.largest.columns < 150


@pytest.mark.usefixtures("in_rounds")
def test_each_tall_book_gets_a_band_and_a_warm_start_saves_the_samples():
    books = [co.datasets.make_scenarios(40_000, 10, random_state=seed) for seed in (0, 1)]
    cap = 1.02 * co.minimize_cvar(books[1], 0.99).cvar
    problem = co.Problem.from_terms(CVaR(books[0], 0.9), [CVaR(books[1], 0.99) <= cap], **SIMPLEX)
    cold = co.solve(problem, solver="native")
    assert cold.shadow_prices[0] < -1e-3
    assert 0 < cold._stats.last.rows < 5000
    warm = co.solve(problem, warm_start=cold)
    assert warm.objective == pytest.approx(cold.objective)
    assert warm._stats.samples == 0 < cold._stats.samples
    assert warm._stats.rounds < cold._stats.rounds


@pytest.mark.usefixtures("on_interior_point")
def test_slack_limits_are_screened(stats):
    losses, rng = co.datasets.make_scenarios(300, 30, random_state=0), np.random.default_rng(0)
    rows = rng.random((600, 30)) < 0.2
    options = {"A_ub": rows, "b_ub": 1.5 * rows.mean(axis=1) + 0.01, **SIMPLEX}
    native = co.minimize(CVaR(losses, 0.9), solver="native", **options)
    assert 0 < stats.largest.constraints < 300
    assert native.cvar == pytest.approx(
        co.minimize(CVaR(losses, 0.9), solver="highs", **options).cvar
    )


@pytest.mark.parametrize("fees", [0, 2e-4])
def test_a_frontier_of_a_forecast_under_limits(fees):
    losses = co.datasets.make_scenarios(3000, 8, random_state=0)
    forecast, turnover = np.linspace(0, 2e-3, 8), Absolute(center=1 / 8)
    mean = Linear(-forecast) + fees * turnover if fees else Linear(-forecast)
    limits = {"turnover": turnover <= 0.8}
    frontier = co.efficient_frontier(
        losses, n_points=5, mean=mean, subject_to=limits, solver="native"
    )
    assert_allclose(frontier.means, [mean(point.x) for point in frontier])
    assert_allclose(
        frontier.to_frame()["mean"], np.linspace(*frontier.means[[0, -1]], 5), rtol=1e-6
    )
    assert frontier.means[-1] == pytest.approx(co.minimize(mean, limits, **SIMPLEX).objective)
    x = cp.Variable(8, nonneg=True)
    traded = cp.norm1(x - 1 / 8)
    by_hand = [cp.sum(x) == 1, traded <= 0.8, fees * traded - forecast @ x <= frontier.means[2]]
    wanted = cp.Problem(cp.Minimize(cp.cvar(losses @ x, 0.95)), by_hand).solve("CLARABEL")
    assert frontier[2].cvar == pytest.approx(wanted, rel=1e-5)
    assert {"max_mean", "turnover"} <= set(frontier[2].shadow_prices)
    with pytest.raises(ValueError, match="8 variables"):
        co.efficient_frontier(losses, mean=Linear([1, 2]))


@pytest.mark.parametrize(
    "limit", [Absolute(0, below=1) <= 0, Absolute() <= 1, Absolute(center=0.25) <= 0], ids=repr
)
def test_a_limit_at_its_least_value_is_priced_by_what_loosening_gains(limit):
    risk = CVaR(co.datasets.make_scenarios(400, 4, random_state=1) * [1, 1, 2, 3])
    tight, loose = (
        co.minimize(risk, [limit.term <= limit.bound + room], budget=1) for room in (0, 1e-4)
    )
    assert tight.shadow_prices[0] == pytest.approx(
        (loose.objective - tight.objective) / 1e-4, rel=1e-2
    )


def test_the_price_of_a_floor_is_not_negative_however_it_is_written():
    limits = {"floor": FIRST >= Linear([0, 1]) + 0.5}  # noqa: SIM300
    assert co.minimize(RISK, limits, **SIMPLEX).shadow_prices["floor"] == pytest.approx(2)


def test_a_solution_stands_for_its_point():
    solution = co.minimize(RISK, **SIMPLEX)
    assert RISK(solution) == pytest.approx(4 / 3)
    assert co.certify(solution.problem, solution).optimal
    with pytest.raises(ValueError, match="Pass terms to minimize"):
        co.minimize_cvar(RISK)


@pytest.mark.usefixtures("in_rounds")
def test_many_caps_on_one_book_are_screened(stats):
    losses = co.datasets.make_scenarios(500, 8, random_state=0)
    caps = {
        level: 0.95 * co.cvar(losses.mean(axis=1), level) for level in np.linspace(0.5, 0.99, 8)
    }
    native, highs = (
        co.minimize_cvar(losses, mean_weight=1, max_cvar=caps, solver=name)
        for name in ("native", "highs")
    )
    assert native.mean == pytest.approx(highs.mean, rel=1e-5)
    assert 0 < stats.largest.caps < 6


@pytest.mark.usefixtures("on_simplex")
@pytest.mark.usefixtures("in_rounds")
def test_a_wide_book_starts_with_most_loans_on_the_right_bound(stats):
    rng = np.random.default_rng(0)
    losses = (rng.random((3000, 600)) < 0.01 * rng.gamma(1, 1, (3000, 1))) * rng.lognormal(
        0, 1, 600
    )
    cap = CVaR(losses, 0.95) <= 0.5 * co.cvar(losses.sum(axis=1))
    margin = losses.mean(axis=0) * rng.uniform(1, 3, 600)
    solution = co.minimize(Linear(-margin), [cap], lower=0, upper=1, solver="native")
    assert stats.cuts > 0
    assert stats.largest.columns < np.count_nonzero(solution.x)


def test_a_ray_is_looked_for_before_any_retry(stats):
    losses = co.datasets.make_scenarios(50_000, 10, random_state=0)
    losses[:, 1] = losses[:, 0] - 0.001
    with pytest.raises(co.UnboundedError):
        co.minimize_cvar(losses, lower=None, solver="native")
    assert stats.outcomes["STALLED"] == 0
