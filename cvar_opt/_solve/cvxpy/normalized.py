"""A model in CVXPY with its numbers near 1, as outside solvers need, and the way back.

The sizes come from the terms, before CVXPY compiles them. That allows a shift which no scaling of
rows and columns could make: under a budget, the part of the losses that all variables share is a
constant, and is taken out.
"""

import cvxpy as cp
import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.parts import Sizes, dual_value, lower_median
from cvar_opt._model.model import Model
from cvar_opt._solve.cvxpy.joint_program import linear_constraints, outputs
from cvar_opt._solve.start import cold_start


class NormalizedProgram:
    """``x = units * y``, and each value is ``value_units * scaled value + centers * budget``."""

    def __init__(self, model: Model) -> None:
        self.model, constraints = model, model.constraints
        start, sizes = cold_start(model).point(model), [term.sizes for term in model.terms]
        centers = [
            0.0 if constraints.budget is None else float(lower_median(each.centers))
            for each in sizes
        ]
        slopes = [
            each.spreads + np.abs(each.centers - center)
            for each, center in zip(sizes, centers, strict=True)
        ]
        self.units = _variable_units(model, sizes, slopes, start.guess.likely_unit)
        value_units = [
            _value_unit(own * self.units, each.curvatures * self.units**2, state.values[0])
            or abs(center)
            or 1.0
            for each, own, center, state in zip(sizes, slopes, centers, start.states, strict=True)
        ]
        counts = [term.n_values for term in model.terms]
        self.centers, self.value_units = np.repeat(centers, counts), np.repeat(value_units, counts)
        self.output_units = _output_units(model, self.value_units)
        in_units, self.row_units = constraints.in_units(self.units).normalized()

        self.y = cp.Variable(model.n_variables)
        x = cp.multiply(self.units, self.y)
        self.forms = [
            term.to_cvxpy(x, used, unit, center)
            for (term, used), unit, center in zip(
                model.by_term(model.used), value_units, centers, strict=True
            )
        ]
        objective, *capped = outputs(
            model.mix * self.value_units / self.output_units[:, None], self.forms
        )
        caps = (
            model.caps - (constraints.budget or 0) * model.mix[1:] @ self.centers
        ) / self.output_units[1:]
        self.caps = [value <= cap for value, cap in zip(capped, caps, strict=True)]
        self.linear = linear_constraints(self.y, in_units)
        definitions = [each for form in self.forms for each in form.constraints]
        unused = 0 * cp.sum(self.y)  # so that y has a value even if nothing else involves it
        self.problem = cp.Problem(
            cp.Minimize(objective + unused), [*definitions, *self.caps, *self.linear.values()]
        )

    def read(self) -> tuple[Floats, Dual]:
        """Return the solver's point and multipliers, in the user's units."""
        model, unit, equal = self.model, self.output_units[0], self.model.constraints.equal
        caps = (
            np.array([float(dual_value(each)) for each in self.caps]) * unit / self.output_units[1:]
        )
        linear, prices = np.zeros(len(equal)), model.mix[0] + caps @ model.mix[1:]
        for name, rows in (("equal", equal), ("at most", ~equal)):
            if name in self.linear:
                linear[rows] = dual_value(self.linear[name]) * unit / self.row_units[rows]
        if model.constraints.budget is not None:
            linear[0] -= prices @ self.centers
        scaled = prices * self.value_units / unit
        terms = (
            form.read(scaled[part]) for form, part in zip(self.forms, model.slices, strict=True)
        )
        return self.units * np.asarray(self.y.value, dtype=np.float64), Dual(
            caps, linear, tuple(terms)
        )


def _variable_units(model: Model, sizes: list[Sizes], slopes: list[Floats], unit: float) -> Floats:
    """Return a unit for each variable: the common one, or less if it moves a loss further."""
    units = np.full(model.n_variables, np.inf)
    for term, each, own in zip(model.terms, sizes, slopes, strict=True):
        if term.has_rows and each.natural_move:
            units = np.minimum(units, each.natural_move / own)
        elif term.has_rows and own.any():
            typical = lower_median(own[own > 0])
            units = np.minimum(units, unit * typical / np.maximum(own, typical))
    return np.where(units < np.inf, units, unit)


def _value_unit(moves: Floats, bends: Floats, value: float) -> float:
    """Return what a typical variable's unit does to a value. A square's cone wants it near 1."""
    if bends.any():
        return max(float(lower_median(bends[bends > 0])), value)
    return float(lower_median(moves[moves > 0])) if moves.any() else 0.0


def _output_units(model: Model, value_units: Floats) -> Floats:
    """Return each output's unit: that of its terms with rows, if it has any."""
    has_rows = np.repeat(
        [term.has_rows for term in model.terms], [term.n_values for term in model.terms]
    )
    by_rows = model.mix @ (has_rows * value_units)
    units = np.where(by_rows > 0, by_rows, model.mix @ value_units)
    return np.where(units > 0, units, 1)
