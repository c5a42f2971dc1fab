"""Limits, fallback and refusals."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._solve import monitor
from cvar_opt._solve.interior_point import newton

L = np.array([[4.0, 0], [0, 2], [0, 0], [0, 0]])


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves one second each time it is read, so that limits need no real time."""
    ticks = itertools.count()
    monkeypatch.setattr(monitor.time, "perf_counter", lambda: float(next(ticks)))


@pytest.mark.parametrize("limit", [0.5, 10, 30, 50, 65])
@pytest.mark.parametrize("kind", ["portfolio", "hinge"])
@pytest.mark.usefixtures("ticking", "on_interior_point")
def test_a_solve_cut_short_is_feasible_with_a_valid_bound(kind, limit):
    losses = co.datasets.make_scenarios(40_000, 10, random_state=0)
    if kind == "portfolio":
        problem = co.Problem(losses, lower=0, budget=1)
    else:
        problem = co.Problem(co.SimplexHingeLoss(100 * losses[:, :3], losses[:, 3:6]), l2=1e-4)
    optimum = co.solve(problem).objective
    with pytest.warns(co.ConvergenceWarning, match="Raise time_limit"):
        solution = co.solve(problem, time_limit=limit)
    assert not solution.certificate.optimal
    assert solution.certificate.violation <= 1e-7
    assert -np.inf < solution.certificate.lower_bound <= optimum <= solution.objective + 1e-9


@pytest.mark.usefixtures("ticking")
def test_no_feasible_point_in_time():
    with pytest.raises(co.TimeLimitError, match=r"time_limit=0\.5"):
        co.minimize_cvar(L, 0.75, max_mean=0.51, time_limit=0.5)


@pytest.mark.usefixtures("ticking")
def test_a_feasible_warm_start_is_an_answer():
    with pytest.warns(co.ConvergenceWarning):
        solution = co.minimize_cvar(L, 0.75, max_mean=0.51, time_limit=0.5, warm_start=[0, 1])
    assert solution.x.tolist() == [0, 1]


@pytest.mark.usefixtures("on_interior_point")
def test_an_interrupt_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(newton.NewtonSystem, "solve", interrupt)
    with pytest.raises(KeyboardInterrupt):
        co.minimize_cvar(L)


@pytest.mark.usefixtures("on_interior_point")
def test_auto_falls_back_on_clarabel_and_says_so(settings):
    settings(most_rounds=0)
    assert co.minimize_cvar(L, 0.75).solver == "clarabel"
    with pytest.warns(co.ConvergenceWarning, match="native solver stopped"):
        assert co.minimize_cvar(L, 0.75, solver="native").solver == "native"
    settings(fallback_entries=1)
    with pytest.warns(co.ConvergenceWarning):
        assert co.minimize_cvar(L, 0.75).solver == "native"


def test_a_missing_ecos_is_explained(monkeypatch):
    monkeypatch.setattr(cp, "installed_solvers", lambda: ["CLARABEL"])
    with pytest.raises(ValueError, match=r"'ecos' is not installed.*3\.13"):
        co.minimize_cvar(L, solver="ecos")


def test_ecos_refuses_a_time_limit(monkeypatch):
    monkeypatch.setattr(cp, "installed_solvers", lambda: ["ECOS"])
    with pytest.raises(ValueError, match="cannot keep to a time_limit"):
        co.minimize_cvar(L, solver="ecos", time_limit=5)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "highs"])
def test_the_other_solvers_take_a_time_limit(solver):
    assert co.minimize_cvar(L, 0.75, solver=solver, time_limit=600).certificate.optimal


def test_too_large_a_problem_is_refused_at_once():
    huge = np.broadcast_to(np.arange(1000.0), (10**7, 1000))
    with pytest.raises(ValueError, match=r"GB of memory.*solver='native'"):
        co.minimize_cvar(huge, solver="clarabel")
    with pytest.raises(ValueError, match=r"GB of memory.*bound them at 0"):
        co.minimize_cvar(np.random.default_rng(0).normal(size=(3, 400_000)), lower=None, l2=1)


def test_verbose_shows_progress_and_history_keeps_it(capsys):
    solution = co.minimize_cvar(L, 0.75, verbose=True)
    assert "lower bound 1.33333" in capsys.readouterr().out
    assert solution.history[-1].checked
    assert solution.history[-1].lower_bound == solution.certificate.lower_bound
    assert not solution.history[0].checked
    co.minimize_cvar(L, 0.75)
    assert capsys.readouterr().out == ""


@pytest.mark.usefixtures("ticking", "on_interior_point")
def test_a_frontier_cut_short_keeps_its_points():
    losses = co.datasets.make_scenarios(200, 5, random_state=0)
    with pytest.warns(co.ConvergenceWarning) as caught:
        frontier = co.efficient_frontier(losses, time_limit=200)
    assert 1 < len(frontier) < 20
    assert f"after {len(frontier)} of 20 points" in str(caught[-1].message)


def test_the_history_ends_with_the_answer_when_the_optimum_is_zero():
    losses = 0.02 * np.random.default_rng(0).normal(size=(20_000, 150)) + 0.001
    losses[:, 0] = 0
    solution = co.minimize_cvar(losses, lower=-1, upper=2)
    assert solution.history[-1].checked
    assert solution.history[-1].lower_bound == pytest.approx(0, abs=1e-12)
