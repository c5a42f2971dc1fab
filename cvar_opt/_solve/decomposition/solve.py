"""Find a rule within the limits as they were stated, or failing that within eased ones."""

import warnings
from collections.abc import Callable

import numpy as np

from cvar_opt._data.errors import InfeasibleError, SolveError
from cvar_opt._data.types import Floats
from cvar_opt._solve.decomposition.lagrangian import Lagrangian
from cvar_opt._solve.decomposition.limited_actions import limit_actions
from cvar_opt._solve.decomposition.limited_shares import limit_shares
from cvar_opt._solve.decomposition.scenarios import Forecast, Prices

Mixture = list[tuple[float, Prices]]


def decide(forecast: Forecast, mixture: Mixture, allocate: bool) -> Floats:
    """Return each example's shares under a mixture of priced rules."""
    return np.sum([w * forecast.decide(prices, allocate) for w, prices in mixture], axis=0)


def limit_rule(
    state: Callable[..., Lagrangian], alphas: Floats, allocate: bool
) -> tuple[Mixture, float]:
    """Return the rule and a bound on the objective. `state` takes the options of `Lagrangian`."""
    try:
        return _search(state, alphas, allocate, widen=False)
    except SolveError as error:
        stated = state()
        is_fine = not allocate and (state(widen=True).caps != stated.caps).any()
        if isinstance(error, InfeasibleError) or not is_fine:
            raise
        failure = error
    try:
        mixture, bound = _search(state, alphas, allocate, widen=True)
    except SolveError:
        raise failure from None
    excess = stated.excess(stated.figures(decide(stated.forecast, mixture, allocate)))
    if len(missed := np.flatnonzero(excess > stated.tolerances)):
        names = " and ".join(dict.fromkeys(stated.names[at] for at in missed))
        warnings.warn(
            f"No rule of whole examples was found that meets {names}, so it was widened: the "
            f"rule misses it by {excess.max() / stated.unit:.3g}. Loosen it, or set allocate=True.",
            UserWarning,
            stacklevel=4,
        )
    return mixture, bound


def _search(
    state: Callable[..., Lagrangian], alphas: Floats, allocate: bool, widen: bool
) -> tuple[Mixture, float]:
    """Search on the scale of the affordable actions, then on that of any dear ones."""
    limit, program = limit_shares if allocate else limit_actions, state(widen=widen)
    try:
        found = limit(program, alphas)
    except SolveError as error:
        if not program.has_dear:
            raise
        try:
            return limit(state(widen=widen, count_dear=True), alphas)
        except SolveError:
            # Rates can force a dear action, and then a clash without it proves nothing.
            if program.has_rates:
                raise
            raise error from None
    if program.has_dear and found[1] >= program.ceiling:  # the limits need a dear action
        return limit(state(widen=widen, count_dear=True), alphas)
    return found
