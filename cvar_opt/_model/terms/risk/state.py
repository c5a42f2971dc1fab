"""A risk term at a point: what one pass over the rows tells."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cvar_opt._data.measures import rockafellar_uryasev
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.rows.checks import check_rows
from cvar_opt._data.rows.tail import Tail, excess, pending_mean, try_figures
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.linear_rows import LinearRows
from cvar_opt._model.losses.parts import CANCELLED, ROUNDINGS, Net
from cvar_opt._model.terms.base import Sensitivity, State
from cvar_opt._model.terms.scenario_term import Report, ScenarioState

if TYPE_CHECKING:
    from cvar_opt._model.terms.risk.term import RiskTerm

_UNDECIDED = 0.02  # a multiplier this share of its range from both limits has not picked a side
_PRICED = 1e-3  # of the highest price: a value that costs less has no say in which rows matter


@dataclass(eq=False)
class Weights:
    """A risk term's multipliers. Tail weights of None stand for the probabilities themselves."""

    tails: tuple[RowWeights | None, ...]
    pieces: Any


class RiskState(ScenarioState):
    """The losses at x, and each level's alpha (NaN for a mean) and value."""

    term: "RiskTerm"

    def __init__(self, term: "RiskTerm", x: Floats, losses: Array, pieces: Any) -> None:
        self.term, self.x, self.losses, self.pieces = term, x, losses, pieces
        self._tails: dict[float, Tail] = {}
        self._mean: float | None = None
        if not term.backend.on_host:
            self._measure_together()
        alphas, values = [], []
        for value, level in enumerate(term.levels):
            if level.alpha is not None:
                alpha = level.alpha
                figure = rockafellar_uryasev(term.backend, losses, term.p, level.beta, alpha)
            elif level.beta:
                alpha, figure = (tail := self.tail(value)).alpha, tail.cvar
            else:
                alpha, figure = math.nan, self._linear_mean() if term.rows.is_affine else self.mean
            alphas.append(alpha)
            values.append(figure)
        self.alphas, self.values = np.array(alphas), np.array(values)

    @property
    def mean(self) -> float:
        """The mean of the losses."""
        if self._mean is None:
            self._mean = self.term.backend.weighted_sum(self.term.p, self.losses)
        return self._mean

    def tail(self, value: int) -> Tail:
        """Return the tail at a value's level, wherever its alpha is fixed."""
        term, beta = self.term, self.term.levels[value].beta
        if beta not in self._tails:
            self._tails[beta] = Tail(term.backend, self.losses, term.p, beta)
        return self._tails[beta]

    def tail_weights(self, value: int) -> RowWeights:
        """Return the tail weights that are exact at x."""
        return (
            self.tail(value).weights if self.term.levels[value].alpha is None else self.above(value)
        )

    def above(self, value: int) -> RowWeights:
        """Return weights that are at their limits above a value's alpha, and zero elsewhere."""
        term = self.term
        mask = self.losses > float(self.alphas[value])
        return term.levels[value].at_limits(term.backend, term.p, mask)

    def sensitivity(self, value: int, net: Net) -> Sensitivity:
        term, scenarios, figure = self.term, self.term.scenarios, self.values.item(value)
        if term.levels[value].is_mean:
            spread = 2 * excess(term.backend, self.losses, term.p, self.mean)
            if term.rows.is_affine:
                slopes = np.abs(net(scenarios.mean.gradient))
                offset = abs(scenarios.mean.constant)
            else:
                slopes, offset = term.rows.sensitivity(scenarios.weights(), slice(None), net)
        else:
            tail = self.tail(value)
            spread = max(tail.spread, figure - tail.cvar)  # F is above CVaR
            slopes, offset = term.rows.sensitivity(*tail.near_var(), net)
            if tied := self._tied_at_zero(value, float(np.abs(self.x).dot(slopes)) + offset):
                slopes, offset = term.rows.sensitivity(*tied.near_var(), net)
        least = max(scenarios.least_spread, term.rows.relative_spread * figure)
        return Sensitivity(max(spread, least), slopes, offset)

    def summed(self, value: int) -> Floats | float:
        is_linear = self.term.affine_form(value) is not None
        return self.term.scenarios.mean_magnitude.gradient if is_linear else 0.0

    def piece_weights(self) -> Floats | None:
        """Return the piece weights that are exact at x."""
        rows = self.term.nonlinear
        return None if rows is None else rows.exact_weights(self.pieces)

    def exact_multipliers(self, needed: Mask) -> Weights:
        tails = (
            self.tail_weights(value) if wanted else None
            for value, wanted in enumerate(needed & ~self.term.is_mean)
        )
        return Weights(tuple(tails), self.piece_weights())

    def report(self, multipliers: Weights, value: int, tight: bool) -> Report:
        tail, weights = self.tail(value), multipliers.tails[value]
        # A solver's weights tell how tied rows share the tail, unless this CVaR had no say.
        if weights is None or not tight or self.term.levels[value].alpha is not None:
            weights = tail.weights
        return Report(tail.cvar, tail.var, self.mean, weights.full)

    def worst_rows(self, count: int) -> Indices:
        losses = np.where(np.asarray(self.term.p) > 0, self.losses, -np.inf)
        return np.sort(np.argsort(-losses, kind="stable")[:count])

    def undecided_share(self, multipliers: Weights, prices: Floats) -> float:
        # Near a constant rule most rows sit on a kink, and no band can do without them.
        rows = self.term.nonlinear
        on_kink = None if rows is None else rows.undecided(multipliers.pieces, _UNDECIDED)
        if on_kink is None:
            return 0.0
        undecided = np.zeros(len(on_kink), dtype=bool)
        for value in np.flatnonzero(prices > _PRICED * prices.max()):
            limits, tail = self.term.limits[value], multipliers.tails[value]
            weights = limits if tail is None else tail.full
            inside = on_kink | (weights < (1 - _UNDECIDED) * limits)
            undecided |= (weights > _UNDECIDED * limits) & inside
        return float(undecided.mean())

    def extrapolated(self, before: "RiskState") -> State | None:
        if not self.term.rows.is_affine:
            return None
        return RiskState(self.term, 2 * self.x - before.x, 2 * self.losses - before.losses, None)

    def _tied_at_zero(self, value: int, netted: float) -> Tail | None:
        """Return the tail with rounding taken off its losses, if it is zero but for that.

        Rounding alone ranks such rows, so they count as tied. `netted` is the size of their parts
        less what the equalities fix, which is zero or at least `CANCELLED` of the whole size.
        """
        term, tail = self.term, self.tail(value)
        size = abs(tail.cvar) + tail.spread
        if size * CANCELLED > ROUNDINGS * netted > 0 or not self.x.any():
            return None
        slopes, offset = term.rows.sensitivity(*tail.near_var(), lambda gradient: gradient)
        if size >= (rounding := ROUNDINGS * (float(np.abs(self.x) @ slopes) + offset)):
            return None
        losses = self.losses * term.backend.floats(abs(self.losses) > rounding)
        return Tail(term.backend, losses, term.p, term.levels[value].beta)

    def _measure_together(self) -> None:
        """Find the mean and every tail in one wait. The mean shows any loss that is not finite."""
        term, backend, arrays = self.term, self.term.backend, (self.losses, self.term.p)
        betas = {each.beta for each in term.levels if not each.is_mean and each.alpha is None}
        pending = [try_figures(backend, *arrays, beta) for beta in betas]
        self._mean, *known = backend.wait(pending_mean(backend, *arrays), *pending)
        if not math.isfinite(self.mean):
            term.rows.check()
            check_rows(backend, self.losses, "losses")
        cast(LinearRows, term.rows).mark_checked()  # no other rows are off the host
        for beta, figures in zip(betas, known, strict=True):
            self._tails[beta] = Tail(backend, *arrays, beta, figures)

    def _linear_mean(self) -> float:
        mean = self.term.scenarios.mean
        return float(mean.constant + mean.gradient.dot(self.x))
