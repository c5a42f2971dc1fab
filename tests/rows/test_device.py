"""array-api-strict's second device refuses to mix with NumPy, as a GPU would."""

import array_api_strict as xp
import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._data.rows import device

DEVICE = xp.Device("device1")
LOSSES = co.datasets.make_scenarios(40_000, 6, random_state=0)


def on_device(array):
    return xp.asarray(array, device=DEVICE)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lower": None},
        {"mean_weight": 0.5, "max_cvar": {0.99: 0.05}},
        {"sample_weight": np.arange(40_000) % 3},
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_data_stays_on_its_device(options, dtype, monkeypatch):
    fetched, fetch = [], device.to_host
    monkeypatch.setattr(device, "_BLOCK_ENTRIES", 100_000)
    monkeypatch.setattr(
        device, "to_host", lambda array: fetched.append(array.shape) or fetch(array)
    )
    losses = LOSSES.astype(dtype)
    solution = co.minimize_cvar(on_device(losses), solver="native", **options)
    assert solution.objective == pytest.approx(co.minimize_cvar(losses, **options).objective)
    assert solution.tail_weights.device == DEVICE
    assert max(shape[0] for shape in fetched if len(shape) == 2) < 10_000
    assert co.certify(solution.problem, solution.x, solution.multipliers).optimal
    assert solution.contributions.sum() == pytest.approx(solution.cvar, rel=1e-6)


def test_risk_measures_and_a_frontier():
    np.testing.assert_allclose(co.cvar(on_device(LOSSES)), co.cvar(LOSSES))
    assert co.efficient_frontier(on_device(LOSSES), n_points=4)[2].certificate.optimal


def test_nan_is_located():
    losses = LOSSES.copy()
    losses[31_000, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN at \[31000, 2\]"):
        co.minimize_cvar(on_device(losses))
