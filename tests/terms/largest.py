"""A new term, whole: the largest amount by which a variable is over a benchmark, ``max(x - over)``.

It is the largest mean of those amounts under shares that are not negative and sum to 1. The shares
are its multipliers. In standard form it is a CVaR at level 1, with a row for each variable.
"""

import numpy as np

from cvar_opt._data.matrices.dense import Dense
from cvar_opt._model.losses.parts import Form, Minorant, Sizes, dual_value
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock
from cvar_opt._model.terms.algebra import Atom
from cvar_opt._model.terms.base import Part, Reading, Sensitivity, State, Term
from cvar_opt._model.terms.variables import Vector


class Largest(Atom):
    """What a user writes. `over` is a number, an array, or a dict or Series by name."""

    def __init__(self, over=0.0):
        super().__init__()
        self._over = Vector.read(over, "Largest's over")

    def __repr__(self):
        return f"Largest({self._over})"

    @property
    def _axes(self):
        return [self._over.axis(self, "over")]

    def _bind(self, group, variables):
        return LargestTerm(self._over.over(variables))


class LargestTerm(Term):
    def __init__(self, over):
        self.over, self.n_variables = over, len(over)

    def evaluate(self, x):
        return LargestState(self, x)

    def repair(self, multipliers):
        shares = np.clip(np.nan_to_num(multipliers), 0, 1)
        return shares / shares.sum() if shares.any() else shares + 1 / len(shares)

    def minorant(self, multipliers, value):
        return Minorant(-multipliers @ self.over, multipliers)

    def magnitude(self, multipliers, value, variables):
        return Minorant(multipliers @ np.abs(self.over), multipliers)

    def recession(self):
        return LargestTerm(0 * self.over), np.zeros(self.n_variables)

    @property
    def sizes(self):
        return Sizes.exact(np.zeros(self.n_variables), np.ones(self.n_variables))

    def to_cvxpy(self, x, used, unit=1.0, center=0.0):
        import cvxpy as cp

        largest = cp.Variable()
        above = largest >= (x - self.over - center * cp.sum(x)) / unit
        return Form([largest], [above], lambda prices: dual_value(above) / (prices[0] or 1.0))

    def stored(self):
        return {"kind": "largest", "over": self.over}


class LargestState(State):
    def __init__(self, term, x):
        self.term, self.x, self.amounts = term, x, x - term.over
        self.values = np.array([self.amounts.max()])
        self.shares = term.repair(1.0 * (self.amounts == self.values))

    def sensitivity(self, value, net):
        return Sensitivity(0.0, np.abs(net(self.shares)))

    def exact_multipliers(self, needed):
        return self.shares

    def standard_form(self, columns, steps):
        count, unit = len(self.x), steps.max()
        design = Dense(np.diag(steps / unit)[columns])
        block = TailBlock(
            loss=LinearBlock(design, slice(design.n_columns)),
            p=np.full(count, 1 / count),
            excess=(self.amounts - self.values)[None] / unit,  # each row, from the threshold
            limits=np.full((1, count), 2.0),  # any limit above 1 gives the maximum
            remainders=np.ones(1),
            moving=np.ones(1, dtype=bool),
        )

        def read(result, move):
            # A row's weight is its share of its limit.
            return Reading(self.shares if result is None else 2 * result.shares[0])

        # Outside the block there is only its threshold. The block has two values: its one tail,
        # which the term takes, and the mean of its rows, which it does not.
        threshold, members = self.values, np.array([[1.0, 0.0]])
        return Part(threshold, np.zeros((1, count)), read, block, unit, members)
