"""A workspace gives the answers of fresh solves, and keeps what an update leaves true."""

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt._solve.workspace import Restart, Workspace
from cvar_opt.datasets import make_scenarios
from cvar_opt.terms import Absolute, CVaR, Linear

FORECAST = np.linspace(0, 2e-3, 12)


def problem_of(losses, weight=1.0, turnover=0.9, upper=1.0, budget=1.0):
    objective = CVaR(losses) + weight * Linear(-FORECAST)
    limits = [Absolute(center=1 / 12) <= turnover]
    return co.Problem.from_terms(objective, limits, lower=0, upper=upper, budget=budget)


@pytest.mark.parametrize("n_rows", [300, 40_000])
@pytest.mark.parametrize(
    ("change", "stated"),
    [
        ({"weights": np.array([1.0, 3.0, 0.0])}, {"weight": 3.0}),
        ({"caps": np.array([0.5])}, {"turnover": 0.5}),
        ({"upper": np.full(12, 0.15)}, {"upper": 0.15}),
        ({"rhs": np.array([1.2])}, {"budget": 1.2}),
    ],
    ids=["weight", "cap", "bound", "right-hand side"],
)
def test_an_update_gives_the_optimum_of_the_changed_problem(change, stated, n_rows):
    losses = make_scenarios(n_rows, 12, random_state=0)
    workspace = Workspace(problem_of(losses)._model)
    before = workspace.solve().point.objective
    workspace.update(**change)
    after, fresh = workspace.solve(Restart()), co.solve(problem_of(losses, **stated))
    assert after.certificate.optimal
    assert after.point.objective == pytest.approx(fresh.objective, rel=1e-6)
    assert after.point.objective != pytest.approx(before, rel=1e-4)


@pytest.mark.usefixtures("on_simplex")
def test_it_keeps_the_standard_form_and_the_basis():
    workspace = Workspace(problem_of(make_scenarios(2000, 12, random_state=0))._model)
    workspace.solve()
    stats, cold = workspace.monitor.stats, workspace.monitor.stats.pivots
    workspace.update(weights=np.array([1.0, 1.01, 0.0]))
    workspace.solve(Restart())
    assert (stats.direct_solves, stats.passes, stats.lowerings, stats.rounds) == (2, 2, 3, 0)
    assert stats.pivots - cold < cold / 3


@pytest.mark.usefixtures("in_rounds")
def test_it_keeps_the_band():
    workspace = Workspace(problem_of(make_scenarios(80_000, 12, random_state=0))._model)
    workspace.solve()
    stats = workspace.monitor.stats
    rounds, samples = stats.rounds, stats.samples
    workspace.update(weights=np.array([1.0, 1.001, 0.0]))
    assert workspace.solve(Restart(1.0)).certificate.optimal
    assert (stats.reused_bands, stats.rounds, stats.samples) == (1, rounds + 1, samples)


@pytest.mark.usefixtures("in_rounds")
def test_a_kept_band_that_no_longer_holds_is_replaced():
    losses = make_scenarios(80_000, 12, random_state=0)
    workspace = Workspace(problem_of(losses)._model)
    workspace.solve()
    workspace.update(weights=np.array([1.0, 30.0, 0.0]))
    found = workspace.solve(Restart(1.0))
    assert workspace.monitor.stats.reused_bands == 1
    assert found.certificate.optimal
    assert found.point.objective == pytest.approx(co.solve(problem_of(losses, 30.0)).objective)


def test_it_keeps_the_rescaled_data(settings):
    settings(direct_entries=0)
    units = 10.0 ** np.arange(-6, 6)
    losses = make_scenarios(500, 12, random_state=0) * units
    problem = co.Problem(losses, lower=0, A_eq=[units], b_eq=[1])
    workspace = Workspace(problem._model)
    first = workspace.solve().point.objective
    workspace.update(rhs=np.array([2.0]))
    assert workspace.solve(Restart()).point.objective == pytest.approx(2 * first, rel=1e-6)
    assert workspace.monitor.stats.rescalings == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lower": -np.ones(12)}, "cannot widen"), ({"rhs": np.ones(2)}, "one number for each")],
)
def test_an_update_that_it_cannot_honour_is_refused(change, message):
    workspace = Workspace(problem_of(make_scenarios(50, 12, random_state=0))._model)
    with pytest.raises(ValueError, match=message):
        workspace.update(**change)


def test_a_model_of_other_variables_forgets_the_last_optimum():
    workspace = Workspace(problem_of(make_scenarios(50, 12, random_state=0))._model)
    workspace.solve()
    workspace.update(co.Problem(make_scenarios(50, 4, random_state=0), lower=0, budget=1)._model)
    assert workspace.solve(Restart()).certificate.optimal


def test_a_restart_with_nothing_to_restart_from_is_a_cold_solve():
    workspace = Workspace(problem_of(make_scenarios(300, 12, random_state=0))._model)
    assert workspace.solve(Restart()).certificate.optimal
    assert workspace.monitor.stats.restarts == 0


@pytest.mark.usefixtures("in_rounds")
def test_a_frontier_restarts_at_each_point_and_samples_once(stats):
    losses = make_scenarios(80_000, 12, random_state=0)
    co.minimize_cvar(losses)
    samples = stats.samples
    co.efficient_frontier(losses, n_points=10)
    assert stats.samples == 2 * samples > 0
    assert stats.restarts >= 8


def test_the_best_ratio_restarts_at_each_level():
    stats = co.maximize_ratio(make_scenarios(500, 12, random_state=0), upper=0.3)._stats
    assert stats.restarts >= 1


@pytest.mark.usefixtures("on_simplex")
def test_a_tree_lowers_its_scenarios_once():
    losses = make_scenarios(300, 12, random_state=0)
    stats = co.minimize_cvar(losses, mean_weight=0.1, max_assets=3)._stats
    assert stats.nodes > 5
    assert stats.lowerings == 1


def test_parity_and_a_backtest_are_solved_in_a_workspace(stats):
    losses = make_scenarios(300, 5, random_state=0)
    co.risk_parity(losses)
    assert stats.solves == 1
    co.walk_forward(pd.DataFrame(losses), co.CVaRPortfolio(), window=200, step=25)
    assert (stats.solves, stats.restarts) == (1 + 4, 3)


def test_a_sample_that_is_mostly_undecided_is_not_solved_again(settings):
    rng = np.random.default_rng(0)
    costs = np.c_[(rng.random(30_000) < 0.2) * rng.uniform(5, 50, 30_000), np.ones(30_000)]
    loss = co.SimplexHingeLoss(rng.normal(size=(30_000, 3)), costs)
    problem = co.Problem(loss, 0.9, mean_weight=0.5, l2=0.01)
    usual = co.solve(problem)._stats.rounds
    settings(mostly_undecided=np.inf, undecided_margin=0.0)
    assert co.solve(problem)._stats.rounds > usual
