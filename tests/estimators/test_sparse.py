"""Sparse features stay sparse, and give what their dense form gives."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cvar_opt as co
from cvar_opt._data.matrices import grouped
from cvar_opt._learn.features.scaling import scale_dense, scale_sparse

LOSSES = [co.MarginLoss, co.SimplexHingeLoss]
RULES = [co.CVaRPolicy, co.CVaRAllocator]


def examples(n_rows, n_features, n_actions, density=0.05):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n_rows, n_features), density=density, format="csr", rng=rng)
    signal = X @ rng.normal(size=(n_features, n_actions))
    return X, np.exp(signal / signal.std() + 0.3 * rng.normal(size=signal.shape))


def awkward(X):
    """Put a timestamp, an indicator, a constant, an empty and a tiny column among the others."""
    X = X.toarray()
    X[:, 1], X[:, 3], X[:, 4], X[:, 5] = 1e6 + np.arange(len(X)), -7 * (X[:, 3] > 0), 2.5, 0
    X[:, 6] *= 1e-170
    return X


@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
@pytest.mark.parametrize("shape", [(3000, 30, 2), (300, 30, 3), (40, 250, 2)])
@pytest.mark.parametrize("kind", LOSSES)
def test_a_sparse_loss_has_the_optimum_of_its_dense_form(kind, shape, solver):
    X, costs = examples(*shape)
    thin, dense = (
        co.Problem(kind(each, costs), 0.8, l2=0.01, mean_weight=0.2) for each in (X, X.toarray())
    )
    solution = co.solve(thin, solver=solver)
    assert solution.certificate.optimal
    assert co.certify(dense, solution.x, solution.multipliers).optimal
    assert_allclose(kind(X, costs)(solution.x), kind(X.toarray(), costs)(solution.x))


@pytest.mark.parametrize("convert", [sparse.csc_matrix, sparse.coo_array, sparse.lil_array])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_any_format_and_dtype_is_read(convert, dtype):
    X, costs = examples(50, 8, 2, density=0.3)
    X, x = (X.toarray() > 0).astype(dtype), np.arange(9.0)
    assert_allclose(co.MarginLoss(convert(X), costs)(x), co.MarginLoss(X, costs)(x))


def test_a_nan_is_refused_with_its_place():
    with pytest.raises(ValueError, match=r"features.*1, 2"):
        co.MarginLoss(sparse.csr_array([[1, 0, 0], [0, 0, np.nan]]), [[0, 1], [1, 0]])


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3])
def test_both_scalings_have_the_same_factors(weights):
    X = awkward(examples(300, 12, 2)[0])
    X[::3, 3] = X[::3, 3] / 2  # a third value, on the rows that the weights leave out
    values, center, factor = scale_sparse(sparse.csr_matrix(X), weights, True)
    assert_allclose(factor, scale_dense(X, weights, True)[2], rtol=1e-12)
    assert_allclose(values.toarray(), (X - center) * factor)
    assert_array_equal(np.flatnonzero(center), [1, 4])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(1500, 30, 2), (200, 12, 3), (60, 300, 3)])
@pytest.mark.parametrize("kind", RULES)
def test_a_rule_is_that_of_dense_input(kind, shape, weighted):
    X, costs = examples(*shape)
    X, weights = awkward(X), np.arange(len(costs)) % 3 if weighted else None
    X[7] = X[8]
    given = sparse.csr_array(X)
    thin, dense = (
        kind(0.8, l2=0.01, surrogate="margin", tol=1e-9).fit(each, costs, weights)
        for each in (given, X)
    )
    assert_array_equal(given.toarray(), X)
    assert thin.certificate_.optimal
    assert thin.certificate_.objective == pytest.approx(dense.certificate_.objective, rel=1e-8)
    assert_allclose(thin.decision_function(given), dense.decision_function(X), atol=1e-3)
    assert co.certify(thin.make_problem(given, costs, weights), thin.x_).optimal


def test_selection_agrees_with_dense_input():
    X, costs = examples(400, 20, 2, density=0.1)
    thin, dense = (co.CVaRPolicy(0.8).fit(each, costs) for each in (X, X.toarray()))
    assert thin.l2_ == dense.l2_ < np.inf


@pytest.mark.parametrize("shape", [(30, 3), (3, 30)])
def test_features_with_no_entries_give_a_constant_rule(shape):
    costs = np.tile([[0.0, 2.0], [1.0, 0.0], [0.0, 1.0]], (shape[0] // 3, 1))
    policy = co.CVaRPolicy(0.5, l2=0.1).fit(sparse.csr_array(shape), costs)
    assert policy.certificate_.optimal
    assert not policy.coef_.any()


@pytest.mark.parametrize(("shape", "density"), [((60_000, 400), 0.005), ((200, 200_000), 2e-4)])
def test_no_dense_copy_is_made(shape, density):
    X, costs = examples(*shape, 2, density)
    tracemalloc.start()
    try:
        allocator = co.CVaRAllocator(0.9, l2=1e-3).fit(X, costs)
        allocator.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert allocator.certificate_.optimal
    assert peak < 8 * np.prod(shape) / 3


@pytest.mark.parametrize("n_actions", [2, 3])
def test_grouping_one_hot_rows_leaves_the_rule_as_it_is(n_actions, monkeypatch):
    rng = np.random.default_rng(0)
    one_hot = [np.eye(6)[rng.integers(6, size=7000)] for _ in range(3)]
    X = np.hstack([rng.normal(size=(7000, 2)), *one_hot])
    costs = np.exp(0.3 * X @ rng.normal(size=(20, n_actions)) + rng.normal(size=(7000, n_actions)))
    problem = co.Problem(co.SimplexHingeLoss(X, costs), 0.8, l2=0.01, mean_weight=0.5)
    monkeypatch.setattr(grouped, "_LEAST_ENTRIES", 0)
    solution = co.solve(problem, solver="native")
    monkeypatch.setattr(grouped, "_LEAST_ENTRIES", np.inf)
    assert solution.certificate.optimal
    assert solution.objective == pytest.approx(co.solve(problem).objective, rel=1e-7)
