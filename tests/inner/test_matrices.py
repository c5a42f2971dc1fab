import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from cvar_opt._matrices import Identity, standardized
from cvar_opt._matrices.sparse import Sparse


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
