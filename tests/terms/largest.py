"""A new term, whole: the largest variable, ``max(x)``.

It is the largest mean of x under shares that are not negative and sum to 1. Those shares are its
multipliers. In standard form it is a tail at level 1, whose rows are the variables themselves.
"""

import numpy as np

from cvar_opt._data.matrices.dense import Dense
from cvar_opt._model.losses.parts import Form, Minorant, Sizes, dual_value
from cvar_opt._model.standard_form.tails import LinearBlock, TailBlock
from cvar_opt._model.terms.algebra import Atom
from cvar_opt._model.terms.base import Part, Reading, Sensitivity, State, Term


class Largest(Atom):
    """What a user writes. It takes the problem's variables, whatever they are."""

    _axes = ()

    def __repr__(self):
        return "Largest()"

    def _bind(self, group, variables):
        return LargestTerm(len(variables))


class LargestTerm(Term):
    def __init__(self, n_variables):
        self.n_variables = n_variables

    def evaluate(self, x):
        return LargestState(self, x)

    def repair(self, multipliers):
        shares = np.clip(np.nan_to_num(multipliers), 0, 1)
        return shares / shares.sum() if shares.any() else shares + 1 / len(shares)

    def minorant(self, multipliers, value):
        return Minorant(0.0, multipliers)

    def magnitude(self, multipliers, value, variables):
        return Minorant(0.0, multipliers)

    def recession(self):
        return self, np.zeros(self.n_variables)

    @property
    def sizes(self):
        return Sizes.exact(np.zeros(self.n_variables), np.ones(self.n_variables))

    def to_cvxpy(self, x, used, unit=1.0, center=0.0):
        import cvxpy as cp

        largest = cp.Variable()
        above = largest >= x / unit
        return Form([largest], [above], lambda prices: dual_value(above) / (prices[0] or 1.0))

    def stored(self):
        return {"kind": "largest"}


class LargestState(State):
    def __init__(self, term, x):
        self.term, self.x, self.values = term, x, np.array([x.max()])
        self.shares = term.repair(1.0 * (x == x.max()))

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
            excess=(self.x - self.values)[None] / unit,
            limits=np.full((1, count), 2.0),  # any limit above 1 gives the maximum
            remainders=np.ones(1),
            moving=np.ones(1, dtype=bool),
        )

        def read(result, move):
            return Reading(self.shares if result is None else 2 * result.shares[0])

        return Part(self.values, np.zeros((1, count)), read, block, unit, np.array([[1.0, 0.0]]))
