import numpy as np
import pytest

import cvar_opt as co
from cvar_opt.datasets import make_scenarios


@pytest.mark.parametrize("beta", [0.05, 0.8, 0.95, 0.999, 1])
@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.usefixtures("in_rounds")
def test_tall_problems_are_solved_on_a_band(beta, order):
    losses = make_scenarios(60_000, 20, random_state=0)
    if order == "sorted":
        losses = losses[np.argsort(losses.sum(axis=1))]
    solution = co.minimize_cvar(losses, beta, solver="native")
    assert solution.certificate.optimal
    assert solution._stats.samples > 0
    assert 0 < solution._stats.last.rows < 10_000


@pytest.mark.parametrize("options", [{}, {"upper": 0.01}, {"max_mean": -1.2e-3}, {"l2": 0.05}])
def test_wide_problems_are_solved_on_a_few_columns(options, settings):
    settings(direct_entries=0)
    losses = make_scenarios(400, 1000, random_state=0)
    solution = co.minimize_cvar(losses, 0.9, solver="native", **options)
    assert solution.certificate.optimal
    assert 0 < solution._stats.last.columns < 600


def test_a_constraint_on_columns_outside_the_first_working_set():
    losses = make_scenarios(300, 200, random_state=0)
    worst = np.argsort(co.cvar(losses))[-3:]
    options = {"A_ub": -1.0 * np.isin(np.arange(200), worst)[None], "b_ub": [-0.5]}
    native = co.minimize_cvar(losses, solver="native", **options)
    assert native.x[worst].sum() == pytest.approx(0.5)
    assert native.cvar == pytest.approx(co.minimize_cvar(losses, solver="highs", **options).cvar)


def test_thousands_of_rows_tie_at_the_var():
    losses = np.random.default_rng(0).binomial(1, [0.02, 0.03, 0.04, 0.05], (50_000, 4))
    rows, counts = np.unique(losses, axis=0, return_counts=True)
    merged = co.minimize_cvar(rows, sample_weight=counts, solver="highs")
    assert co.minimize_cvar(losses, solver="native").cvar == pytest.approx(merged.cvar)


def test_a_cap_that_samples_cannot_meet():
    losses = make_scenarios(30_000, 10, random_state=2)
    least = co.minimize_cvar(losses, 0.99).cvar
    solution = co.minimize_cvar(
        losses, 0.99, mean_weight=1, max_cvar={0.99: least * 1.0001}, solver="native"
    )
    assert solution.certificate.optimal
    with pytest.raises(co.InfeasibleError, match=f"{least:.5g}"[:-1]):
        co.minimize_cvar(losses, max_cvar={0.99: least * 0.9999}, solver="native")


def test_a_tall_unbounded_problem():
    losses = make_scenarios(30_000, 5, random_state=0)
    with pytest.raises(co.UnboundedError):
        co.minimize_cvar(np.c_[losses, losses[:, 0] - 1e-3], lower=None, solver="native")


def test_more_features_than_rows_are_solved_in_their_span():
    rng = np.random.default_rng(0)
    loss = co.MarginLoss(rng.normal(size=(30, 80)), rng.exponential(size=(30, 3)))
    problem = co.Problem(loss, 0.7, l2=1.0)
    native = co.solve(problem, solver="native")
    assert 0 < native._stats.last.columns < problem.n_variables / 2
    assert native.objective == pytest.approx(co.solve(problem, solver="clarabel").objective)


@pytest.mark.parametrize("mean_weight", [0, 0.3])
def test_a_constant_rule_puts_every_row_on_a_kink(mean_weight):
    rng = np.random.default_rng(0)
    costs = np.c_[(rng.random(8000) < 0.2) * rng.uniform(5, 50, 8000), np.ones(8000)]
    loss = co.SimplexHingeLoss(rng.normal(size=(8000, 5)), costs)
    solution = co.solve(co.Problem(loss, 0.9, mean_weight=mean_weight, l2=0.01), solver="native")
    assert solution.objective == pytest.approx(1)
    assert np.abs(loss.coefficients(solution.x)[0]).max() < 1e-6


@pytest.mark.parametrize("quality", ["exact", "other rows", "poor", "infeasible"])
@pytest.mark.usefixtures("in_rounds")
def test_a_warm_start_changes_only_the_work(quality):
    losses = make_scenarios(50_000, 40, random_state=0)
    cold = co.minimize_cvar(losses)
    guess = {
        "exact": cold,
        "other rows": co.minimize_cvar(losses[:10_000]),
        "poor": np.eye(40)[7],
        "infeasible": -np.arange(40),
    }[quality]
    warm = co.minimize_cvar(losses, warm_start=guess, solver="native")
    assert warm.cvar == pytest.approx(cold.cvar, rel=1e-7)
    assert cold._stats.samples > 0
    assert warm._stats.samples == 0 or quality in ("poor", "infeasible")


@pytest.mark.parametrize("weighted", [False, True])
def test_an_exact_kernel_gathers_its_worst_rows(weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 8)), rng.integers(3, size=600) if weighted else None
    costs = np.exp(0.5 * X[:, :2] + 0.3 * rng.normal(size=(600, 2)))
    problem = co.CVaRPolicy(kernel="rbf", l2=1e-3).make_problem(X, costs, sample_weight=weights)
    solution = co.solve(problem, solver="native")
    assert solution.certificate.optimal
    assert solution._stats.outcomes["WORST_ROWS_CHANGED"] > 0
    assert solution._stats.last.rows < 350
