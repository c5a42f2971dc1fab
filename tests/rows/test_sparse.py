import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt.terms import CVaR, Linear


def book(n_rows, n_columns, density):
    return sparse.random_array((n_rows, n_columns), density=density, rng=0, format="csr")


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("options", [{}, {"lower": None, "mean_weight": 0.3}, {"solver": "highs"}])
def test_sparse_losses_give_the_dense_answer(convert, options):
    losses, options = book(2500, 40, 0.05), {"solver": "native"} | options
    dense = co.minimize_cvar(losses.toarray(), **options)
    solution = co.minimize_cvar(convert(losses), **options)
    assert solution.objective == pytest.approx(dense.objective)
    poor = [
        co.certify(each.problem, np.eye(40)[3], dense.multipliers) for each in (dense, solution)
    ]
    assert poor[0].relative_gap == pytest.approx(poor[1].relative_gap)


def test_a_sparse_book_is_never_made_dense():
    losses = book(40_000, 400, 0.005)
    margins = np.random.default_rng(0).uniform(1, 3, 400)
    cap = CVaR(losses, 0.99) <= 0.5 * co.cvar(losses.sum(axis=1), 0.99)
    tracemalloc.start()
    solution = co.minimize(Linear(-margins), [cap], lower=0, upper=1, solver="native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate.optimal
    assert peak < 8 * 40_000 * 400 / 4


def test_repeated_entries_add_up_in_the_matrix_own_type():
    twice = sparse.csr_array((np.array([True, True]), [0, 0], [0, 2, 2]), shape=(2, 1))
    assert co.cvar(twice) == co.cvar(twice.toarray()) == 1
