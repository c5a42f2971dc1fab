"""What scikit-learn, CVXPY's solvers, array libraries and Dask expect of us."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import array_api_strict as xp
import cvxpy as cp
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import cvar_opt as co
from cvar_opt._data.inputs.devices import to_host
from cvar_opt._data.rows import device
from cvar_opt.baselines import CostProportionate
from cvar_opt.terms import CVaR, Linear

LOSSES = co.datasets.make_scenarios(200, 3, random_state=0)
X = np.random.default_rng(0).normal(size=(80, 2))
COSTS = co.cost_table(X[:, 0] + np.sin(9 * X[:, 1]) > 0, fp_cost=1, fn_cost=1 + X[:, 1] ** 2)


def test_solves_in_threads_leave_the_warning_filters_alone():
    def solve(_):
        return co.minimize_cvar(LOSSES, solver="clarabel").objective

    wanted, before = solve(0), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, range(8))) == [wanted] * 8
    assert warnings.filters == before
    sources = Path(co.__file__).parent.rglob("*.py")
    assert not [path for path in sources if "catch_warnings" in path.read_text("utf-8")]


@pytest.mark.parametrize("step", [FunctionTransformer(), RandomUnderSampler(random_state=0)])
def test_the_scorer_passes_a_step_that_has_no_state(step):
    labels = COSTS.argmin(axis=1)
    model = make_pipeline(step, LogisticRegression()).fit(X, labels)
    wanted = co.cvar(co.realized_costs(model.predict(X), COSTS), 0.5)
    assert co.cvar_scorer(0.5)(model, X, COSTS) == -wanted


def test_a_weighted_search_weighs_its_scores():
    weights, rule = np.arange(80.0) % 5, CostProportionate(LogisticRegression())
    search = GridSearchCV(rule, {}, scoring=co.cvar_scorer(0.5), cv=KFold(2), refit=False)
    search.fit(X, COSTS, sample_weight=weights)
    rule.fit(X[40:], COSTS[40:], weights[40:])
    wanted = co.cvar_scorer(0.5)(rule, X[:40], COSTS[:40], weights[:40])
    assert search.cv_results_["split0_test_score"][0] == wanted
    assert wanted != co.cvar_scorer(0.5)(rule, X[:40], COSTS[:40])


def test_a_precomputed_kernel_decides_as_the_linear_one():
    train, weights = X[:50], np.arange(50) % 3
    linear = CostProportionate(SVC(kernel="linear")).fit(train, COSTS[:50], weights)
    kernel = CostProportionate(SVC(kernel="precomputed")).fit(train @ train.T, COSTS[:50], weights)
    assert len(set(linear.predict(X))) > 1
    np.testing.assert_array_equal(kernel.predict(X @ train.T), linear.predict(X))
    with pytest.raises(ValueError, match="precomputed matrix"):
        co.CVaREnsemble(estimator=kernel).fit(X @ X.T, COSTS)


@pytest.mark.parametrize("solver", ["OSQP", "ECOS", "SCS"])
@pytest.mark.parametrize("n_rows", [None, 50, 20_000], ids=["solve", "as written", "merged"])
def test_a_solver_that_caught_ctrl_c_passes_it_on(solver, n_rows, monkeypatch):
    if solver not in cp.installed_solvers():
        pytest.skip("ECOS has no wheel here")
    run = SolvingChain.solve_via_data

    def interrupted(*args, **kwargs):
        raw = run(*args, **kwargs)
        if solver == "OSQP":
            raw.info.status_val = int(sys.modules["osqp"].SolverStatus.OSQP_SIGINT)
        else:
            raw["info"].update(exitFlag=-4, status_val=-5)
        return raw

    def solve():
        if n_rows is None:
            return co.minimize_cvar(LOSSES[:20], solver=solver.lower())
        x, losses = cp.Variable(3, nonneg=True), np.random.default_rng(0).normal(size=(n_rows, 3))
        problem = cp.Problem(cp.Minimize(cp.cvar(losses @ x, 0.9)), [cp.sum(x) == 1])
        return co.solve_cvxpy(problem, solver=solver)

    monkeypatch.setattr(SolvingChain, "solve_via_data", interrupted)
    with pytest.raises(KeyboardInterrupt):
        solve()


def on_device(values):
    return xp.asarray(values, device=xp.Device("device1"))


class Parameter:
    """Like ``nn.Parameter``: of another class than its results, and closed to NumPy."""

    def __init__(self, values):
        self.data = on_device(values)
        self.device, self.shape, self.ndim = self.data.device, self.data.shape, self.data.ndim

    def detach(self):
        return self.data

    def __dlpack__(self, **_):
        raise BufferError("Can't export tensors that require gradient")

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")


@pytest.mark.parametrize("make", [on_device, Parameter])
def test_any_argument_may_be_a_device_array(make):
    def solve(make):
        return co.minimize_cvar(
            make(LOSSES), make(0.9), sample_weight=make(np.arange(200.0)), l2=make(0.01),
            lower=make(0.05), upper=[make(0.9), 0.8, None], budget=make(1.0), max_mean=make(1.0),
            A_ub=make([[1.0, 1, 0]]), b_ub=make([0.3]), max_cvar={0.99: make(1.0)},
            warm_start=make([0.1, 0.1, 0.8]),
        )  # fmt: skip

    wanted, found = solve(lambda values: values), solve(make)
    np.testing.assert_allclose(found.x, wanted.x, atol=1e-6)
    assert co.certify(wanted.problem, make(wanted.x), wanted.multipliers).optimal
    limit = Linear({0: make(1.0)}) <= make(0.0)
    assert co.minimize(CVaR(LOSSES), [limit], lower=0, budget=1).x[0] == pytest.approx(0)


def test_arrays_are_made_on_a_cupy_device_that_is_not_current(monkeypatch):
    current, made_on = [0], []

    class Device:
        def __init__(self, number=None):
            self.id = current[-1] if number is None else number

        def __eq__(self, other):
            return self.id == other.id

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *_):
            current.pop()

    def ignoring_device(function):
        return lambda *args, device, **kw: made_on.append(current[-1]) or function(*args, **kw)

    cupy = SimpleNamespace(**vars(np))
    cupy.full, cupy.arange, cupy.asarray = map(ignoring_device, (np.full, np.arange, np.asarray))
    compat = SimpleNamespace(
        is_cupy_array=lambda _: True, array_namespace=lambda _: cupy, device=lambda _: Device(1)
    )
    monkeypatch.setattr(device, "array_api_compat", compat)
    with pytest.warns(co.InputWarning, match="with array.device"):
        backend = device.DeviceBackend(LOSSES)
    assert backend.marked(3, np.array([1])).tolist() == [False, True, False]
    assert set(made_on) == {1}


def test_a_device_neither_clips_by_masks_nor_cuts_a_float64_matrix_for_its_losses(monkeypatch):
    monkeypatch.delattr(xp, "clip")
    backend = device.DeviceBackend(matrix := on_device(LOSSES))
    clipped = to_host(backend.xp.clip(on_device([-1.0, 1, 3]), 0.0, 2.0))
    assert clipped.tolist() == [0, 1, 2]
    np.testing.assert_allclose(
        backend.transposed_product(matrix, backend.full(200, 1.0)), LOSSES.sum(0)
    )
    monkeypatch.delattr(device.DeviceBackend, "_blocks")
    np.testing.assert_allclose(to_host(backend.product(matrix, np.ones(3))), LOSSES.sum(1))


def test_a_dask_frame_stays_on_the_workers():
    frame = pd.DataFrame(LOSSES, columns=list("abc")).astype({"b": "Float64"})
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(frame, npartitions=2)
        found = co.minimize_cvar(lazy, sample_weight=abs(lazy.a))
        wanted = co.minimize_cvar(frame, sample_weight=abs(frame.a))
        assert found.weights == pytest.approx(wanted.weights)
        assert dask.is_dask_collection(found.tail_weights)
        assert co.cvar(lazy.a) == pytest.approx(co.cvar(frame.a))
        with pytest.raises(ValueError, match="column 'text'"):
            co.cvar(lazy.assign(text="x"))
        with pytest.warns(co.InputWarning, match="all of it is collected"):
            co.cvar_bound(lazy, max_loss=1)


def test_dask_with_query_planning():
    code = """
import dask.array as da, numpy as np, cvar_opt as co
assert da.array_expr_enabled()
L, w = co.datasets.make_scenarios(12_000, 3, random_state=0), np.arange(12_000) % 3
for options in ({}, {"sample_weight": w, "mean_weight": 0.5}):
    found = co.minimize_cvar(da.from_array(L, chunks=(7000, 3)), **options)
    assert found.certificate.optimal
    assert np.isclose(found.objective, co.minimize_cvar(L, **options).objective)
    assert np.isclose(found.tail_weights.compute() @ L @ found.x, found.cvar)
assert np.allclose(co.cvar(da.from_array(L, chunks=(7000, 3))), co.cvar(L))
"""
    settings = {"DASK_ARRAY__QUERY_PLANNING": "True", "DASK_SCHEDULER": "synchronous"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
