"""The simplex alone, against HiGHS and the interior point."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

import cvar_opt as co
from cvar_opt._data.matrices.dense import Dense
from cvar_opt._model.standard_form.program import Program, Status
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock
from cvar_opt._solve.interior_point import mehrotra as interior_point
from cvar_opt._solve.interior_point.mehrotra import Goal
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.settings import DEFAULTS
from cvar_opt._solve.simplex import driver
from cvar_opt._solve.simplex.kink_form import Hinges, KinkForm
from tests.inner.programs import as_program, stored

pytestmark = pytest.mark.usefixtures("on_simplex")


def least_cvar(losses, lower=0.0, upper=np.inf, start=None, settings=DEFAULTS, monitor=None):
    """Return the vertex of least CVaR at 0.8 under a budget, its tail weights, and its price."""
    n, d = losses.shape
    loss, ones = LinearBlock(Dense(losses.T), slice(d)), np.ones((1, n))
    tail = TailBlock(loss, ones[0] / n, 0 * ones, 5 / n * ones, np.ones(1), np.ones(1, bool))
    program = Program(
        constants=np.array([0.0, -1.0]),
        linear=np.array([np.zeros(d), np.ones(d)]),
        blocks=(tail,),
        couplings=(np.array([[1.0, 0.0]]),),
        lower=np.full(d, float(lower)),
        upper=np.full(d, float(upper)),
        alpha_bound=np.inf,
        n_caps=0,
        equal=np.ones(1, bool),
        penalty=1e6,
    )
    vertex = driver.solve(program, start, 1.0, settings, monitor or Monitor())
    return vertex, 5 / n * vertex.blocks[0].shares[0], vertex.prices[0]


def by_highs(losses, lower, upper):
    n, d = losses.shape
    cost, above = np.r_[np.zeros(d), 1, np.full(n, 5 / n)], np.c_[losses, -np.ones(n), -np.eye(n)]
    bounds = [(lower, upper)] * d + [(None, None)] + [(0, None)] * n
    return linprog(cost, above, np.zeros(n), [np.arange(len(cost)) < d], [1], bounds)


@pytest.mark.parametrize("kind", ["normal", "ties", "repeats", "zeros"])
@pytest.mark.parametrize(("lower", "upper"), [(0, np.inf), (0, 0.25), (-1, 1), (-np.inf, np.inf)])
def test_it_reaches_the_optimum_with_its_multipliers(kind, lower, upper):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        losses = rng.normal(size=(rng.integers(5, 120), rng.integers(4, 12)))
        if kind == "ties":
            losses = np.round(losses) * (rng.random(losses.shape) < 0.3)
        elif kind == "repeats":
            losses = losses[rng.integers(5, size=len(losses))][:, rng.integers(4, size=6)]
        losses *= kind != "zeros"
        (vertex, weights, price), wanted = (
            least_cvar(losses, lower, upper),
            by_highs(losses, lower, upper),
        )
        if wanted.status == 3:
            assert vertex.status is Status.UNBOUNDED
            continue
        assert vertex.status is Status.CONVERGED
        assert vertex.x.sum() == pytest.approx(1, abs=1e-9)
        assert co.cvar(losses @ vertex.x, 0.8) == pytest.approx(wanted.fun, abs=1e-8)
        slopes = weights @ losses + price
        assert weights.sum() == pytest.approx(1)
        assert (slopes[vertex.x > lower] < 1e-8).all()
        assert (slopes[vertex.x < upper] > -1e-8).all()


def test_it_restarts_from_the_basis_of_a_point():
    losses = co.datasets.make_scenarios(2000, 30, random_state=0)
    cold = least_cvar(losses)[0]
    assert least_cvar(losses, start=cold.x.copy())[0].iterations <= 3
    assert least_cvar(losses[10:], start=cold.x.copy())[0].iterations < cold.iterations / 2


def test_it_takes_the_programs_of_the_interior_point():
    program = as_program(spec := stored("one tail"))
    inside = interior_point.interior_point(program, Goal(4.0, np.ones(1), 1e-10, 1.0), bool)
    vertex = driver.solve(program, 0 * program.lower, 1.0, DEFAULTS, Monitor())
    assert inside.trace[-1][1] == pytest.approx(spec["optimum"])
    np.testing.assert_allclose(vertex.x, inside.x, atol=1e-6)
    np.testing.assert_allclose(vertex.prices, inside.prices, atol=1e-6)
    np.testing.assert_allclose(vertex.blocks[0].shares, inside.blocks[0].shares, atol=1e-6)


def test_it_is_offered_a_capped_tail_but_no_loss_with_hinges():
    losses = co.datasets.make_scenarios(50, 3, random_state=0)
    assert co.Problem(losses, max_cvar={0.9: 1})._model.is_piecewise_linear
    assert not co.Problem(co.MarginLoss(losses, abs(losses)))._model.is_piecewise_linear


def test_it_looks_at_the_clock_and_lets_an_interrupt_through(monkeypatch):
    often = replace(DEFAULTS, work_between_checks=1)
    losses = co.datasets.make_scenarios(500, 20, random_state=0)
    stopped = least_cvar(losses, settings=often, monitor=Monitor(0.0))[0]
    assert (stopped.status, stopped.iterations) == (Status.TIME_LIMIT, 2)  # one meets the budget

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "expired", property(interrupt))
    with pytest.raises(KeyboardInterrupt):
        least_cvar(losses, settings=often)


@pytest.mark.parametrize(
    "limit", [{"simplex_free": 20}, {"steps_for_free": 1, "steps_for_variable": 0}]
)
@pytest.mark.parametrize("n_rows", [400, 30_000])
def test_it_hands_over_to_the_interior_point(n_rows, limit, settings):
    losses = co.datasets.make_scenarios(n_rows, 40, kind="independent", random_state=0)
    wanted = co.minimize_cvar(losses, solver="native").cvar
    settings(**limit)
    solution = co.minimize_cvar(losses, solver="native")
    assert solution.cvar == pytest.approx(wanted)
    assert solution._stats.iterations > 0


def test_it_releases_the_gil():
    from cvar_opt._solve.simplex.kernel import Simplex

    rng, (m, n) = np.random.default_rng(0), (80, 4000)
    tail = Hinges(rng.normal(size=(n, m)), None, rng.normal(size=n), np.ones(n), np.ones(1), None)
    box = -np.ones(m), np.ones(m)
    form = KinkForm(np.zeros(1), np.zeros((1, m)), *box, 0, np.zeros(0, bool), np.inf, [tail])
    running = Simplex(form, np.zeros(m), None, m)
    running.start(1.0, False, 0)
    worker, seen = threading.Thread(target=running.run, args=(10**6,)), set()
    worker.start()
    while worker.is_alive():
        seen.add(running.steps)
    assert seen - {0, running.steps}, "no other thread ran between its first step and its last"


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_column_of_rounding_residue_gives_no_zero_pivot():
    solution = co.minimize_cvar([[-1.0, 0.0], [-2.0, -2e-20]], 0.5, solver="native")
    assert solution.certificate.optimal
    assert solution.cvar == pytest.approx(-1)


@pytest.mark.parametrize("n_rows", [300, 30_000])
@pytest.mark.parametrize("fee", [0, 0.002])
@pytest.mark.parametrize("most", [0.2, 5.0])
def test_it_takes_caps_on_absolute_terms(n_rows, fee, most, monkeypatch):
    losses = co.datasets.make_scenarios(n_rows, 25, random_state=0)
    turnover, short = co.terms.Absolute(center=np.full(25, 0.04)), co.terms.Absolute(0, below=1)
    objective, limits = co.terms.CVaR(losses) + fee * turnover, [turnover <= most, short <= 0.1]
    problem = co.Problem.from_terms(objective, limits, lower=-0.2, budget=1)
    with monkeypatch.context() as patch:
        patch.setattr(driver, "AVAILABLE", False)
        wanted = co.solve(problem, solver="native", tol=1e-9)
    found = co.solve(problem, solver="native")
    assert found._stats.iterations == 0 < found._stats.pivots
    assert found.certificate.optimal
    assert found.objective == pytest.approx(wanted.objective, rel=1e-8)
    for limit in (0, 1):
        assert found.shadow_prices[limit] == pytest.approx(wanted.shadow_prices[limit], abs=1e-6)


def test_a_slack_cap_does_not_make_it_cycle_on_rounding(monkeypatch):
    statuses, run = [], driver.run_kernel
    monkeypatch.setattr(driver, "run_kernel", lambda *given: statuses.append(v := run(*given)) or v)
    losses = co.datasets.make_scenarios(400, 16, random_state=0)
    co.minimize_cvar(losses, lower=-0.1, max_assets=3)
    assert {status for status, *_ in statuses} == {Status.CONVERGED}
