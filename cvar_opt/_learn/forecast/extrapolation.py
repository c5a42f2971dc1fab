"""Continue one action's cost beyond the range of the rows that its regression was fitted on.

Outside that range trees are flat, and a polynomial may blow up or bend back. So a row gets the
scenarios of the nearest point inside, and then their mean moves, and their spread widens, in a
straight line along each feature that is out of range.

The slope of the mean is the feature's trend over all the rows, or 0 if it has no clear trend.
Where the regression clearly says otherwise for a row, as for an amount times a rate or for a
capped fee, the slope is the regression's own: its secant from the feature's mean to the edge.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.forecast.regression import Regression
from cvar_opt._learn.forecast.stepwise import stepwise_slopes

# In standard errors of a straight line's slope. A cubic's secant has about twice that error.
_CLEAR_ERRORS = 5.0
_TREE_NOISE = 0.5  # of the residuals' size: how far trees may step along a feature by chance
_STEADY = 0.5  # a fall that has slowed to under this share of its earlier rate is levelling off


@dataclass(frozen=True)
class Extrapolation:
    """How a cost changes with the distance beyond the range.

    `trends`, `tolerances` and `widening` have a row for the low side of each feature and one for
    the high side. `trends` are slopes of the cost as the feature moves outward, and a secant must
    differ from them by `tolerances` to be used. `widening` is the relative growth of the spread.
    """

    regression: Regression
    means: Floats
    trends: Floats
    tolerances: Floats
    widening: Floats
    never_negative: bool

    def extend(self, features: Floats, scenarios: Floats, chances: Floats) -> Floats:
        """Turn the (n, scenarios) costs at the nearest points inside into those of the rows."""
        edge = np.clip(features, *self.regression.box)
        distances, sides = np.abs(features - edge), (features > edge).astype(np.intp)
        rises, factors = np.zeros_like(features), np.ones(len(features))
        for feature in np.flatnonzero(distances.any(axis=0)).tolist():
            rows = np.flatnonzero(distances[:, feature])
            distance, side = distances[rows, feature], sides[rows, feature]
            rises[rows, feature] = distance * self._slopes(edge[rows], feature, side)
            factors[rows] *= 1 + distance * self.widening[side, feature]
        old = scenarios @ chances
        new = old + rises.sum(axis=1) + self._joint_rise(edge, distances, rises)
        if self.never_negative:
            new = np.maximum(new, np.minimum(old, 0))
        moves = (new - old)[:, None] + (factors - 1)[:, None] * (scenarios - old[:, None])
        return scenarios + moves

    def _slopes(self, edge: Floats, feature: int, sides: Indices) -> Floats:
        """Return the outward slope of rows that lie on the edge of this feature's range."""
        outer = inner = self.trends[sides, feature]
        if self.regression.is_curved_in(feature):
            mean, opposite = self.means[feature], self.regression.box[1 - sides, feature]
            at_mean = self._predict_at(edge, {feature: mean})
            at_opposite = self._predict_at(edge, {feature: opposite})
            secant = (self.regression.predict(edge) - at_mean) / np.abs(edge[:, feature] - mean)
            is_clear = np.abs(secant - outer) > self.tolerances[sides, feature]
            outer = np.where(is_clear, secant, outer)
            inner = np.where(is_clear, (at_mean - at_opposite) / np.abs(mean - opposite), inner)
        # A cost goes on falling only if it fell steadily over the whole range.
        falls_steadily = (inner < 0) & (outer < _STEADY * inner)
        return np.where(falls_steadily, np.maximum(outer, inner), np.maximum(outer, 0))

    def _joint_rise(self, edge: Floats, distances: Floats, rises: Floats) -> Floats:
        """Return what a product, such as price times quantity, adds when both are out of range."""
        total, moving = np.zeros(len(edge)), rises != 0
        moving[moving.sum(axis=1) < 2] = False
        curved = filter(self.regression.is_curved_in, np.flatnonzero(moving.any(axis=0)).tolist())
        for first, second in combinations(curved, 2):
            pair, rows = [first, second], np.flatnonzero(moving[:, first] & moving[:, second])
            if not len(rows):
                continue
            corner, one, two = edge[rows], {first: self.means[first]}, {second: self.means[second]}
            both, neither = self.regression.predict(corner), self._predict_at(corner, one | two)
            mixed = both + neither - self._predict_at(corner, one) - self._predict_at(corner, two)
            offsets = corner[:, pair] - self.means[pair]
            noise = np.abs(offsets) * self.tolerances[(offsets > 0).astype(np.intp), pair]
            # A product that works against either rise would bend the cost back.
            agrees = (mixed[:, None] * rises[rows][:, pair] > 0).all(axis=1)
            steps = (distances[rows][:, pair] / np.abs(offsets)).prod(axis=1)
            total[rows] += np.where(agrees & (np.abs(mixed) > noise.max(axis=1)), mixed * steps, 0)
        return total

    def _predict_at(self, features: Floats, values: dict[int, Floats]) -> Floats:
        moved = features.copy()
        for feature, value in values.items():
            moved[:, feature] = value
        return self.regression.predict(moved)


def fit_extrapolation(
    regression: Regression,
    features: Floats,
    costs: Floats,
    residuals: Floats,
    edge_sizes: Floats,
    p: Floats,
    precise: Floats,
) -> Extrapolation:
    """Fit the trends of the costs, and of the size of the regression's held-out residuals.

    `edge_sizes` is the forecast of that size at each edge of each feature, beside its mean.
    `precise` are the rows' probabilities p, reweighted by the inverse of their variance.
    """
    means, tiny = p @ features, np.finfo(float).eps
    centred, spans = features - means, np.maximum(np.abs(regression.box - means), tiny)
    # White's standard errors, which allow for residuals that grow with the feature.
    errors = np.sqrt((p * residuals) ** 2 @ centred**2) / np.maximum(p @ centred**2, tiny)
    tree_noise = 0 if regression.trees is None else _TREE_NOISE * np.sqrt(p @ residuals**2)
    tolerances = np.maximum(_CLEAR_ERRORS * errors, tree_noise / spans)

    # The spread may grow on both sides, as it does with a signed position.
    design = np.hstack([centred, np.abs(centred)])
    line, turn = stepwise_slopes(design, np.abs(residuals), p).reshape(2, -1)
    growth = np.maximum([turn - line, turn + line], 0)
    widening = growth / np.maximum(edge_sizes * (p @ np.abs(residuals)), tiny)
    trends = np.outer([-1, 1], stepwise_slopes(centred, costs, precise))
    return Extrapolation(regression, means, trends, tolerances, widening, bool(costs.min() >= 0))
