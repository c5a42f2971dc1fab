"""A solution keeps its figures when the caller reuses an array, and knows when its data is gone."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvar_opt as co
from cvar_opt.terms import CVaR, Linear, Mean

rng = np.random.default_rng(0)
LOSSES, OFFSET, WEIGHTS = rng.normal(-0.3, size=(60, 3)), rng.normal(size=60), rng.random(60)
SIMPLEX = {"lower": 0, "budget": 1}
SOLVES = {
    "plain": lambda losses: co.minimize_cvar(losses, 0.8),
    "slack cap": lambda losses: co.minimize(Linear([1, 2, 3]), [CVaR(losses) <= 99], **SIMPLEX),
    "mean": lambda losses: co.minimize(Mean(losses), **SIMPLEX),
    "tree": lambda losses: co.minimize_cvar(losses, 0.8, max_assets=2),
    "frontier": lambda losses: co.efficient_frontier(losses, 0.8, n_points=3)[1],
    "ratio": lambda losses: co.maximize_ratio(losses, 0.8),
    "parity": lambda losses: co.risk_parity(losses, 0.8),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.npz"


@pytest.mark.parametrize("kind", SOLVES)
def test_reused_losses(kind, path):
    solution = SOLVES[kind](losses := LOSSES.copy())
    losses *= 0.5
    assert_allclose(solution.contributions, solution.x * (solution.tail_weights @ LOSSES))
    assert solution.contributions.sum() == pytest.approx(solution.cvar)
    assert solution.offset_contribution == 0
    with pytest.raises(ValueError, match="changed"):
        solution.save(path)
    assert not path.exists()


@pytest.mark.parametrize("value", [-9, np.nan])
def test_a_change_outside_the_tail_is_seen(value, path):
    solution = co.minimize_cvar(losses := LOSSES.copy(), 0.8)
    losses[np.argmin(losses @ solution.x)] = value
    with pytest.raises(ValueError, match="changed"):
        solution.save(path)


def test_lazy_rows_that_change():
    da = pytest.importorskip("dask.array")
    losses = LOSSES.copy()
    rows = da.arange(60, chunks=20)[:, None]
    lazy = rows.map_blocks(lambda at: losses[at[:, 0]], chunks=(20, 3), dtype=float)
    solution = co.minimize_cvar(lazy, 0.8)
    losses[:] = losses[::-1].copy()
    for weights in solution.tail_weights, solution.multipliers.tail_weights:
        assert np.asarray(weights) @ LOSSES @ solution.x == pytest.approx(solution.cvar)


def test_the_offset_has_a_contribution(path):
    offset = OFFSET.copy()
    solution = co.minimize(CVaR(co.LinearLoss(LOSSES, offset), 0.8), **SIMPLEX)
    offset[:] = 0
    solution.contributions[:] = 0
    assert solution.offset_contribution == pytest.approx(solution.tail_weights @ OFFSET)
    total = solution.contributions.sum() + solution.offset_contribution
    assert total == pytest.approx(co.cvar(LOSSES @ solution.x + OFFSET, 0.8))
    with pytest.raises(ValueError, match="changed"):
        solution.save(path)


@pytest.mark.parametrize("value", [1, np.nan])
def test_reused_weights_bounds_and_start(value, path):
    arrays = {
        "sample_weight": WEIGHTS.copy(),
        "upper": np.full(3, 0.4),
        "A_ub": np.array([[1.0, 1, 0]]),
        "b_ub": np.array([0.65]),
        "warm_start": np.array([0.3, 0.3, 0.4]),
    }
    solution = co.minimize_cvar(LOSSES, 0.8, **arrays)
    x = solution.x.copy()
    for array in arrays.values():
        array[:] = value
    solution.save(path)
    loaded = co.load(path)
    assert loaded.certificate.optimal
    assert_array_equal(loaded.x, x)
    assert loaded.cvar == pytest.approx(co.cvar(LOSSES @ x, 0.8, sample_weight=WEIGHTS))


def test_shadow_prices_are_json_and_compute_as_arrays():
    frame = pd.DataFrame(LOSSES, columns=list("abc"))
    rows = pd.DataFrame([[1, 0, 0]], ["first"], list("abc"))
    limits = {"upper": [1, 0.1, 1], "A_ub": rows, "b_ub": [0.1], "max_cvar": {0.9: 9}}
    prices = co.minimize_cvar(frame, 0.8, **limits).shadow_prices
    written = json.loads(json.dumps(prices))
    assert written["b_ub"] == [written["first"]]
    assert written["max_cvar"] == {"0.9": pytest.approx(0, abs=1e-9)}

    upper, array = prices["upper"], np.array(written["upper"])
    assert array[1] < 0
    for use in [
        lambda v: 2 * v,
        lambda v: v * 2 + v - [1, 2, 3],
        lambda v: [1, 2, 3] + v,  # noqa: RUF005
        lambda v: -v[v < 0],
        lambda v: v[[2, 1]][:, None],
        lambda v: v[1].round(3),
        lambda v: np.ones((2, 3)) @ abs(v) + v @ v,
        lambda v: (v.sum(), v.argmin(), np.max(v), *v.shape),
        lambda v: pd.Series(v, list("abc")) * v,
        lambda v: v * pd.Series([1, 2, 3]),
        lambda v: pd.DataFrame({"price": v}),
        lambda v: pickle.loads(pickle.dumps(v)) * 2,
        lambda v: f"{v}",
    ]:
        assert type(use(upper)) is type(use(array))
        assert_array_equal(use(upper), use(array))
    upper *= 2
    assert_array_equal([upper, prices["upper"]], [2 * array, array])


def test_prices_under_numpy_keys_can_be_written_as_json():
    losses = co.datasets.make_scenarios(50, 3, random_state=0)
    limits = {key: co.terms.Linear(np.eye(3)[key]) <= 0.4 for key in np.arange(2)}
    prices = co.minimize(co.terms.CVaR(losses), limits, lower=0, budget=1).shadow_prices
    assert json.loads(json.dumps(prices))["1"] == prices[1]
