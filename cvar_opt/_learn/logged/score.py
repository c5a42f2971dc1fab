"""The risk of a fitted rule on a log."""

from dataclasses import replace
from typing import Any

from cvar_opt._data.inputs.checks import check_weights
from cvar_opt._data.measures import mean_cvar
from cvar_opt._learn.logged.log import LoggedCosts


def logged_risk(
    decisions: Any, X: Any, log: LoggedCosts, beta: float, mean_weight: float, sample_weight: Any
) -> float:
    """Return the mean-CVaR mix of the logged costs, under the rule's self-normalised weights.

    X and the weights are in the order of the log's rows already.
    """
    weights, given = (
        replace(log, _index=None).weights(decisions, X),
        check_weights(sample_weight, len(log)),
    )
    return mean_cvar(log.costs, beta, mean_weight, weights if given is None else weights * given)
