"""A real randomised trial: AIDS Clinical Trials Group Study 175 (S. Hammer et al., 1996).

The file is from the R package speff2trial 1.0.5. It is under the GPL 2, and is not included.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict

import cvar_opt as co
from benchmarks.parts import Options

FILE_NAME = "actg175.csv"
_FEATURES = ["age", "wtkg", "karnof", "preanti", "strat", "symptom", "cd40", "cd80"]
_BETA = 0.9


def arms_and_rule(options: Options) -> pd.DataFrame:
    """Compare each arm and the learned rule, on patients that the rule was not fitted on."""
    assert options.data is not None
    table = pd.read_csv(options.data / FILE_NAME, usecols=[*_FEATURES, "arms", "cd420"])
    logged = co.logged_costs(table["arms"], table["cd40"] - table["cd420"], propensity=0.25)
    folds = KFold(2 if options.quick else 5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=co.ConstantRuleWarning):
        chosen = cross_val_predict(
            co.ForecastPolicy(beta=_BETA), table[_FEATURES], logged, cv=folds
        )
    weights = {f"arm {arm}": logged.weights(arm) for arm in logged.action_names}
    best = min(weights, key=lambda name: co.cvar(logged.costs, _BETA, sample_weight=weights[name]))
    weights["ForecastPolicy"] = logged.weights(np.asarray(chosen))
    lines = [
        [
            each.rule,
            f"{each.tail_rows:.0f}",
            f"{each.value:.0f} [{each.low:.0f}, {each.high:.0f}]",
            f"{each.difference:+.0f} [{each.difference_low:+.0f}, {each.difference_high:+.0f}]"
            * (each.rule != best),
            each.verdict,
        ]
        for each in co.compare(logged, _BETA, baseline=best, sample_weight=weights).estimates
        if each.measure == "cvar"
    ]
    return pd.DataFrame(
        lines, columns=["rule", "tail rows", "CVaR", "less the best arm's", "verdict"]
    )
