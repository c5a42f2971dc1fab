"""The method of multipliers, for joint programs whose Newton matrix is too large to form.

The objective has kinks of two kinds, each a maximum over some multipliers: over a row's piece
weights, and over its weight in the tail. Subtracting the squared distance from the last
multipliers smooths both (Nocedal and Wright, chapter 17). L-BFGS minimises that smooth function,
the multipliers move to their maximisers, and the next round smooths less. Each step costs two
products with the features. Only the judge says how good the result is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from cvar_opt._certify.multipliers import Multipliers
from cvar_opt._data.measures import tail_weights, value_at_risk
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem
from cvar_opt._solve.first_order.projection import project_on_simplex
from cvar_opt._solve.monitor import Monitor

# All measured on generated one-hot columns and on tables of 10 to 30 actions.
_ON_KINKS = 0.3  # about the share of the rows' weight that gives curvature; it only scales steps
# The (penalty, steps) of each round. With no start, the cold rounds precede the warm ones.
_COLD = (0.5, 15), (1.0, 15)
_WARM = (2.0, 20), (6.0, 20)


@dataclass(frozen=True)
class RidgeProblem:
    """Minimise the mean-CVaR mix of a loss of linear scores plus a positive ridge, with no limits.

    `features` are those of the `loss`, and `unit` is a typical size of its values.
    """

    loss: Any
    features: Any
    weights: Floats | None
    beta: float
    mean_weight: float
    l2: float
    unit: float

    def as_problem(self) -> Problem:
        """Return the same problem for the judge and the general solvers."""
        return Problem(
            self.loss,
            self.beta,
            sample_weight=self.weights,
            mean_weight=self.mean_weight,
            l2=self.l2,
        )


@dataclass(frozen=True)
class Iterate:
    """A point, its alpha, and the multipliers. `tail` is a tail weight over a row's probability."""

    x: Floats
    alpha: float
    tail: Floats
    piece_weights: Any


class AugmentedLagrangian:
    """The smoothed objective of a problem, and the rounds that minimise it."""

    def __init__(self, problem: RidgeProblem) -> None:
        self.problem, self.rows = problem, problem.loss._rows
        weights = np.ones(problem.features.shape[0]) if problem.weights is None else problem.weights
        self.p = weights / weights.sum()
        self.most_tail = 1 / max(1 - problem.beta, self.p[self.p > 0].min())
        self.ridge = problem.l2 * self.rows.penalized
        # A kink is smoothed over a width in the scores, so a steep one over more of the loss.
        slopes = self.rows.slopes
        steepness = np.sqrt(np.einsum("gpmn,gpmn->gpn", slopes, slopes)).max(axis=1, keepdims=True)
        self.slope = float(self.p @ steepness.max(axis=(0, 1))) or problem.unit
        self.widths = np.where(steepness > 0, steepness, self.slope)
        squares = np.append(self.p @ problem.features**2, 1.0)
        self.squares = np.tile(squares, self.rows.n_scores)
        self.is_smooth = self.rows.costs.curved

    def roughly(self, start: Iterate | Floats | None, clock: Monitor) -> Iterate:
        """Take a fixed number of steps from an iterate on these rows, from any x, or from zero."""
        rounds = _COLD + _WARM if start is None else _WARM
        if not isinstance(start, Iterate):
            x = np.zeros(self.rows.n_variables) if start is None else start
            losses, pieces = self.rows.evaluate(x)
            alpha = float(value_at_risk(losses, self.problem.beta, sample_weight=self.p))
            tail = tail_weights(losses, self.problem.beta, self.p) / np.where(self.p, self.p, 1)
            start = Iterate(x, alpha, tail, self.rows.exact_weights(pieces))
        for penalty, steps in rounds:
            start = self.round(start, penalty, steps, clock)
        return start

    def round(self, last: Iterate, penalty: float, steps: int, clock: Monitor) -> Iterate:
        """Minimise in at most so many steps, and update the multipliers."""
        curvature = _ON_KINKS * penalty * self.slope
        scale = np.append(2 * self.ridge + curvature * self.squares, curvature / self.slope**2)
        scale = np.sqrt(self.slope / scale)
        origin = np.append(last.x, last.alpha)

        def function(z: Floats) -> tuple[float, Floats]:
            value, gradient, _ = self._evaluate(origin + scale * z, last, penalty)
            return value / self.slope, scale * gradient / self.slope

        def check_clock(_: Floats) -> None:
            if clock.expired:
                raise StopIteration

        options = {"maxiter": steps, "ftol": 0.0, "gtol": 0.0}
        found = optimize.minimize(
            function, 0 * origin, jac=True, method="L-BFGS-B", callback=check_clock, options=options
        )
        return self._evaluate(origin + scale * found.x, last, penalty)[2]

    def multipliers(self, iterate: Iterate) -> Multipliers:
        """Return the multipliers as the judge takes them."""
        pieces = self.rows.export(iterate.piece_weights)
        return Multipliers(tail_weights=self.p * iterate.tail, hinge_weights=pieces)

    def _evaluate(
        self, point: Floats, last: Iterate, penalty: float
    ) -> tuple[float, Floats, Iterate]:
        """Return the value and the gradient at (x, alpha), and the maximising multipliers."""
        x, alpha, mean_weight = point[:-1], point[-1], self.problem.mean_weight
        width = self.slope / (penalty * self.most_tail)
        floor = -np.inf if mean_weight else alpha - width * last.tail
        losses, piece_weights = self._smoothed_losses(x, last.piece_weights, penalty, floor)
        tail = np.clip(last.tail + (losses - alpha) / width, 0, self.most_tail)
        excess = tail * (losses - alpha) - width / 2 * (tail - last.tail) ** 2
        risk = mean_weight * (self.p @ losses) + (1 - mean_weight) * (alpha + self.p @ excess)
        weights = self.p * (mean_weight + (1 - mean_weight) * tail)
        by_x = self.rows.minorant(weights, piece_weights).gradient + 2 * self.ridge * x
        gradient = np.append(by_x, (1 - mean_weight) * (1 - self.p @ tail))
        return risk + self.ridge @ x**2, gradient, Iterate(x, alpha, tail, piece_weights)

    def _smoothed_losses(
        self, x: Floats, last: Floats, penalty: float, floor: Floats | float
    ) -> tuple[Floats, Floats]:
        """Smoothing only lowers a loss, so rows under the `floor`, of no weight, are left alone."""
        losses, pieces = self.rows.evaluate(x)
        if self.is_smooth:
            return losses, self.rows.exact_weights(pieces)
        rows = np.flatnonzero(losses > floor)
        pieces, weights = pieces.take(rows, axis=-1), last.copy()
        widths, before = self.widths.take(rows, axis=-1) / penalty, last.take(rows, axis=-1)
        weights[..., rows] = after = _nearest_piece_weights(before + pieces / widths)
        smoothed = after * pieces - widths / 2 * (after - before) ** 2
        losses[rows] = self.rows.base[rows] + smoothed.sum(axis=(0, 1))
        return losses, weights


def _nearest_piece_weights(values: Floats) -> Floats:
    """Project values of shape (groups, pieces, n) on weights that sum to at most 1 in a group."""
    if values.shape[1] == 1:
        return np.clip(values, 0, 1)
    weights = np.maximum(values, 0)
    groups, rows = np.nonzero(weights.sum(axis=1) > 1)
    weights[groups, :, rows] = project_on_simplex(values[groups, :, rows])
    return weights
