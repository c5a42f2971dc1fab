"""Regress one column of costs on the features, and give held-out forecasts for the same rows.

Prices are mostly simple formulas of a few features, such as an amount times a duration. So the
candidates are ridge regressions on polynomials of the leading features, whose leave-one-out
errors have a closed form. Rows in groups are held out by folds of whole groups instead. Boosted
trees take up what is left, where they can.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.forecast.stepwise import stepwise_slopes
from cvar_opt._learn.validation.folds import Splits, deal_folds

# (leading features, degree). A linear model of all the features is a candidate too.
LINEAR = ((1, 1), (2, 1), (4, 1))
CURVED = (*LINEAR, (1, 2), (2, 2), (4, 2), (1, 3), (2, 3))
_RIDGES = np.logspace(-8, 1, 10)  # for standardised terms and weights that sum to 1
_ROWS_PER_TERM = 5  # with fewer, a leave-one-out error is too noisy to choose by
_EXACT = 1e-6  # an error this small beside the target's spread is the least ridge's own
_CURVE_ERRORS = 1.5  # standard errors by which a curve must beat a line, unless it halves the loss
_GROUP_FOLDS = 10  # each trains on nine tenths of the groups, which is close to leaving one out
_BOOSTING_ROWS = 500  # trees with 20 rows to a leaf find little in fewer
_BOOSTING_FOLDS = 3
_GRID = np.linspace(0, 1, 250)  # quantiles: scikit-learn's trees have 255 bins
_BOOSTING_GAIN = 0.95  # the trees must cut the held-out squared error to this share


@dataclass(frozen=True)
class Regression:
    """A polynomial plus any trees. Beyond the `box` of the training rows it is level."""

    terms: list[tuple[int, ...]]
    coefficients: Floats
    intercept: float
    box: Floats
    trees: Any = None
    slopes: Floats | None = None  # beyond the box; only the pickles of release 1.1 have them

    def predict(self, features: Floats) -> Floats:
        """Return the forecast for each row."""
        if not self.terms and self.trees is None:
            return np.full(len(features), self.intercept)
        inside = np.clip(features, *self.box)
        values = _design(inside, self.terms) @ self.coefficients
        if self.slopes is not None:
            values += (features - inside) @ self.slopes
        return self.intercept + values + (0 if self.trees is None else self.trees.predict(features))

    def is_curved_in(self, feature: int) -> bool:
        """Tell whether the slope along a feature can differ from row to row."""
        return self.trees is not None or any(
            len(term) > 1 and feature in term for term in self.terms
        )


def fit_polynomial(
    features: Floats,
    target: Floats,
    weights: Floats,
    shapes: tuple[tuple[int, int], ...],
    groups: Indices | None = None,
) -> tuple[Regression, Floats]:
    """Return the best candidate, and its held-out residuals."""
    (n, d), p = features.shape, weights / weights.sum()
    box = np.array([features.min(axis=0), features.max(axis=0)])
    if np.ptp(target) == 0:
        return Regression([], np.empty(0), float(target[0]), box), np.zeros(n)
    candidates: list[tuple[list[tuple[int, ...]], int]] = [([], 0)]
    if d and n >= 2 * _ROWS_PER_TERM:
        leading = _rank_features(features, target, p)
        candidates.append(([(j,) for j in range(d)], 1))
        for count, degree in shapes:
            terms = _monomials(leading[:count], degree)
            if count <= d and len(terms) * _ROWS_PER_TERM <= n:
                candidates.append((terms, count))
    elif clear := np.flatnonzero(stepwise_slopes(features, target, p)).tolist():
        candidates.append(([(j,) for j in clear], len(clear)))  # a few rows can show a plain price
    splits = _group_folds(_GROUP_FOLDS, groups)
    fits = [_ridge(_design(features, terms), target, p, splits) for terms, _ in candidates]
    # The features were ranked on these rows. Foster and George's risk inflation allows for that.
    inflation = [1 + 2 * count * np.log(d + 1) * (p @ p) for _, count in candidates]
    losses = np.array([fit[2] ** 2 for fit in fits]) * np.array(inflation)[:, None]
    best = _choose(losses, [any(len(term) > 1 for term in terms) for terms, _ in candidates], p)
    (terms, _), (coefficients, intercept, residuals) = candidates[best], fits[best]
    if p @ residuals**2 <= _EXACT**2 * (p @ (target - p @ target) ** 2):
        residuals = np.zeros(n)
    return Regression(terms, coefficients, intercept, box), residuals


def add_trees(
    regression: Regression,
    features: Floats,
    residuals: Floats,
    weights: Floats,
    groups: Indices | None = None,
) -> tuple[Regression, Floats]:
    """Boost on the residuals if that lowers their held-out error, and return the new ones."""
    if len(features) < _BOOSTING_ROWS or not features.shape[1] or not residuals.any():
        return regression, residuals
    splits = _group_folds(_BOOSTING_FOLDS, groups)
    left, tested = residuals.copy(), np.zeros(len(features), bool)
    for train, test in splits or deal_folds(_BOOSTING_FOLDS, np.arange(len(features))):
        tested[test] = True
        trees = _boost(features[train], residuals[train], weights[train])
        left[test] -= trees.predict(features[test])
        after, before = (weights[tested] @ each[tested] ** 2 for each in (left, residuals))
        if after > _BOOSTING_GAIN * before:
            return regression, residuals
    return replace(regression, trees=_boost(features, residuals, weights)), left


def _choose(losses: Floats, is_curved: list[bool], p: Floats) -> int:
    """Return the candidate of least loss, but a curve only if it clearly beats the best line.

    A curve that gains on a few extreme rows alone bends back where there are no rows to hold it.
    """
    means = losses @ p
    best, line = int(np.argmin(means)), int(np.argmin(np.where(is_curved, np.inf, means)))
    gains = losses[line] - losses[best]
    error = np.linalg.norm(p * (gains - p @ gains))
    return best if p @ gains > min(_CURVE_ERRORS * error, means[line] / 2) else line


def _group_folds(n_folds: int, groups: Indices | None) -> Splits | None:
    """Return up to so many folds of whole groups, or None if there are not two groups."""
    if groups is None or (n_groups := len(np.unique(groups))) == 1:
        return None
    return deal_folds(min(n_folds, n_groups), np.arange(len(groups)), groups=groups)


def _boost(features: Floats, target: Floats, weights: Floats) -> Any:
    trees = HistGradientBoostingRegressor(
        learning_rate=0.15, max_iter=50, max_leaf_nodes=8, early_stopping=False, random_state=0
    )
    if np.ptp(weights) == 0:
        return trees.fit(features, target)
    return trees.fit(on_grid(features), target, weights / weights.mean())


def on_grid(features: Floats) -> Floats:
    """Round each feature to the nearest of its quantiles, which boosted trees take as their bins.

    With weights, scikit-learn takes twenty times as long to find the bins as to grow the trees.
    Trees split halfway between two values, so the rows that they predict need no rounding.
    """
    rounded = np.empty_like(features)
    for column, values in zip(rounded.T, features.T, strict=True):
        if len(grid := np.unique(values)) > len(_GRID):
            grid = np.unique(np.quantile(values, _GRID, method="nearest"))
        column[:] = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, values)]
    return rounded


def _rank_features(features: Floats, target: Floats, p: Floats) -> list[int]:
    """Order the features by how much of the target they and their squares account for."""
    centred = features - p @ features
    squares = centred**2 - p @ centred**2
    # Only the part of a square that is not linear in its feature is new.
    variances = p @ centred**2
    squares -= centred * (p @ (squares * centred)) / np.where(variances > 0, variances, 1.0)
    design = np.hstack([centred, squares])
    effects = _ridge(design, target, p)[0] ** 2 * (p @ design**2)
    return np.argsort(-effects.reshape(2, -1).sum(axis=0), kind="stable").tolist()


def _monomials(features: list[int], degree: int) -> list[tuple[int, ...]]:
    powers = range(1, degree + 1)
    return [term for power in powers for term in combinations_with_replacement(features, power)]


def _design(features: Floats, terms: list[tuple[int, ...]]) -> Floats:
    design = np.ones((len(features), len(terms)), order="F")
    for column, term in zip(design.T, terms, strict=True):
        for feature in term:
            column *= features[:, feature]
    return design


def _ridge(
    design: Floats, target: Floats, p: Floats, splits: Splits | None = None
) -> tuple[Floats, float, Floats]:
    """Return the coefficients, intercept and held-out residuals at the best ridge.

    Without `splits`, each row is left out in turn. scikit-learn's RidgeCV finds the same, but keeps
    only the squares of these residuals.
    """
    means, mean = p @ design, p @ target
    scales = np.sqrt(p @ (design - means) ** 2)
    scales[scales < _EXACT] = np.inf  # the features are of size 1, so this term is constant
    standard = (design - means) / scales
    variances, axes = np.linalg.eigh(standard.T @ (p[:, None] * standard))
    rotated, shrunk = standard @ axes, 1 / (variances[:, None] + _RIDGES)
    solutions = ((p * (target - mean)) @ rotated)[:, None] * shrunk
    if splits is None:
        leverages = p[:, None] * (1 + rotated**2 @ shrunk)
        errors = (target - mean)[:, None] - rotated @ solutions
        residuals = errors / np.maximum(1 - leverages, np.finfo(float).eps)
    else:
        residuals = _fold_residuals(standard, target, p, splits)
    best = np.argmin(p @ residuals**2)
    coefficients = axes @ solutions[:, best] / scales
    return coefficients, float(mean - means @ coefficients), residuals[:, best]


def _fold_residuals(design: Floats, target: Floats, p: Floats, splits: Splits) -> Floats:
    """Return each row's residual at each ridge, from the fit on the other folds."""
    residuals = np.empty((len(target), len(_RIDGES)))
    for train, test in splits:
        q = p[train] / p[train].sum()
        columns, values = design - q @ design[train], target - q @ target[train]
        weighted = p[train, None] * columns[train]
        variances, axes = np.linalg.eigh(columns[train].T @ weighted)
        solutions = (values[train] @ weighted @ axes)[:, None] / (variances[:, None] + _RIDGES)
        residuals[test] = values[test, None] - columns[test] @ axes @ solutions
    return residuals
