import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from cvar_opt._data.matrices.base import Matrix
from cvar_opt._data.matrices.choice import standardized, with_ones
from cvar_opt._data.matrices.dense import Dense
from cvar_opt._data.matrices.grouped import Grouped
from cvar_opt._data.matrices.identity import Identity
from cvar_opt._data.matrices.sparse import Sparse


@pytest.mark.parametrize("kind", ["dense", "sparse", "identity"])
def test_each_matrix_acts_as_its_plain_array(kind):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(9000, 7)) * (rng.random((9000, 7)) < 0.05)
    kept, (centers, scales) = np.array([5, 0, 3, 1]), rng.normal(size=(2, 4))
    plain = (array[:, kept] - centers) * scales
    matrix = standardized(
        sparse.csr_array(array) if kind == "sparse" else array, kept, centers, scales
    )
    assert isinstance(matrix, Sparse) == (kind == "sparse")
    if kind == "identity":
        matrix, plain = Identity(4), np.eye(4)
    x, vectors = rng.normal(size=(2, 4)), rng.normal(size=(2, len(plain)))
    for one, vector in ((x, vectors), (x[0], vectors[0])):
        assert_allclose(matrix.product(one), one @ plain.T, atol=1e-12)
        assert_allclose(matrix.transposed_product(vector), vector @ plain, atol=1e-9)
    blocks = vectors[:, None] * vectors
    wanted = np.einsum("abn,ni,nj->aibj", blocks, plain, plain).reshape(8, 8)
    assert_allclose(matrix.block_gram(blocks), wanted, atol=1e-8)


def categorical(rng):
    """Return one-hot columns, with a continuous one and one whose rare changes rounding hides."""
    array = np.hstack([np.eye(5)[rng.integers(5, size=9001)] for _ in range(3)])
    array[:, 2], array[:, 7], array[:, 9] = rng.normal(size=9001), 1.0, 0.0
    array[rng.integers(9001, size=3), 9] = 1e-30
    return array


@pytest.mark.parametrize("kind", [Dense, Grouped, Sparse])
def test_a_design_acts_as_its_array_beside_a_column_of_ones(kind):
    rng = np.random.default_rng(0)
    array = categorical(rng) if kind is Grouped else rng.normal(size=(9001, 15))
    if kind is Sparse:
        array *= rng.random(array.shape) < 0.05
    matrix = with_ones(sparse.csr_array(array) if kind is Sparse else array)
    assert isinstance(matrix, kind)
    plain = np.column_stack([array, np.ones(len(array))])
    assert_array_equal(matrix.by_column(), plain.T)
    x, vectors = rng.normal(size=(3, 16)), rng.normal(size=(3, len(plain)))
    for one, vector in ((x, vectors), (x[0], vectors[0]), (x[:0], vectors[:0])):
        assert_allclose(matrix.product(one), one @ plain.T, atol=1e-12)
        assert_allclose(matrix.transposed_product(vector), vector @ plain, atol=1e-9)
    blocks = vectors[:, None] * vectors
    wanted = np.einsum("abn,ni,nj->aibj", blocks, plain, plain).reshape(48, 48)
    assert_allclose(matrix.block_gram(blocks), wanted, atol=1e-8)
    assert_allclose(Matrix.block_gram(matrix, blocks), wanted, atol=1e-8)


def test_rows_that_seldom_repeat_are_not_grouped():
    indicators = 1.0 * (np.random.default_rng(0).random((9000, 30)) < 0.5)
    assert isinstance(with_ones(indicators), Dense)
