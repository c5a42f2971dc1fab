"""The best possible rule on the synthetic data, by quadrature and with none of the package's code.

The first action costs a, uniform on [0, 1] and known from the features; the second is normal with
deviation 0.5. A share s of the first then costs a normal of mean ``s a`` and deviation
``0.5 (1 - s)``, whose expected excess over alpha has a closed form.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtr

from cvar_opt._data.types import Floats

_CERTAIN = (np.arange(2000) + 0.5) / 2000
# From 1 down, so that where the excess underflows to 0 the share that truly has none is taken.
_SHARES = {"action": np.array([1.0, 0.0]), "shares": np.linspace(1, 0, 101)}


def _excess(share: Floats, alpha: float) -> Floats:
    above, deviation = share * _CERTAIN - alpha, np.maximum(0.5 * (1 - share), 1e-12)
    z = above / deviation
    return above * ndtr(z) + deviation * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _least_cvar(shares: Floats, beta: float) -> tuple[float, Floats]:
    """Return the least CVaR when each example takes one of `shares`, and what each takes."""

    def objective(alpha: float) -> float:
        return alpha + _excess(shares, alpha).min(axis=0).mean() / (1 - beta)

    # With single actions it need not be convex, so a grid finds the valley first.
    coarse = min(np.linspace(0, 1.5, 16), key=objective)
    best = minimize_scalar(objective, bounds=(coarse - 0.1, coarse + 0.1), method="bounded")
    choice = _excess(shares, best.x).argmin(axis=0)
    return float(best.fun), np.take_along_axis(shares, choice[None], axis=0)


def optimum(decision: str, trained: float, tested: tuple[float, ...]) -> list[float]:
    """Return the CVaR at each tested level of the rule that is best at the trained level."""
    options = np.repeat(_SHARES[decision][:, None], len(_CERTAIN), axis=1)
    rule = _least_cvar(options, trained)[1]
    return [_least_cvar(rule, beta)[0] if beta else (rule * _CERTAIN).mean() for beta in tested]
