"""CVaR as a differentiable scalar, for training networks."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj

from cvar_opt._checks import check_floats, check_fraction, check_weights
from cvar_opt._labels import aligned


def cvar_loss(losses: Any, beta: float = 0.95, *, sample_weight: Any = None) -> Any:
    """Return the CVaR of a batch's losses as a scalar that PyTorch or JAX can differentiate.

    The gradient is the tail weights: each of the worst ``1 - beta`` of the losses gets its
    probability over ``1 - beta``. It reads no value on the host, so it works under `jit` and
    `vmap`, and on a GPU. A batch's CVaR understates that of all rows when ``(1 - beta) * n`` is
    small, so keep some dozens of rows in the tail.

    Parameters
    ----------
    losses : array of shape (n,) or (n, 1)
        One loss for each example, as from ``reduction="none"``. Larger is worse.
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 the mean and 1 the maximum.
    sample_weight : array-like of shape (n,), optional
        Relative probabilities. Rows of zero weight are ignored. If they are an array of the
        losses' own library, a negative one makes the result NaN; otherwise it is an error.

    Returns
    -------
    scalar
        Of the losses' library and device, in at least single precision.

    Examples
    --------
    >>> float(cvar_loss(np.array([1.0, 5.0, 2.0, 3.0]), 0.5))
    4.0
    """
    beta = check_fraction(beta, "beta")
    if isinstance(losses, list | tuple) and any(
        getattr(each, "requires_grad", 0) for each in losses
    ):
        raise ValueError("losses is a list of tensors. Pass torch.stack(losses).")
    losses, sample_weight = aligned(losses=losses, sample_weight=sample_weight)
    losses = losses if is_array_api_obj(losses) else check_floats(losses, "losses", (1, 2))
    xp, shape = array_namespace(losses), tuple(losses.shape)
    if not (shape and shape[0] and shape[1:] in ((), (1,))):
        raise ValueError(
            f"losses must hold one loss for each example, got shape {shape}. Compute them with "
            'reduction="none", and sum over any other axis.'
        )
    losses = xp.reshape(losses, (-1,))
    if not xp.isdtype(losses.dtype, "real floating"):
        losses = xp.astype(losses, xp.asarray(0.0).dtype)
    elif losses.dtype != xp.float64:  # a half cannot sum a thousand weights
        losses = xp.astype(losses, xp.float32)
    if sample_weight is None:
        return _mean_of_worst(xp, losses, beta)
    return _weighted(xp, losses, _read_weights(xp, sample_weight, losses), beta)


def _mean_of_worst(xp: Any, losses: Any, beta: float) -> Any:
    size = max((1 - beta) * losses.shape[0], 1.0)
    shares = np.clip(size - np.arange(losses.shape[0]), 0, 1) / size
    weights = xp.asarray(shares, dtype=losses.dtype, device=device(losses))
    return _weighted_sum(xp, weights, xp.take(losses, xp.argsort(-losses)))


def _weighted(xp: Any, losses: Any, weights: Any, beta: float) -> Any:
    losses = xp.where(weights > 0, losses, xp.zeros_like(losses))
    order = xp.argsort(xp.where(weights > 0, -losses, xp.full_like(losses, xp.inf)))
    losses, p = xp.take(losses, order), xp.take(weights, order) / xp.sum(weights)
    size = xp.maximum(p[0], xp.full_like(p[0], 1 - beta))  # no tail is less than the worst row
    left = size - (xp.cumulative_sum(p) - p)
    result = _weighted_sum(xp, xp.minimum(xp.maximum(left, xp.zeros_like(p)), p), losses) / size
    return xp.where(xp.all(weights >= 0), result, xp.full_like(result, xp.nan))


def _weighted_sum(xp: Any, weights: Any, losses: Any) -> Any:
    """An infinite gain outside the tail counts for nothing, but a NaN there still shows."""
    counted = (weights > 0) | xp.isnan(losses)
    return xp.sum(weights * xp.where(counted, losses, xp.zeros_like(losses)))


def _read_weights(xp: Any, weights: Any, losses: Any) -> Any:
    n_rows = losses.shape[0]
    if isinstance(weights, np.ndarray) or not is_array_api_obj(weights):
        weights = check_weights(weights, n_rows)
        return xp.asarray(weights / weights.max(), dtype=losses.dtype, device=device(losses))
    if tuple(weights.shape) != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {tuple(weights.shape)}, but there are {n_rows} losses. Pass "
            "one for each."
        )
    return xp.astype(weights, losses.dtype)
