"""Importance weights, by which a log of one policy stands for another rule, if it can."""

import math

import numpy as np

from cvar_opt._data.types import Floats, Mask

# A rule's weights average 1 if the log gave its action a chance on every row. A mean is clearly
# less if it is under the first figure, and short of 1 by the second in standard errors.
_LEAST_MEAN, _CLEAR_ERRORS = 0.95, 4.0
_WAY_OUT = (
    "A log speaks for a rule only if the past policy gave the rule's action some chance on every "
    "kind of row, as a randomised trial does."
)


def importance_weights(agrees: Mask, chances: Floats, is_estimated: bool) -> Floats:
    """Return one over the chance where a rule `agrees` with the log, and 0 elsewhere."""
    if count := np.count_nonzero(~agrees & (chances == 1)):
        raise ValueError(
            f"The rule departs from the log on {count:,} rows whose propensity is 1. No other "
            f"action could have been taken there, so its cost is unknown. {_WAY_OUT}"
        )
    if is_short(weights := agrees / chances):
        raise ValueError(
            f"The log cannot speak for this rule: its importance weights average "
            f"{weights.mean():.2f}, and should average 1. {_cause(is_estimated)} {_WAY_OUT}"
        )
    return weights


def check_overlap(
    taken: list[Mask], names: list[object], chances: Floats, is_estimated: bool
) -> None:
    """Refuse to learn from a log in which some action had no chance on some kind of row."""
    if count := np.count_nonzero(chances == 1):
        raise ValueError(
            f"The past policy was deterministic on {count:,} of the {len(chances):,} rows: their "
            "propensity is 1. The log cannot show what another action would cost there, so no "
            "rule can be learned for such rows. Fit on the rows that were randomised, if any were, "
            "and use the rule only on rows like those."
        )
    for name, own in zip(names, taken, strict=True):
        if is_short(weights := own / chances):
            raise ValueError(
                f"The log cannot show what {name!r} would cost on all rows: its importance weights "
                f"average {weights.mean():.2f}, and should average 1. {_cause(is_estimated)} "
                f"{_WAY_OUT}"
            )


def is_short(weights: Floats) -> bool:
    """Tell whether the mean of some importance weights is clearly under 1."""
    mean, error = weights.mean(), weights.std() / math.sqrt(len(weights))
    return bool(mean < _LEAST_MEAN and mean + _CLEAR_ERRORS * error < 1)


def _cause(is_estimated: bool) -> str:
    never = (
        "the past policy never took that action on some kinds of row, as if it was deterministic"
    )
    return f"So {never}." if is_estimated else f"Either the propensities are too high, or {never}."
