"""The reader and the recognised atoms, each against CVXPY's own values."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from cvar_opt._data.rows.backend import EVERY_ROW
from cvar_opt._data.rows.partition import Partition
from cvar_opt._solve.cvxpy.any_model.atoms import match
from cvar_opt._solve.cvxpy.any_model.expressions import entries
from cvar_opt._solve.cvxpy.any_model.reader import condensed, read_rows
from cvar_opt._solve.cvxpy.any_model.template import Template

N, D = 1_200, 4
RNG = np.random.default_rng(0)
A, B, V = RNG.normal(size=(N, D)), RNG.normal(size=(N, 2)), RNG.uniform(1, 2, N)
S = sparse.random_array((N, D), density=0.1, rng=RNG, format="coo")
x, y, t, X = (cp.Variable(shape) for shape in (D, 2, (), (D, 3)))
for each in (x, y, t, X):
    each.value = RNG.normal(size=each.shape)

EXPRESSIONS = {
    "negated": -(A @ x),
    "scaled": 3 * (A @ x) / 7,
    "by rows": cp.multiply(V, A @ x + 1) / V[::-1],
    "several variables": A @ (x - 1) - B @ y - t + V,
    "on the right": x @ A.T,
    "sparse": S @ x,
    "sparse on the right": x @ S.T,
    "column-major": np.asfortranarray(A) @ x,
    "matrix variable": A @ X,
    "matrix on the right": X.T @ A.T,
    "transposed": (A @ X).T,
    "column": (A @ X)[:, 1],
    "sliced": (A @ x)[-1:50:-1],
    "picked": (A @ x)[RNG.permutation(N)],
    "stacked": cp.hstack([A @ x, V, B @ y]),
    "stacked rows": cp.vstack([A @ x, B @ y]),
    "reshaped": cp.reshape(A @ X, (3, N), order="C"),
    "summed": cp.sum(A @ X, axis=1),
    "broadcast": cp.sum(cp.multiply(A, cp.reshape(x, (1, D), order="F")), axis=1),
    "one column": V * t,
    "centred": A @ x - cp.sum(A @ x) / N,
    "product of products": (A @ X) @ np.array([1.0, -2, 3]),
    "parameters": cp.Parameter(value=2.0) * (A @ x) + cp.Parameter(N, value=V),
    "parameter matrix": cp.Parameter((N, D), value=A) @ x,
    "unknown atom": cp.cumsum(A @ x),
}


KINKED = {
    "pos": A @ x + 3 * cp.pos(V - B @ y),
    "neg": cp.neg(A @ x) / 2,
    "abs": cp.abs(V - A @ x),
    "scalene": cp.scalene(A @ x, 2, 0.5),
    "maximum": cp.maximum(A @ x, B @ y, t, V),
    "minimum": -2 * cp.minimum(A @ x, V),
    "max": cp.max(A @ X, axis=1),
    "min": -cp.min(X.T @ A.T, axis=0, keepdims=True),
    "norm1": cp.norm1(A @ X, axis=1),
    "norm_inf": cp.norm_inf(A @ X, axis=1),
    "by rows": cp.multiply(V * (V > 1.3), cp.abs(S @ x)),
    "summed": cp.sum(cp.pos(A @ X - 1), axis=1),
    "priced": cp.pos(A @ X) @ np.array([1.0, 0, 3]),
    "nested": cp.maximum(cp.abs(A @ x) - 1, cp.pos(cp.max(A @ X, axis=1) - V) + B @ y),
    "matrix": cp.maximum(A @ X, V[:, None]),
    "stacked": cp.hstack([A @ x, cp.abs(B @ y)])[::-1],
    "parameters": cp.Parameter(nonneg=True, value=2.0) * cp.pos(A @ x - cp.Parameter(N, value=V)),
    "short": A @ x + cp.norm1(x) + np.abs(B) @ cp.pos(y),
    "unknown atom": cp.cumsum(cp.pos(A @ x)) / N,
    "shared terms": (sparse.eye_array(N) + sparse.eye_array(N, k=1)) @ cp.pos(A @ x),
    "imaginary": cp.abs(1j * (A @ x)),
}


def inputs_of(rows):
    return {block: entries(block.inputs.value) for block in rows.all_blocks()}


@pytest.mark.parametrize("name", KINKED)
def test_merged_kinks_are_a_lower_bound_that_splitting_makes_exact(name):
    expression = KINKED[name]
    wanted, groups = entries(expression.value), np.arange(expression.size) % 7
    rows = read_rows(expression, np.arange(expression.size))
    np.testing.assert_allclose(rows.at(inputs_of(rows)), wanted, atol=1e-11)
    weights = np.resize(V, expression.size)
    mix = Partition(expression.size, groups, EVERY_ROW).merged(weights).means.tocsr()
    before = rows.combined(mix)
    rows.split(inputs_of(rows), groups, groups < 4)
    after = rows.combined(mix)
    assert after.is_convex()
    assert (before.value <= mix @ wanted + 1e-11).all()
    np.testing.assert_allclose(after.value[:4], (mix @ wanted)[:4], atol=1e-11)
    np.testing.assert_allclose(after.value[4:], before.value[4:], atol=1e-11)
    if name not in ("unknown atom", "shared terms", "imaginary"):
        assert all(max(each.shape) < N for each in after.constants() if each.shape)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_rows_and_their_means_are_the_expression(name):
    expression = EXPRESSIONS[name]
    wanted = expression.value.ravel(order="F")
    rows = read_rows(expression, np.arange(expression.size))
    np.testing.assert_allclose(rows.at(inputs_of(rows)), wanted, atol=1e-11)
    partition = Partition(expression.size, np.arange(expression.size) % 7, EVERY_ROW)
    mix = partition.merged(np.ones(expression.size)).means.tocsr()
    np.testing.assert_allclose(rows.combined(mix).value, mix @ wanted, atol=1e-11)
    if name != "unknown atom":
        assert all(each.size < N for each in rows.combined(mix).constants())


@pytest.mark.parametrize("short", [cp.sum(A @ x + V), V @ (A @ x), cp.sum(A @ X, axis=0)])
def test_a_sum_over_rows_is_worked_out(short):
    np.testing.assert_allclose(condensed(short).value, short.value)
    assert all(each.size < N for each in condensed(short).constants())


@pytest.mark.parametrize(
    "atom",
    [
        cp.cvar(A @ x, 0.9371),
        cp.sum_largest(A @ X, 50),
        cp.dotsort(A @ x, np.array([2, 2, 2, 0.5])),
        cp.sum(cp.pos(A @ x - t)),
        cp.sum(cp.pos(cp.abs(A @ x) - t)),
        cp.cvar(cp.abs(A @ x), 0.9),
        cp.pos(A @ x) @ (V * (V > 1.3)),
        cp.sum(cp.multiply(V, cp.maximum(0, A @ x))),
    ],
)
def test_a_tail_has_the_value_of_its_atom(atom):
    template = Template(cp.Problem(cp.Minimize(atom)))
    (tail,) = template.tails
    tail.placeholder.value = tail.read().value
    assert template.objective.value == pytest.approx(atom.value, rel=1e-12)


@pytest.mark.parametrize(
    "atom",
    [
        cp.sum_largest(cp.square(A @ x), 5),
        cp.dotsort(A @ x, np.array([3, 2, 1])),
        cp.sum(cp.maximum(A @ x, 1)),
        (V - 1.5) @ cp.pos(A @ x),
    ],
)
def test_other_atoms_are_not_matched(atom):
    assert match(atom) is None
