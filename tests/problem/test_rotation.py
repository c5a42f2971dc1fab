import numpy as np
from numpy.testing import assert_allclose

from cvar_opt._model.losses.rotation import Rotation


def test_the_basis_is_orthonormal_and_spans_even_repeated_and_empty_rows():
    vectors = np.random.default_rng(0).normal(size=(6, 20))
    vectors[0], vectors[2], vectors[4] = np.eye(20)[0], 0, vectors[3]
    rotation, coordinates = Rotation.spanning(vectors, 1)
    basis = np.array([rotation.lift(each) for each in np.eye(7)])
    assert_allclose(basis @ basis.T, np.eye(7), atol=1e-14)
    assert_allclose(coordinates @ basis[:-1, :-1], vectors, atol=1e-14)
    assert_allclose(rotation.reduce(np.arange(21.0)), basis @ np.arange(21.0), atol=1e-13)
