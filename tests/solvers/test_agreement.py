"""The native solver, alone, against the solvers that share no numerics with it."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import cvar_opt as co

LOSSES = ["linear", "simplex hinge", "margin"]
FEATURES = ["plain", "weights", "mix", "ridge", "bounds", "rows", "mean cap", "cvar caps", "all"]


def random_problem(kind, feature, n_rows=60, n_columns=4):
    """Return a problem whose limits are met by one point, and cut off the free optimum."""
    rng = np.random.default_rng([LOSSES.index(kind), FEATURES.index(feature)])
    data = rng.standard_t(5, (n_rows, n_columns))
    if kind == "linear":
        loss = co.LinearLoss(data + rng.normal(0, 0.3, n_columns), rng.normal(size=n_rows))
        options = {"lower": 0.0, "budget": 1.0}
    else:
        costs = np.exp(0.5 * data[:, :3].clip(-3, 3) + 0.5 * rng.normal(size=(n_rows, 3)))
        loss = (co.MarginLoss if kind == "margin" else co.SimplexHingeLoss)(data, costs)
        options = {}

    def has(name):
        return feature in (name, "all")

    if has("weights"):
        options["sample_weight"] = rng.integers(4, size=n_rows)
    other = co.solve(co.Problem(loss, 0.3, l2=0.05, **options)).x
    losses, weights = loss(other), options.get("sample_weight")
    if has("mix"):
        options["mean_weight"] = 0.4
    if has("ridge"):
        options["l2"] = 0.1
    if has("bounds"):
        options.update(lower=other - 0.05, upper=other + 0.05)
    if has("rows"):
        rows = rng.normal(size=(3, len(other)))
        options.update(
            A_eq=rows[:1], b_eq=rows[:1] @ other, A_ub=rows[1:], b_ub=rows[1:] @ other + 0.01
        )
    if has("mean cap"):
        options["max_mean"] = co.cvar(losses, 0, sample_weight=weights) + 0.01
    if has("cvar caps"):
        options["max_cvar"] = {
            level: co.cvar(losses, level, sample_weight=weights) + 0.02 for level in (0.5, 1)
        }
    return co.Problem(loss, 0.85, **options)


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("feature", FEATURES)
def test_native_agrees_with_every_solver(kind, feature):
    problem = random_problem(kind, feature)
    native = co.solve(problem, solver="native")
    assert native.certificate.optimal
    for solver in {"CLARABEL", "ECOS", "HIGHS"} & set(cp.installed_solvers()):
        other = co.solve(problem, solver=solver)
        assert other.certificate.optimal
        assert native.objective == pytest.approx(other.objective, rel=1e-6)
    # The program as users get it, in their units and with nothing of ours around the solver.
    assert co.to_cvxpy(problem).problem.solve(solver="CLARABEL") == pytest.approx(
        native.objective, rel=1e-6
    )


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("feature", ["plain", "ridge", "bounds"])
def test_osqp_gets_an_honest_certificate(kind, feature):
    problem = random_problem(kind, feature)
    optimum = co.solve(problem, solver="native").objective
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        certificate = co.solve(problem, solver="osqp").certificate
    assert certificate.lower_bound <= optimum + 1e-12
    assert any(each.category is co.ConvergenceWarning for each in caught) != certificate.optimal
    assert not certificate.optimal or certificate.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("feature", ["plain", "all"])
def test_screened_solves_agree_too(kind, feature, settings):
    settings(direct_entries=0)
    problem = random_problem(kind, feature, n_rows=3000, n_columns=3)
    native = co.solve(problem, solver="native")
    assert native.certificate.optimal
    assert 0 < native._stats.last.rows < 3000
    assert native.objective == pytest.approx(
        co.solve(problem, solver="clarabel").objective, rel=1e-6
    )


@pytest.mark.parametrize("kind", LOSSES)
def test_a_fixed_alpha(kind, exact_solver):
    problem = random_problem(kind, "mix")
    joint = co.solve(problem)
    at_the_optimum = co.solve(problem._at_alpha(joint.value_at_risk), solver=exact_solver)
    assert at_the_optimum.objective == pytest.approx(joint.objective, rel=1e-6)
    assert co.solve(problem._at_alpha(0.0), solver=exact_solver).objective > joint.objective + 1e-3
