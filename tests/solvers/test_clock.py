"""Long steps of dense algebra can be left when the time is up, and give the same results."""

import itertools

import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._certify import improve
from cvar_opt._data.clock import check_clock, until
from cvar_opt._data.matrices import stepwise
from cvar_opt._solve import monitor


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(stepwise, "_STEP", 100)
    monkeypatch.setattr(stepwise, "_LEAST_BLOCK", 4)


@pytest.mark.usefixtures("small_steps")
def test_steps_give_the_product_and_the_factor():
    rows = np.random.default_rng(0).normal(size=(37, 50))
    gram = stepwise.symmetric_product(rows, rows)
    np.testing.assert_allclose(gram, rows @ rows.T, atol=1e-12)
    np.testing.assert_allclose(stepwise.cholesky(gram), np.linalg.cholesky(gram), atol=1e-12)


def test_a_deadline_holds_inside_its_block_alone():
    reached = []
    with until(lambda: True):
        with until(lambda: False):
            check_clock()
            reached.append("inner")
        reached.append("between")
        check_clock()
        reached.append("outer")
    check_clock()
    assert reached == ["between"]


def test_a_large_singular_system_is_solved_in_the_least_squares_sense():
    rng = np.random.default_rng(0)
    rows, target = rng.normal(size=(40, 15)), rng.normal(size=40)
    gram = rows @ rows.T / 15
    found = improve._by_shifted_cholesky(gram, target)
    np.testing.assert_allclose(gram @ found, gram @ np.linalg.pinv(gram) @ target, atol=1e-4)


@pytest.mark.filterwarnings("ignore::cvar_opt.ConvergenceWarning")
@pytest.mark.usefixtures("small_steps", "on_interior_point")
def test_the_time_can_run_out_at_any_look_at_the_clock(monkeypatch):
    losses = co.datasets.make_scenarios(200, 12, random_state=0)
    optimum, ticks = co.minimize_cvar(losses, lower=None).objective, itertools.count()
    monkeypatch.setattr(monitor.time, "perf_counter", lambda: float(next(ticks)))
    for limit in range(1, 200, 3):
        certificate = co.minimize_cvar(losses, lower=None, time_limit=limit).certificate
        assert certificate.violation <= 1e-7
        assert certificate.lower_bound - 1e-9 <= optimum <= certificate.objective + 1e-9


@pytest.mark.usefixtures("on_interior_point")
def test_a_frontier_stops_at_the_first_point_after_the_limit():
    losses = co.datasets.make_scenarios(200, 12, random_state=0)
    with pytest.warns(co.ConvergenceWarning) as caught:
        frontier = co.efficient_frontier(losses, n_points=20, time_limit=1e-9)
    assert len(frontier) == 1
    assert "after 1 of 20 points" in str(caught[-1].message)
