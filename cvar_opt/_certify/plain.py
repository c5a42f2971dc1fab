"""The judge's tests, written out for the commonest problem: the least CVaR of a plain array.

On a few hundred rows, the general judge spends most of its time going from term to term. This one
makes the same tests on all rows, in half the time. It can only say "optimal", and only with room
to spare. Whatever is unusual or close gets None, and goes to `judge.py`.

Its figures are that judge's but for rounding, and where they differ they err on the safe side.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from cvar_opt._certify.bound import ROUNDING, Lagrangian
from cvar_opt._certify.certificate import Certificate
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.point import Point
from cvar_opt._certify.scale import is_spread_alone
from cvar_opt._data.caching import cached_property
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.tail import Tail
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Indices
from cvar_opt._model.model import Model
from cvar_opt._model.terms.risk.state import RiskState, Weights
from cvar_opt._model.terms.risk.term import RiskTerm
from cvar_opt._model.terms.scenario_term import Report

_SPARE = 1e-3  # of tol: the most gap or violation that passes here. A vertex has only rounding


class Plain(NamedTuple):
    """The least CVaR of ``matrix @ x`` in a finite box, under linear limits.

    It may have one cap, on the mean loss. Then `mean` is the mean row.
    """

    model: Model
    term: RiskTerm
    matrix: Floats
    mean: Floats | None

    @classmethod
    def of(cls, model: Model) -> "Plain | None":
        """Return None for a model of any other kind. Linear terms that it does not use may stay."""
        first, *others = model.terms
        if (matrix := first.plain_matrix) is None or model.constant:
            return None
        term, mix = cast(RiskTerm, first), model.mix
        if (levels := term.levels)[0].is_mean or levels[0].alpha is not None:
            return None
        if model.constraints.is_open or model.positions is not None:
            return None
        if others and any(each.has_rows or each.affine_form(0) is None for each in others):
            return None
        if np.count_nonzero(mix) != len(mix) or mix.item(0, 0) != 1 or len(mix) > len(levels):
            return None
        if len(levels) > 1 and not (len(levels) == 2 and levels[1].is_mean):
            return None
        if len(mix) == 1:
            return cls(model, term, matrix, None)
        return cls(model, term, matrix, term.scenarios.mean.gradient) if mix[1, 1] == 1 else None

    def dual(self, prices: Floats, tail_weights: RowWeights) -> Dual:
        """Return the multipliers, from the price of any cap followed by those of the limits."""
        n_caps, own = len(self.model.caps), (tail_weights, None)[: self.term.n_values]
        terms = Weights(own, None), *[None] * (len(self.model.terms) - 1)
        return Dual(prices[:n_caps], prices[n_caps:], terms)


class PlainVerdict(Verdict):
    """It has all that a `Solution` reports. The judge's other objects are made if asked for."""

    def __init__(
        self,
        plain: Plain,
        x: Floats,
        losses: Floats,
        dual: Dual,
        certificate: Certificate,
        report: Report,
        tail_row: Floats,  # the mean row under the tail weights
        reduced_costs: Floats,
    ) -> None:
        self.certificate, self.report, self.tail_row = certificate, report, tail_row
        self._plain, self._x, self._losses = plain, x, losses
        self._dual, self._reduced_costs = dual, reduced_costs

    @property
    def x(self) -> Floats:
        return self._x

    @property
    def capped(self) -> Floats:
        mean = self._plain.mean
        return self._plain.model.caps if mean is None else np.array([mean.dot(self._x)])

    @property
    def dual(self) -> Dual:
        return self._dual

    @property
    def reduced_costs(self) -> Floats:
        return self._reduced_costs

    @cached_property
    def point(self) -> Point:  # type: ignore[override]
        model, x = self._plain.model, self._x
        risk = RiskState(self._plain.term, x, self._losses, None)
        return Point(model, x, (risk, *(term.evaluate(x) for term in model.terms[1:])))

    @cached_property
    def lagrangian(self) -> Lagrangian:  # type: ignore[override]
        return Lagrangian(self._plain.model, self._dual)

    @cached_property
    def offered(self) -> Lagrangian:  # type: ignore[override]
        return self.lagrangian


def judge_plainly(plain: Plain, x: Floats, dual: Dual, tol: float) -> PlainVerdict | None:
    """Return the verdict on a point that is clearly optimal, or else None."""
    model, term, matrix, mean_row = plain
    constraints, beta = model.constraints, term.levels[0].beta
    if np.count_nonzero((constraints.lower <= x) & (x <= constraints.upper)) < len(x):
        return None
    with np.errstate(all="ignore"):  # whatever is not finite fails a test below
        losses = HOST.product(matrix, x)
        if not math.isfinite(mean := HOST.weighted_sum(term.p, losses)):
            return None
        tail, dual = Tail(HOST, losses, term.p, beta), dual.repaired(model)
        weights, rows = dual.terms[0].tails[0], cast(Indices, tail.rows)
        # Netting can raise the sum of the positions' parts by the root of their number.
        gross = (1 + math.sqrt(len(x))) * math.sqrt(x.dot(x) * _most_squares(matrix, rows))
        if not is_spread_alone(scale := tail.spread, tail.cvar, gross):
            return None

        # The Lagrangian, and the sizes of what the limits add to it, for any x in the box.
        tail_row = HOST.transposed_product(matrix, weights.values, weights.rows)
        gradient = tail_row + constraints.matrix.T.dot(dual.linear)
        constant, prices = -dual.linear.dot(constraints.rhs), np.abs(dual.linear)
        sizes, excess = prices.dot(constraints.largest_sums), constraints.excess(x)
        # A limit is at least as large as its right-hand side.
        breaches = [0.0, *(excess / constraints.least_sizes).tolist()]
        if mean_row is not None:
            price, cap = dual.caps.item(), model.caps.item()
            gradient += price * mean_row
            constant -= price * cap
            sizes += price * (
                abs(cap) + term.scenarios.mean_magnitude.gradient.dot(constraints.far)
            )
            # The mean's scale is at least its spread, and the tail alone spreads it this much.
            breaches.append((mean_row.dot(x) - cap) / ((1 - beta) * abs(tail.cvar - mean)))
        ends = gradient * model.box[0], gradient * model.box[1]
        bound = float(constant + HOST.total(np.minimum(*ends)) - ROUNDING * sizes)
        gap, violation = abs(tail.cvar - bound) + float(prices.dot(excess)), float(max(breaches))
        bound = tail.cvar - gap
    if not (gap <= _SPARE * tol * scale and violation <= _SPARE * tol):
        return None
    gap, report = tail.cvar - bound, Report(tail.cvar, tail.var, mean, weights.full)
    certificate = Certificate(
        tail.cvar, bound, gap, gap / scale, violation, True, False, tol, scale
    )
    return PlainVerdict(plain, x, losses, dual, certificate, report, tail_row, gradient)


def _most_squares(matrix: Floats, rows: Indices) -> float:
    """Return at least the sum of some rows' squared entries, with no large copy."""
    if 4 * len(rows) > len(matrix):
        return float(np.einsum("ij,ij", matrix, matrix))
    taken = HOST.take(matrix, rows)
    return float(np.vdot(taken, taken))
