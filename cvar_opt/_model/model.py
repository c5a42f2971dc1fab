"""A problem in the form that the solvers and the judge work on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.constraints import Constraints, least_norm
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.positions import Positions
from cvar_opt._model.terms.base import Term
from cvar_opt._model.terms.scenario_term import Profile, ScenarioTerm


@dataclass(eq=False)
class Model:
    """Minimise ``constant + mix[0] @ values`` under ``mix[1:] @ values <= caps`` and constraints.

    `values` are those of all the terms, one after another. No entry of `mix` is negative. Its rows
    are the *outputs*.
    """

    terms: tuple[Term, ...]
    mix: Floats
    caps: Floats
    constraints: Constraints
    constant: float = 0.0
    positions: Positions | None = None  # with these it is not convex, and needs a search

    def __post_init__(self) -> None:
        """Work out what every solve asks for. A model is never changed once it is made."""
        self.n_variables = len(self.constraints.lower)
        self.slices: list[slice] = []  # where each term's values lie
        self.owners: list[tuple[int, int]] = []  # for each value, its term and its place in that
        self.scenario_terms: dict[int, ScenarioTerm] = {}  # those that have rows, by their places
        self.is_piecewise_linear, self.has_kinks = True, False
        #: Which values are part of the objective or of a cap.
        self.used: Mask = (self.mix[0] if len(self.mix) == 1 else self.mix.sum(axis=0)) > 0.0
        for at, term in enumerate(self.terms):
            self.slices.append(own := slice(len(self.owners), len(self.owners) + term.n_values))
            for place in range(term.n_values):
                self.owners.append((at, place))
            if term.has_rows:
                self.scenario_terms[at] = cast(ScenarioTerm, term)
            self.is_piecewise_linear &= term.is_piecewise_linear
            self.has_kinks |= term.kinks is not None and bool(self.used[own].any())

    @cached_property
    def profiles(self) -> tuple[Profile, ...]:
        """For each term, the rows that screening could save."""
        profiles = [Profile()] * len(self.terms)
        for at, term in self.scenario_terms.items():
            profiles[at] = term.profile(self.used[self.slices[at]])
        return tuple(profiles)

    @property
    def has_full_tail(self) -> bool:
        """Whether a tail has more rows than there are variables, or there is none.

        With fewer, some direction gains on all of them, so a sample can be unbounded by accident.
        """
        tails = [each.in_play * each.n_rows for each in self.profiles if each.n_rows]
        return not tails or max(tails) > self.n_variables

    def by_term(self, values: np.ndarray) -> Iterable[tuple[Term, np.ndarray]]:
        """Pair each term with its stretch of an array that has an entry for each value."""
        if len(self.terms) == 1:
            return ((self.terms[0], values),)
        return zip(self.terms, [values[..., each] for each in self.slices], strict=True)

    def fresh(self) -> "Model":
        """Return the model with no memory of the caller's data, which may since have changed."""
        return self.with_terms({at: term.fresh() for at, term in self.scenario_terms.items()})

    def with_terms(self, changed: dict[int, ScenarioTerm]) -> "Model":
        """Return the model with other terms in some places."""
        terms = tuple(changed.get(at, term) for at, term in enumerate(self.terms))
        return replace(self, terms=terms)

    def outputs(self, values: Floats) -> Floats:
        """Return the objective, less its constant, and the capped sums, from the terms' values."""
        if math.isfinite(sum(values.tolist())):
            return self.mix.dot(values)
        # F can be infinite at beta = 1, which must not touch the outputs that leave it out.
        return np.vecdot(self.mix, np.where(self.mix > 0, values, 0.0))

    def within(self, lower: Floats, upper: Floats) -> "Model":
        """Return the convex model in a box inside its own."""
        constraints = replace(self.constraints, lower=lower, upper=upper)
        return Model(self.terms, self.mix, self.caps, constraints, self.constant)

    def changed(
        self,
        *,
        weights: Floats | None = None,
        caps: Floats | None = None,
        **sides: Floats,
    ) -> "Model":
        """Return the model with other `weights` in the objective, `caps`, or `sides`.

        Those are the constraints' `rhs`, `lower` and `upper`. Bounds may only narrow, as a term may
        have been simplified for those that it was stated with.
        """
        if weights is None and caps is None and not sides:
            return self
        constraints = replace(self.constraints, **cast(Any, sides)) if sides else self.constraints
        pairs = [(weights, self.mix[0]), (caps, self.caps)]
        pairs += [(new, getattr(self.constraints, name)) for name, new in sides.items()]
        if any(new is not None and new.shape != old.shape for new, old in pairs):
            raise ValueError("An update needs one number for each that it replaces.")
        lower, upper = self.constraints.lower, self.constraints.upper
        if np.any(constraints.lower < lower) or np.any(constraints.upper > upper):
            raise ValueError("An update can narrow the bounds, but cannot widen them.")
        return replace(
            self,
            mix=self.mix if weights is None else np.vstack([weights, self.mix[1:]]),
            caps=self.caps if caps is None else caps,
            constraints=constraints,
        )

    @cached_property
    def box(self) -> Floats:
        """The bounds as two rows, completed by what single linear limits and single caps imply.

        Under a gross limit of 2, say, no position exceeds 2.
        """
        box = self.constraints.implied_box
        if not (len(self.caps) and self.constraints.is_open):
            return box
        lower, upper = np.full(box.shape, [[-np.inf], [np.inf]])
        for weights, cap in zip(self.mix[1:], self.caps.tolist(), strict=True):
            values = np.flatnonzero(weights)
            ranges = [
                self.terms[self.owners[at][0]].range_under(max(cap, 0) / weights[at])
                for at in values
            ]
            if all(each is not None for each in ranges):  # or else one may be below zero
                for low, high in filter(None, ranges):
                    lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        return np.where(np.isinf(box), [np.minimum(lower, box[1]), np.maximum(upper, box[0])], box)

    @property
    def is_open(self) -> bool:
        """Whether some variable can go infinitely far, for all that `box` shows."""
        return self.constraints.is_open and bool(np.isinf(self.box).any())

    @cached_property
    def linear_objective(self) -> Minorant | None:
        """The objective as a linear function, if it is one."""
        constant, gradient = self.constant, np.zeros(self.n_variables)
        for value in np.flatnonzero(self.mix[0]):
            term, place = self.owners[value]
            if (form := self.terms[term].affine_form(place)) is None:
                return None
            constant += self.mix[0, value] * form.constant
            gradient += self.mix[0, value] * form.gradient
        return Minorant(constant, gradient)

    @cached_property
    def penalized(self) -> Mask:
        """Which variables are not intercepts."""
        penalized = np.ones(self.n_variables, dtype=bool)
        for term in self.scenario_terms.values():
            penalized &= term.penalized
        return penalized

    @cached_property
    def kinks(self) -> Floats:
        """A row for each term that has kinks in single variables: where they are, or NaN."""
        terms = zip(self.terms, self.slices, strict=True)
        rows = [term.kinks for term, at in terms if term.kinks is not None and self.used[at].any()]
        return np.array(rows).reshape(-1, self.n_variables)

    def distance_to_kinks(self, x: Floats) -> Floats:
        """Return each variable's distance from the nearest bound or kink."""
        free = self.constraints.distance_to_bounds(x)
        for kinks in self.kinks:
            free = np.fmin(free, np.abs(x - kinks))
        return free

    def count_free(self, x: Floats) -> int:
        """Return how many variables are off their bounds and kinks."""
        return int(np.count_nonzero(self.distance_to_kinks(x)))

    def fit_prices(self, x: Floats, gradient: Floats, unit: Floats | float) -> Floats:
        """Return the equalities' prices that best cancel a gradient where x is free to move."""
        free, constraints = np.minimum(self.distance_to_kinks(x), unit), self.constraints
        if not free.any():
            free = np.minimum(constraints.distance_to_bounds(x), unit)
        prices, rows = np.zeros(len(constraints.rhs)), constraints.equalities
        prices[constraints.equal] = least_norm((rows * free).T, -gradient * free)
        return prices

    def tidy(self, x: Floats, units: Floats | float, tolerance: float) -> Floats:
        """Snap to a bound, a centre or 0 that is within `tolerance` units. Equalities stay met."""
        x, free = x.copy(), self.distance_to_kinks(x) / units
        centers = [term.center for term in self.terms if term.center is not None]
        for places in (0 * x, *centers, self.constraints.lower, self.constraints.upper):
            near = np.abs(x - places) <= tolerance * units
            x[near], free[near] = places[near], 0
        return self.constraints.restore(
            x, units * np.where(free > tolerance, np.minimum(free, 1), 0)
        )
