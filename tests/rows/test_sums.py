import numpy as np
import pytest
from scipy import sparse

from cvar_opt._data.rows.choice import backend_of
from cvar_opt._data.rows.sums import dense_sum, device_sum, sparse_sum, sum_in_pairs


@pytest.mark.parametrize("kind", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [slice(None), np.arange(0, 60_000, 5)])
def test_the_mean_of_one_row_repeated_is_that_row_within_a_few_roundings(kind, rows):
    row = np.random.default_rng(0).random(40)
    matrix, count = kind(np.tile(row, (60_000, 1))), len(np.arange(60_000)[rows])
    mean = backend_of(matrix).transposed_product(matrix, np.full(count, 1 / count), rows)
    np.testing.assert_allclose(mean, row, rtol=8 * np.finfo(float).eps, atol=0)


@pytest.mark.parametrize("kind", ["dask", "device"])
def test_so_it_is_over_many_chunks_and_on_a_device(kind):
    row = np.random.default_rng(0).random(40)
    matrix = np.tile(row, (60_000, 1))
    if kind == "dask":
        matrix = pytest.importorskip("dask.array").from_array(matrix, chunks=(150, 40))
    else:
        matrix = pytest.importorskip("array_api_strict").asarray(matrix)
    backend = backend_of(matrix)
    mean = backend.transposed_product(matrix, backend.adopt(np.full(60_000, 1 / 60_000), "p"))
    np.testing.assert_allclose(mean, row, rtol=8 * np.finfo(float).eps, atol=0)


@pytest.mark.parametrize("n_rows", [0, 1, 63, 64, 96, 1001])
def test_a_devices_sum_agrees_with_a_plain_product(n_rows):
    matrix = np.random.default_rng(n_rows).normal(size=(n_rows, 3))
    np.testing.assert_allclose(device_sum(np, matrix[:, 0], matrix), matrix[:, 0] @ matrix)


@pytest.mark.parametrize("count", [1, 2, 7, 12])
def test_every_part_is_added_once(count):
    assert sum_in_pairs(2**k for k in range(count)) == 2**count - 1


@pytest.mark.parametrize("n_rows", [0, 1, 63, 64, 1001])
@pytest.mark.parametrize("table", [(), (3,)])
def test_sums_agree_with_a_plain_product(n_rows, table):
    rng = np.random.default_rng(n_rows)
    matrix = rng.normal(size=(n_rows, 6)) * [0, 1, 0, 1, 1, 0]
    weights = rng.normal(size=(*table, n_rows))
    for found in dense_sum(weights, matrix), sparse_sum(weights, sparse.csr_array(matrix)):
        np.testing.assert_allclose(found, weights @ matrix, atol=1e-12, strict=True)
