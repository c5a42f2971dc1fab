from dataclasses import replace

import cvxpy as cp
import pytest
from threadpoolctl import threadpool_limits

from cvar_opt._solve import workspace
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.stats import Stats


def pytest_addoption(parser):
    parser.addoption("--without-simplex", action="store_true", help="as if there were no compiler")


def pytest_configure(config):
    simplex.AVAILABLE &= not config.getoption("--without-simplex")


@pytest.fixture
def on_interior_point(monkeypatch):
    """Turn the simplex off, for a test of what only the interior point does."""
    monkeypatch.setattr(simplex, "AVAILABLE", False)


@pytest.fixture
def on_simplex():
    if not simplex.AVAILABLE:
        pytest.skip("the simplex is not compiled")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests' matrices are small, and BLAS threads only fight over the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["native", "clarabel", "ecos", "highs"])
def exact_solver(request):
    """Each solver that can reach the default tolerance."""
    if request.param == "ecos" and "ECOS" not in cp.installed_solvers():
        pytest.skip("ECOS has no wheel here")
    return request.param


@pytest.fixture
def stats(monkeypatch):
    """The work of all the calls in a test, for those that return no `Solution` or raise."""
    shared = Stats()
    monkeypatch.setattr("cvar_opt._solve.monitor.Stats", lambda: shared)
    return shared


@pytest.fixture
def settings(monkeypatch):
    """A function that changes some of the solver's settings, for the rest of a test."""

    def change(**changes):
        monkeypatch.setattr(workspace, "DEFAULTS", replace(workspace.DEFAULTS, **changes))

    return change


@pytest.fixture
def in_rounds(settings):
    """Send no problem to the simplex whole, for a test of what only the rounds do."""
    settings(direct_entries=0, direct_entries_in_place=0)
