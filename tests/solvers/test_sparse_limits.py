import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt.terms import CVaR, Linear

LOSSES = co.datasets.make_scenarios(200, 30, random_state=0)


def limits(n_rows, n_columns, density):
    rows = sparse.random_array((n_rows, n_columns), density=density, rng=0, format="csr")
    return rows, 1.5 * rows.mean(axis=1) + 0.01


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    "options", [{}, {"lower": None, "l2": 1e-3}, {"lower": None}, {"solver": "highs"}]
)
def test_sparse_limits_give_the_dense_answer(convert, options):
    (rows, bounds), pair = limits(100, 30, 0.2), np.eye(30)[:1] - np.eye(30)[1:2]
    options = {"b_ub": bounds, "b_eq": [0], "solver": "native"} | options
    dense = co.minimize_cvar(LOSSES, A_ub=rows.toarray(), A_eq=pair, **options)
    solution = co.minimize_cvar(LOSSES, A_ub=convert(rows), A_eq=convert(pair), **options)
    assert solution.objective == pytest.approx(dense.objective)
    assert co.to_cvxpy(solution.problem).problem.solve("CLARABEL") == pytest.approx(
        dense.objective, rel=1e-5
    )


def test_a_clash_and_nan_are_named():
    rows = sparse.csr_array(np.eye(30)[:3])
    with pytest.raises(co.InfeasibleError, match="row 2 of A_ub, 'floor'"):
        co.minimize(CVaR(LOSSES), {"floor": Linear({2: 1}) >= 2}, A_ub=rows, b_ub=[1, 1, 1])
    with pytest.raises(ValueError, match=r"A_ub.*NaN at \[0, 0\]"):
        co.minimize(CVaR(LOSSES), A_ub=np.nan * rows, b_ub=[1, 1, 1])


def test_they_are_never_made_dense():
    rows, _ = limits(20_000, 500, 0.004)
    losses = co.datasets.make_scenarios(300, 500, random_state=0)
    tracemalloc.start()
    solution = co.minimize_cvar(losses, 0.9, A_ub=rows, b_ub=np.full(20_000, 0.1), solver="native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.shadow_prices["b_ub"].min() < -1e-5
    assert peak < 8 * 20_000 * 500 / 4
