"""Newton's equations for a `TailBlock`. Its loss has equations of its own: see `losses.py`."""

import numpy as np

from cvar_opt._data.types import Floats, as_index
from cvar_opt._model.standard_form.losses import MaximaBlock, SmoothBlock
from cvar_opt._model.standard_form.slopes import crossing
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock, TailResult
from cvar_opt._solve.interior_point.equations import BOX_WEIGHT, Equations, Pairs, Place, total
from cvar_opt._solve.interior_point.kinks import Kinks
from cvar_opt._solve.interior_point.losses import LinearEquations, LossEquations
from cvar_opt._solve.interior_point.smooth import SmoothEquations
from cvar_opt._solve.interior_point.sum_of_maxima import MaximaEquations


class TailEquations(Equations):
    def __init__(self, block: TailBlock, place: Place) -> None:
        self.block, self.alphas, self.xs = block, place.alphas, block.loss.variables
        tails, loss_pairs = place.pairs.split(*block.shapes)
        self.tails, self.loss = Kinks(tails), _equations_of_loss(block, loss_pairs)
        self.weights, self.maxima = tails.multipliers[0], tails.slacks[1]
        self.on_tails, self.on_mean = place.coupling[:, :-1], place.coupling[:, -1]
        self.has_mean, self.has_pairs = bool(self.on_mean.any()), loss_pairs.slacks.size > 0

        # The edge is this block's alphas, and the prices of the caps that it is part of.
        caps = np.flatnonzero(place.coupling[1:].any(axis=1))
        self.caps_on_tails, self.caps_on_mean = self.on_tails[1 + caps], self.on_mean[1 + caps]
        self.n_alphas, self.n_caps = place.alphas.stop - place.alphas.start, len(caps)
        self.caps = as_index(place.first_price + caps)
        alphas = np.arange(place.alphas.start, place.alphas.stop)
        self.edge = as_index(np.append(alphas, place.first_price + caps))
        self.by_alphas = -np.eye(len(block.moving))[block.moving]  # d excess / d alpha
        self.moving = as_index(np.flatnonzero(block.moving))
        self.ones = np.ones(len(block.p))  # a product with this sums faster than `sum` does

        # On the central path a row weighs as much as it can matter.
        masses = np.vstack([block.p, block.limits])
        masses /= masses.sum(axis=1, keepdims=True)
        by_row = place.pairs.weights.reshape(-1, len(block.p))
        by_row[:] = (1.0 if block.of_scenarios else BOX_WEIGHT) * masses.mean(axis=0)
        # A view, as the weights are yet to be normalised. The mean of a smooth loss has no pairs.
        self.row_weights = by_row[0] if len(by_row) else block.p

    def first_values(self) -> Floats:
        return np.append(np.vecdot(self.block.limits, np.maximum(self.block.excess, 0)), 0)

    def start(self, variables: Floats, prices: Floats, gap: float) -> None:
        block, x = self.block, variables[self.xs]
        products = gap * self.row_weights
        excess = block.excess + (variables[self.alphas] @ self.by_alphas)[:, None]
        limits = (prices @ self.on_tails)[:, None] * block.limits
        self.tails.center(excess + self.loss.losses(x), limits, products)
        if self.has_pairs:
            # A hinge's slack depends on its row's weight, and that weight on the hinge.
            by_mean = (prices @ self.on_mean) * block.p
            losses = self.loss.start_slacks(x, total(self.weights) + by_mean, products)
            self.tails.center(excess + losses, limits, products)
            self.loss.start_multipliers(total(self.weights) + by_mean)

    def add_residuals(
        self, variables: Floats, prices: Floats, gradient: Floats, outputs: Floats
    ) -> None:
        gradient[self.xs] += self.loss.gradient(total(self.weights))
        gradient[self.alphas] += self.by_alphas @ (self.weights @ self.ones)
        outputs += self.on_tails @ np.vecdot(self.block.limits, self.maxima)
        if self.has_mean:
            outputs += self.on_mean * self.loss.mean(variables[self.xs])

    def add_matrix(self, matrix: Floats) -> None:
        block, tails, n_alphas = self.block, self.tails, self.n_alphas
        tails.linearize()
        border = -tails.curvature[self.moving]
        corner = np.zeros((n_alphas + self.n_caps,) * 2)
        np.fill_diagonal(corner[:n_alphas], -(border @ self.ones))
        if self.n_caps:
            by_caps, on_limits = self.caps_on_tails, tails.on * block.limits
            border = np.vstack([border, by_caps @ on_limits + self.caps_on_mean[:, None] * block.p])
            corner[n_alphas:, :n_alphas] = (by_caps * (on_limits @ self.ones)) @ self.by_alphas.T
            by_prices = np.vecdot(tails.inverse * block.limits, block.limits)
            corner[n_alphas:, n_alphas:] = -(by_caps * by_prices) @ by_caps.T
        gram, side, extra = self.loss.eliminate(total(tails.curvature), border)
        matrix[crossing(self.xs, self.xs)] += gram
        matrix[crossing(self.edge, self.xs)] += side
        matrix[crossing(self.edge, self.edge)] += corner + extra

    def add_rhs(self, target: Floats) -> None:
        tails = self.tails
        self._reduce()
        on_x, on_edge = self.loss.reduce(total(tails.d_weight))
        target[self.xs] += on_x
        target[self.alphas] += self.by_alphas @ (tails.d_weight @ self.ones)
        if self.n_caps:
            target[self.caps] += self.caps_on_tails @ np.vecdot(self.block.limits, tails.d_maximum)
        if self.has_pairs:
            target[self.edge] += on_edge

    def expand(self, step: Floats) -> None:
        block, tails = self.block, self.tails
        d_losses = self.loss.move(step[self.xs], step[self.edge])
        d_excess = d_losses + (step[self.alphas] @ self.by_alphas)[:, None]
        if self.n_caps:
            tails.expand(d_excess, (step[self.caps] @ self.caps_on_tails)[:, None] * block.limits)
        else:
            tails.expand(d_excess)
        if self.has_pairs:
            d_weights = total(tails.pairs.d_multipliers[0])
            if self.n_caps:
                d_weights = d_weights + (step[self.caps] @ self.caps_on_mean) * block.p
            self.loss.expand(d_weights)

    def _reduce(self) -> None:
        self.tails.reduce()

    def result(self, variables: Floats) -> TailResult:
        multipliers = self.tails.pairs.multipliers
        return TailResult(
            alphas=-(variables[self.alphas] @ self.by_alphas),
            shares=multipliers[0] / (multipliers[0] + multipliers[1]),
            kink_prices=multipliers.min(axis=0),
            pieces=self.loss.result(),
        )


def _equations_of_loss(block: TailBlock, pairs: Pairs) -> LossEquations:
    if isinstance(block.loss, MaximaBlock):
        return MaximaEquations(block.loss, block.p, pairs)
    if isinstance(block.loss, SmoothBlock):
        return SmoothEquations(block.loss, block.p)
    assert isinstance(block.loss, LinearBlock)
    return LinearEquations(block.loss)
