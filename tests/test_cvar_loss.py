"""`cvar_loss`. Its gradient is tested in PyTorch and JAX where they are installed."""

import array_api_strict
import numpy as np
import pytest

import cvar_opt as co
from cvar_opt._data.measures import tail_weights

LOSSES = np.random.default_rng(0).standard_t(3, 37)
WEIGHTS = np.random.default_rng(1).integers(0, 4, 37) * 1.0
each_level = pytest.mark.parametrize("beta", [0, 0.5, 0.9, 0.99, 1])
each_weighting = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])


@each_level
@each_weighting
@pytest.mark.parametrize("kind", [list, np.asarray, np.vstack, array_api_strict.asarray])
def test_it_is_the_cvar(kind, weights, beta):
    found = co.cvar_loss(kind(LOSSES), beta, sample_weight=weights)
    assert float(found) == pytest.approx(co.cvar(LOSSES, beta, sample_weight=weights), rel=1e-12)


def by_torch(beta, weights):
    torch = pytest.importorskip("torch")
    losses = torch.tensor(LOSSES, requires_grad=True)
    given = None if weights is None else torch.tensor(weights)
    co.cvar_loss(losses, beta, sample_weight=given).backward()
    return losses.grad.numpy()


def by_jax(beta, weights):
    jax = pytest.importorskip("jax")
    gradient = jax.grad(lambda losses, given: co.cvar_loss(losses, beta, sample_weight=given))
    return jax.jit(gradient)(LOSSES, weights)


@each_level
@each_weighting
@pytest.mark.parametrize("gradient", [by_torch, by_jax])
def test_its_gradient_is_the_tail_weights(gradient, weights, beta):
    wanted = tail_weights(LOSSES, beta, weights)
    np.testing.assert_allclose(gradient(beta, weights), wanted, atol=1e-5)


def test_nan_shows_unless_its_row_has_no_weight():
    losses = np.array([1, np.nan, 3, 2])
    assert np.isnan(co.cvar_loss(losses, 0.75))
    assert np.isnan(co.cvar_loss(losses, 0.75, sample_weight=[1, 1, 1, 2]))
    assert co.cvar_loss(losses, 0.5, sample_weight=[2, 0, 1, 1]) == 2.5


def test_infinite_gains_and_large_integers():
    assert co.cvar_loss(np.array([-np.inf, 1, 2, 3]), 0.5) == 2.5
    assert co.cvar_loss(np.array([0, 2**30 + 1]), 0.5) == 2**30 + 1


def test_half_precision_is_summed_in_single():
    assert co.cvar_loss(np.ones(100_000, dtype=np.float16), 0.1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("library", ["array_api_strict", "torch", "jax.numpy"])
@pytest.mark.parametrize("unit", [1e38, 1e37, 1e-37])
def test_weights_in_any_units_suit_single_precision(library, unit):
    xp = pytest.importorskip(library)
    losses, weights = (xp.asarray(each, dtype=xp.float32) for each in (LOSSES, unit * WEIGHTS))
    found = co.cvar_loss(losses, 0.5, sample_weight=weights)
    assert float(found) == pytest.approx(co.cvar(LOSSES, 0.5, sample_weight=WEIGHTS), rel=1e-5)


def test_double_weights_beyond_the_range_of_single_losses():
    xp = array_api_strict
    losses, weights = xp.asarray([1, 3], dtype=xp.float32), xp.asarray([3e300, 1e300])
    assert float(co.cvar_loss(losses, 0, sample_weight=weights)) == pytest.approx(1.5)


def test_masked_values_are_never_used():
    masked = np.ma.masked_greater([1.0, 99, 3], 50)
    with pytest.raises(ValueError, match="losses has masked"):
        co.cvar_loss(masked)
    with pytest.raises(ValueError, match="sample_weight has masked"):
        co.cvar_loss([1, 2, 3], sample_weight=masked)
    assert co.cvar_loss(np.ma.array([1.0, 99, 3]), 1) == 99


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="MaskedTensor"):
        co.cvar_loss(torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])))


@pytest.mark.parametrize("kind", ["none", "tensor", "array"])
def test_it_compiles_to_one_graph_as_the_batch_and_the_level_change(kind):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    compiled = torch.compile(co.cvar_loss, fullgraph=True, backend="aot_eager")
    for n, beta in ((37, 0.9), (20, 0.9), (30, 0.5)):
        losses = torch.tensor(LOSSES[:n], requires_grad=True)
        weights = None if kind == "none" else WEIGHTS[:n]
        given = torch.tensor(weights) if kind == "tensor" else weights
        compiled(losses, beta, sample_weight=given).backward()
        np.testing.assert_allclose(losses.grad, tail_weights(LOSSES[:n], beta, weights), atol=1e-12)


def test_bad_input_is_refused():
    for losses in (np.float64(1), np.ones((3, 2)), np.ones(0)):
        with pytest.raises(ValueError, match="one loss for each example"):
            co.cvar_loss(losses)
    with pytest.raises(ValueError, match="sample_weight"):
        co.cvar_loss(np.ones(2), sample_weight=[1, -1])
    strict = array_api_strict.asarray([1.0, -0.5])
    assert np.isnan(float(co.cvar_loss(strict, sample_weight=strict)))
