"""The clock and Ctrl-C, within a solve by Clarabel and within the search for units."""

import itertools
import signal

import cvxpy as cp
import pytest

import cvar_opt as co
from cvar_opt._solve.cvxpy.conic import units
from cvar_opt._solve.cvxpy.stoppable import HAS_CALLBACK
from cvar_opt._solve.monitor import Monitor

needs_callback = pytest.mark.skipif(not HAS_CALLBACK, reason="this Clarabel takes no callback")


def least_risk(budget=1):
    losses, w = co.datasets.make_scenarios(100, 5, random_state=0), cp.Variable(5, nonneg=True)
    return cp.Problem(cp.Minimize(cp.cvar(losses @ w, 0.9)), [cp.sum(w) == budget])


@needs_callback
def test_ctrl_c_ends_the_solve_at_that_iteration(monkeypatch):
    iterations = []

    def press_at_the_third():
        iterations.append(None)
        if len(iterations) == 3:
            signal.raise_signal(signal.SIGINT)
        return False

    monkeypatch.setattr(Monitor, "countdown", lambda _: press_at_the_third)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            co.solve_cvxpy(least_risk())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(iterations) == 3


@needs_callback
def test_an_iteration_that_would_pass_the_limit_is_not_started(monkeypatch):
    """Each look at the clock takes 100 seconds, so only our own callback can see time run out."""
    ticks = itertools.count(step=100.0)
    monkeypatch.setattr(Monitor, "seconds", property(lambda _: next(ticks)))
    problem = least_risk()
    with pytest.warns(co.ConvergenceWarning, match="Raise time_limit"):
        assert co.solve_cvxpy(problem, time_limit=650).status == "user_limit"
    assert problem.solver_stats.num_iters <= 3


def test_the_search_for_units_stops_at_the_limit(monkeypatch):
    fits, fit = [], units.cg
    monkeypatch.setattr(units, "cg", lambda *args, **more: fits.append(0) or fit(*args, **more))
    monkeypatch.setattr(Monitor, "seconds", property(lambda _: 100.0 * len(fits)))
    with pytest.raises(co.TimeLimitError):
        co.solve_cvxpy(least_risk(budget=1e9), time_limit=50)
    assert len(fits) == 1
