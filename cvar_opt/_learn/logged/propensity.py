"""Estimate the chance of each logged action from the features."""

from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.features.encoding import fit_encoding
from cvar_opt._learn.features.row_order import content_order
from cvar_opt._learn.forecast.calibration import calibrate, fit_calibration
from cvar_opt._learn.forecast.outcomes import choose_classifier
from cvar_opt._learn.validation.folds import deal_folds

_FOLDS = 5
#: Of the action's share of the log. A lower estimate is mostly the classifier's error, as on the
#: edge of a deterministic rule, and its vast weight would hide that the rows beyond have none.
_LEAST_CHANCE = 0.05


def estimate_propensity(X: Any, codes: Indices) -> Floats:
    """Return each row's calibrated chance of its action, from folds that held the row out."""
    ones, actions = np.ones(len(codes)), np.unique(codes, return_inverse=True)[1]
    if (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)) != len(codes):
        raise ValueError(f"X has {n_rows} rows, but the log has {len(codes)}. Give the same rows.")
    if not actions.any():
        return ones
    encoding = fit_encoding(X, ones)
    features = encoding.moderate(encoding.transform(X))
    order = content_order(features, actions, ones, None)
    features, actions = features[order], actions[order]
    splits = deal_folds(_FOLDS, np.arange(n_rows), actions)
    raw = choose_classifier(features, actions, None, splits)[1]
    chances, result = calibrate(raw, fit_calibration(raw, actions, ones)), np.empty(n_rows)
    floors = _LEAST_CHANCE * np.bincount(actions) / n_rows
    result[order] = np.maximum(chances, floors)[np.arange(n_rows), actions]
    return np.minimum(result, np.nextafter(1, 0))  # only a given propensity is certainly 1
