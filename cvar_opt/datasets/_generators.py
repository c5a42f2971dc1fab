"""Random cost tables and loss scenarios."""

import numpy as np

from cvar_opt._data.inputs.checks import check_count
from cvar_opt._data.memory import check_memory
from cvar_opt._data.types import Floats

_N_FACTORS = 5
_DEGREES_OF_FREEDOM = 4
_BLOCK_ROWS = 8192


def make_synthetic(
    n_samples: int = 300, *, random_state: int | np.random.Generator | None = None
) -> tuple[Floats, Floats]:
    """Draw Kashima's two-action problem, where the least mean cost has a bad tail.

    Both features are uniform on [-5, 5]. The first action (the paper's +1) costs
    ``0.1 * (X[:, 0] + 5)`` for certain. The second (its -1) costs a normal draw of mean 0 and
    standard deviation 0.5. The second is always cheaper on average, but a rule that guards the
    tail takes the first where ``X[:, 0]`` is small. ``X[:, 1]`` is irrelevant.

    Parameters
    ----------
    n_samples : int, default=300
        The number of examples.
    random_state : int or numpy.random.Generator, optional
        The seed. By default each call draws new data.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    costs : ndarray of shape (n_samples, 2)

    Examples
    --------
    >>> X, costs = make_synthetic(10_000, random_state=0)
    >>> costs.std(axis=0).round(1)
    array([0.3, 0.5])
    """
    n = check_count(n_samples, "n_samples")
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-5, 5, size=(n, 2))
    return X, np.column_stack([0.1 * (X[:, 0] + 5), rng.normal(0, 0.5, size=n)])


def make_scenarios(
    n_scenarios: int = 10_000,
    n_assets: int = 50,
    *,
    kind: str = "factor",
    random_state: int | np.random.Generator | None = None,
) -> Floats:
    """Draw heavy-tailed losses of assets, for `minimize_cvar`.

    With T (five factors) and E (one column for each asset) drawn from Student's t with 4 degrees
    of freedom, the losses are ``0.01 * (T @ B + E * s) - m`` or ``0.01 * E * s``. Each asset has
    s ~ U(0.5, 2), m ~ U(0, 0.001), a U(0.5, 1.5) loading on the first factor and N(0, 0.4^2)
    loadings on the others.

    Parameters
    ----------
    n_scenarios : int, default=10000
        The number of rows.
    n_assets : int, default=50
        The number of columns.
    kind : {"factor", "independent"}, default="factor"
        The first formula, whose best portfolio holds few assets, or the second, whose best
        portfolio is spread over all of them.
    random_state : int or numpy.random.Generator, optional
        The seed. It gives the same assets whatever `n_scenarios` is.

    Returns
    -------
    ndarray of shape (n_scenarios, n_assets)
        Losses: larger is worse.

    Examples
    --------
    >>> make_scenarios(1000, 5, random_state=0).shape
    (1000, 5)
    """
    n, d = check_count(n_scenarios, "n_scenarios"), check_count(n_assets, "n_assets")
    if kind not in ("factor", "independent"):
        raise ValueError(f"kind must be 'factor' or 'independent', got {kind!r}.")
    check_memory(8 * n * d, f"A table of {n:,} x {d:,} losses", "Ask for fewer scenarios.")
    rng = np.random.default_rng(random_state)
    loadings = np.vstack([rng.uniform(0.5, 1.5, d), rng.normal(0, 0.4, (_N_FACTORS - 1, d))])
    volatility, drift = rng.uniform(0.5, 2, d), rng.uniform(0, 0.001, d)

    losses = np.empty((n, d))
    # Block by block, so that the result is the only large array.
    for start in range(0, n, _BLOCK_ROWS):
        block = losses[start : start + _BLOCK_ROWS]
        block[:] = rng.standard_t(_DEGREES_OF_FREEDOM, block.shape) * (0.01 * volatility)
        if kind == "factor":
            factors = rng.standard_t(_DEGREES_OF_FREEDOM, (len(block), _N_FACTORS))
            block += 0.01 * factors @ loadings - drift
    return losses
