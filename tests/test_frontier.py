import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt.terms import Absolute, Linear, Quadratic


@pytest.mark.parametrize(
    ("n_rows", "options"),
    [(300, {"upper": 0.3}), (300, {"l2": 0.01, "max_cvar": {0.99: 0.06}}), (20_000, {})],
)
def test_each_point_is_the_capped_optimum(n_rows, options):
    losses = co.datasets.make_scenarios(n_rows, 40, random_state=1)
    frontier = co.efficient_frontier(losses, n_points=7, solver="native", **options)
    assert len(frontier) == 7
    assert all(point.certificate.optimal for point in frontier)
    assert (np.diff([point.mean for point in frontier]) < 0).all()
    assert (np.diff([point.objective for point in frontier]) > 0).all()
    assert frontier[0].objective == pytest.approx(co.minimize_cvar(losses, **options).objective)
    boldest = co.minimize_cvar(losses, mean_weight=1, **{**options, "l2": 0})
    assert frontier[-1].mean == pytest.approx(boldest.mean, rel=1e-5)
    cold = co.minimize_cvar(losses, max_mean=frontier[3].mean, **options)
    assert frontier[3].objective == pytest.approx(cold.objective, rel=1e-6)


def test_the_last_point_breaks_ties_in_the_mean_by_cvar():
    frontier = co.efficient_frontier([[2, -2, 0.5], [-2, 2, 0.5]], 0.5, n_points=3)
    np.testing.assert_allclose(frontier[-1].x, [0.5, 0.5, 0], atol=1e-6)


def test_the_table():
    losses = pd.DataFrame({"a": [4, 0, 0, 0], "b": [0, 2, 0, 0]})
    frontier = co.efficient_frontier(losses, 0.75, n_points=3)
    table = frontier.to_frame()
    assert list(table) == ["mean", "cvar", "value_at_risk", "optimal", "a", "b"]
    np.testing.assert_allclose(table["a"], [1 / 3, 1 / 6, 0], atol=1e-7)
    assert list(frontier[1:]) == [frontier[1], frontier[2]]


def test_a_frontier_needs_two_ends():
    losses = co.datasets.make_scenarios(200, 3, random_state=0)
    with pytest.raises(co.UnboundedError, match="frontier has no end"):
        co.efficient_frontier(losses, lower=None)
    with pytest.raises(ValueError, match=r"n_points.*1"):
        co.efficient_frontier(losses, n_points=1)


def test_the_exact_frontier_of_two_assets():
    frontier = co.efficient_frontier([[4, 0], [0, 2], [0, 3], [-12, 0]], 0.5, n_points=None)
    # From x = 1/3 on, the tail is the first row and the third, so the frontier is one edge.
    corners = [(point.x[0], point.mean, point.cvar) for point in frontier]
    np.testing.assert_allclose(corners, [(1 / 3, 1 / 6, 5 / 3), (1, -2, 2)], atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "highs"},
        {"upper": 0.4, "max_cvar": {0.95: 0.04}},
        {"mean": Linear(-np.arange(5) / 1e3) + Absolute(2e-4, center=0.2)},
        {"mean": Linear(-np.arange(5) / 1e3), "subject_to": [Linear([1, 1, 0, 0, 0]) >= 0.1]},
    ],
)
def test_the_exact_frontier_has_every_corner_and_no_other_point(options):
    losses, options = (
        co.datasets.make_scenarios(60, 5, random_state=0),
        {"solver": "native"} | options,
    )
    exact = co.efficient_frontier(losses, 0.8, n_points=None, **options)
    risks = np.array([point.cvar for point in exact])
    assert len(exact) > 4
    assert all(point.certificate.optimal for point in exact)
    assert (np.diff(-np.diff(risks) / np.diff(exact.means)) > 1e-6).all()
    even = co.efficient_frontier(losses, 0.8, n_points=25, **options)
    between = np.interp(-even.means, -exact.means, risks)
    np.testing.assert_allclose(between, [point.cvar for point in even], rtol=1e-6)
    assert co.certify(exact[2].problem, exact[2].x, exact[2].multipliers).optimal


def test_a_frontier_may_have_one_corner_and_a_curved_one_has_none():
    assert len(co.efficient_frontier([[2, 2], [0, -1]], 0.5, n_points=None)) == 1
    with pytest.raises(ValueError, match="curved"):
        co.efficient_frontier([[2, 2], [0, -1]], 0.5, n_points=None, l2=1)


def test_a_point_can_be_checked_against_the_problem_that_it_solves():
    losses = co.datasets.make_scenarios(200, 4, random_state=0)
    point = co.efficient_frontier(losses, n_points=3)[1]
    problem = co.Problem(losses, lower=0, budget=1, max_mean=point.mean)
    assert co.certify(problem, point.x, point.multipliers).optimal


def test_a_named_forecast_names_a_bare_matrix():
    frontier = co.efficient_frontier([[4, 0], [0, 2]], 0.5, mean=Linear({"a": 0, "b": -1}))
    assert frontier[-1].weights == pytest.approx({"a": 0, "b": 1})


def test_a_frontier_of_tracking_error_ends_on_the_benchmark():
    losses, benchmark = co.datasets.make_scenarios(500, 6, random_state=0), np.full(6, 1 / 6)
    error = Quadratic(np.cov(losses.T), center=benchmark)
    frontier = co.efficient_frontier(losses, n_points=4, mean=error, solver="native")
    np.testing.assert_allclose(frontier[-1].x, benchmark, atol=1e-5)


@pytest.mark.parametrize("seed", [3, 17])
def test_an_end_of_the_exact_frontier_comes_once(seed):
    losses = co.datasets.make_scenarios(60, 4, random_state=seed)
    limit = Absolute(center=0.25) <= 0.5
    frontier = co.efficient_frontier(losses, 0.9, n_points=None, subject_to=[limit])
    assert np.abs(np.diff([point.x for point in frontier], axis=0)).max(axis=1).min() > 1e-5


def test_a_less_exact_solver_finds_the_same_corners():
    losses = np.random.default_rng(0).normal(size=(60, 5))
    for solver in ("native", "clarabel"):
        assert len(co.efficient_frontier(losses, 0.8, n_points=None, solver=solver)) == 28


def test_an_edge_with_no_proof_is_reported(monkeypatch):
    monkeypatch.setattr(
        "cvar_opt._portfolio.frontier.tracer.Tracer._tilted", lambda *arguments: None
    )
    with pytest.warns(co.ConvergenceWarning, match="not proven straight"):
        co.efficient_frontier(np.random.default_rng(0).normal(size=(60, 5)), 0.8, n_points=None)


def test_a_warning_points_at_the_callers_line():
    losses = np.random.default_rng(0).normal(size=(60, 5))
    with pytest.warns(co.ConvergenceWarning) as caught:
        co.efficient_frontier(losses, 0.8, n_points=3, l2=0.1, tol=1e-18, solver="native")
    assert {each.filename for each in caught} == {__file__}
