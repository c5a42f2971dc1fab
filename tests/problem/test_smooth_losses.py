"""The smooth losses and the absolute one, against their formulas and against other solvers."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

import cvar_opt as co
from cvar_opt._model.losses.absolute import AbsoluteLoss
from cvar_opt._model.losses.logistic import LogisticLoss
from cvar_opt._model.losses.multinomial import MultinomialLoss
from cvar_opt._model.losses.squared import SquaredLoss
from cvar_opt._solve.screening.risk_band import RiskBand
from cvar_opt.terms import Linear, Mean

KINDS = ["logistic", "log", "squared", "absolute"]
each_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, n_rows=60, n_features=3, store=np.asarray):
    """Return a loss, and its formula as a function of x."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    if store is not np.asarray:
        X *= rng.random(X.shape) < 0.08
    signal = X @ rng.normal(size=(n_features, 3)) + 0.3 * rng.normal(size=(n_rows, 3))
    y, labels, costs = 50 + 7 * signal[:, 0], signal.argmax(axis=1), np.exp(signal).round()
    least = costs.min(axis=1)
    loss, of_scores = {
        "logistic": lambda: (
            LogisticLoss(store(X), costs),
            lambda f: least + ((costs - least[:, None]) * np.log2(1 + np.exp(3 * f - 1))).sum(1),
        ),
        "log": lambda: (
            MultinomialLoss(store(X), 1 - np.eye(3)[labels]),
            lambda f: -log_softmax(f, axis=1)[np.arange(n_rows), labels],
        ),
        "squared": lambda: (
            SquaredLoss(store(X), y, center=50, scale=7),
            lambda f: (y - f[:, 0]) ** 2,
        ),
        "absolute": lambda: (
            AbsoluteLoss(store(X), y, under=4, over=2, center=50, scale=7),
            lambda f: np.maximum(4 * (y - f[:, 0]), 2 * (f[:, 0] - y)),
        ),
    }[kind]()

    def formula(x):
        coef, intercept = loss.coefficients(x)
        return of_scores(X @ coef.T + intercept)

    return loss, formula


@each_kind
def test_the_loss_and_its_tangent_follow_the_formula(kind):
    (loss, formula), rng = make(kind), np.random.default_rng(1)
    x, weights, rows = rng.normal(size=loss.n_variables), rng.random(60), loss._rows
    assert_allclose(loss(x), formula(x), atol=1e-12)
    tangent = rows.minorant(weights, rows.exact_weights(rows.evaluate(x)[1]))
    assert tangent.constant + tangent.gradient @ x == pytest.approx(weights @ formula(x))
    slopes = approx_fprime(x, lambda at: weights @ formula(at), 1e-7)
    assert_allclose(tangent.gradient, slopes, rtol=1e-4, atol=1e-4)


@each_kind
def test_any_piece_weights_give_a_function_below_the_loss(kind):
    (loss, formula), rng = make(kind), np.random.default_rng(1)
    rows, x = loss._rows, rng.normal(size=loss.n_variables)
    exact = rows.exact_weights(rows.evaluate(x)[1])
    for noise in (1e-3, 0.1, 10):
        offered = exact + noise * rng.normal(size=exact.shape)
        offered[..., :3] = np.nan, np.inf, -np.inf
        for row, weights in enumerate(np.eye(60)):
            below = rows.minorant(weights, rows.repair(offered))
            assert below.constant + below.gradient @ x <= formula(x)[row] + 1e-9


@each_kind
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_all_solvers_agree_under_weights_and_a_cap(kind, store):
    loss, weights = make(kind, store=store)[0], np.arange(60) % 4
    options = {"sample_weight": weights, "l2": 0.01}
    ends = [co.solve(co.Problem(loss, beta, **options), solver="native").mean for beta in (0, 0.9)]
    problem = co.Problem(loss, 0.9, mean_weight=0.1, max_mean=np.dot(ends, [0.9, 0.1]), **options)
    native, clarabel = (co.solve(problem, solver=name, tol=1e-6) for name in ("native", "clarabel"))
    assert native.certificate.optimal
    assert native.shadow_prices["max_mean"] != 0
    assert clarabel.objective == pytest.approx(native.objective, rel=1e-6)
    written = co.to_cvxpy(problem).problem.solve(solver=cp.CLARABEL)
    assert written == pytest.approx(native.objective, rel=1e-6)
    assert co.certify(problem, native.x, native.multipliers, tol=1e-6).optimal
    off = co.certify(problem, native.x + 0.1, native.multipliers)
    assert not off.optimal
    assert off.lower_bound <= native.objective + 1e-6


@each_kind
def test_a_band_holds_a_fraction_of_many_rows(kind, monkeypatch):
    sizes, relax = [], RiskBand.standard_form
    monkeypatch.setattr(
        RiskBand,
        "standard_form",
        lambda band, *rest: sizes.append(len(band.index)) or relax(band, *rest),
    )
    problem = co.Problem(make(kind, 8000)[0], 0.8)
    assert co.solve(problem, solver="native").certificate.optimal
    assert max(sizes) < 4000


@each_kind
def test_more_features_than_rows(kind):
    problem = co.Problem(make(kind, 20, 40)[0], 0.7, l2=0.1)
    native = co.solve(problem, solver="native")
    assert native.certificate.optimal
    written = co.to_cvxpy(problem).problem.solve(solver=cp.CLARABEL)
    assert written == pytest.approx(native.objective, rel=1e-5)


def test_the_logistic_loss_bounds_the_cost_and_is_consistent():
    rng = np.random.default_rng(0)
    X, costs = rng.normal(size=(200, 2)), rng.exponential(size=(200, 4))
    loss, x = LogisticLoss(X, costs), rng.normal(size=9)
    coef, intercept = loss.coefficients(x)
    assert (loss(x) >= costs[np.arange(200), (X @ coef.T + intercept).argmax(axis=1)]).all()

    # The action that is most often the cheapest is the costliest on average.
    costs = np.array([[0, 2, 3]] * 9 + [[100, 6, 0]])
    blind = LogisticLoss(np.zeros((10, 1)), costs)
    scores = blind.coefficients(co.minimize(Mean(blind), solver="native").x)[1]
    assert np.argsort(-scores).tolist() == np.argsort(costs.mean(axis=0)).tolist()


def test_squares_fall_without_limit_only_where_no_prediction_moves():
    X, y = np.array([[1.0, 1], [2, 2], [4, 4]]), [1, 0, 3]
    errors = Mean(SquaredLoss(X, y))
    far = co.minimize(errors + Linear([1e4, 1e4, 0]), solver="native")
    assert far.certificate.optimal
    with pytest.raises(co.UnboundedError):
        co.minimize(errors + Linear([1, -1, 0]), solver="native")
