"""What the judge and the solvers ask of a term, in itself and at a point.

A term with no rows needs only the abstract methods of `Term` and `State`. One that measures
scenarios has a few more, in `scenario_term.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import read_multipliers
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.parts import Form, Minorant, Moves, Net, Sizes
from cvar_opt._model.standard_form.program import Block


@dataclass(eq=False)
class Sensitivity:
    """How a value varies at a point. It is exact, and sets the judge's scale."""

    spread: float  # of what the value averages, in its own units
    slopes: Floats  # how far a unit step in each variable moves that
    offset: float = 0.0  # the size of the losses' constant part
    curvatures: Floats | None = None


@dataclass(eq=False)
class Reading:
    """What an inner solver's result says of a term."""

    multipliers: Any
    alphas: Floats | None = None  # one for each value
    #: The price, in the program's units, at which each variable is held on the term's kink.
    kink_prices: Floats | None = None


@dataclass(eq=False)
class OwnVariables:
    """Variables u >= 0 that only one part has, in its block's unit. They follow the others, z.

    They add ``slopes @ u`` to the block's first value, and ``constants + matrix @ [z, u] <= 0``.
    """

    slopes: Floats
    matrix: Floats
    constants: Floats


@dataclass(eq=False)
class Part:
    """A term in standard form, near a reference point x where each variable moves by ``steps * z``.

    Its values are ``values + gradients @ (steps * z) + unit * members @ (the block's values)``.
    `read` takes the block's result, or None if the program left it out, and the move from x.
    """

    values: Floats  # (values,)
    gradients: Floats  # (values, all variables)
    read: Callable[[Any, Floats], Reading]
    block: Block | None = None
    unit: float = 0.0
    members: Floats | None = None  # (values, the block's values)
    own: OwnVariables | None = None  # only a band's part may have any


@dataclass(frozen=True, eq=False)
class Given:
    """The multipliers that a user gave for a value, and for its loss's pieces, with their names."""

    own: Any
    pieces: Any
    own_name: str
    pieces_name: str


class State(ABC):
    """A term at a point x."""

    term: "Term"
    x: Floats
    values: Floats

    @abstractmethod
    def sensitivity(self, value: int, net: Net) -> Sensitivity:
        """Say how a value varies, with its gradient taken `net` of what the equalities fix."""

    @abstractmethod
    def exact_multipliers(self, needed: Mask) -> Any:
        """Return multipliers whose minorants touch the term at x, for the values needed."""

    def standard_form(self, columns: Mask, steps: Floats) -> Part:
        """Write the term in standard form around x, with only these columns moving.

        For a term with rows, its band does that instead.
        """
        raise NotImplementedError

    def rates(self) -> tuple[Floats, Floats | float]:
        """Return about how far a unit step in each variable moves the term, and its square does."""
        sizes = self.term.sizes
        return sizes.slopes(self.x), sizes.curvatures

    def absorb(self, multipliers: Any, excess: Floats) -> Any:
        """Return other multipliers that are exact at x, or None if the term has no such freedom.

        They take as much as they can of `excess` off the minorant's gradient.
        """
        return None

    def extrapolated(self, before: Any) -> "State | None":
        """Return the state as far beyond this one as `before` is behind, if that needs no pass."""
        return self.term.evaluate(2 * self.x - before.x)


class Term(ABC):
    """A convex function of x with one value, or several that share their rows.

    Each value is the largest of some simple functions. Multipliers, which only the term itself
    looks inside, pick one of them: its minorant.
    """

    n_variables: int
    n_values: int = 1
    has_rows: bool = False  # whether it is a `ScenarioTerm`
    is_piecewise_linear: bool = False  # and so can go to the simplex in any round
    #: Whether its rows, if any, are one array of which every seventh row is a good sample.
    thins_well: bool = True
    #: Where each variable has a kink inside its bounds, or NaN. Many end on one, as on a bound.
    kinks: Floats | None = None
    #: The point at which a penalty is zero.
    center: Any = None
    #: Its coefficients, if it is ``ridge @ x**2``.
    ridge: Floats | None = None

    # What every term defines.

    @abstractmethod
    def evaluate(self, x: Floats) -> State:
        """Return the term at x."""

    @abstractmethod
    def minorant(self, multipliers: Any, value: int) -> Minorant:
        """Return a function that is nowhere above a value, from valid multipliers."""

    @abstractmethod
    def magnitude(self, multipliers: Any, value: int, variables: Mask) -> Minorant:
        """Return the sizes of all that `minorant` sums, for at least these variables."""

    @abstractmethod
    def recession(self) -> tuple["Term", Floats]:
        """Return how fast the term grows far out along each direction d.

        That rate is finite where ``rows @ d == 0``. If `rows` is 1-D it marks a diagonal.
        """

    @property
    @abstractmethod
    def sizes(self) -> Sizes:
        """Rough sizes, from which the solvers choose their units."""

    @abstractmethod
    def to_cvxpy(self, x: Any, used: Mask, unit: float = 1.0, center: float = 0.0) -> Form:
        """Write each ``(value - center * sum(x)) / unit`` that is used."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Return the term as docs/file-format.md describes it, with its arrays in place."""

    # What a term with multipliers defines.

    def repair(self, multipliers: Any) -> Any:
        """Return valid multipliers near these, whatever numbers they hold."""
        return multipliers

    def adopt(self, multipliers: Any, value: int, given: Given) -> Any:
        """Return the multipliers with whatever a user gave for a value put in.

        By default they are a number for each variable.
        """
        if given.own is None or multipliers is None:
            return multipliers
        return read_multipliers(given.own, given.own_name, (self.n_variables,))

    def export(self, multipliers: Any, state: State, value: int) -> tuple[Any, Any]:
        """Return a value's multipliers as users see them: its own, and its loss's."""
        return multipliers, None

    def stored_multipliers(self, multipliers: Any, state: State) -> list[Any]:
        """Return each value's own multipliers and then those that they share, on the host."""
        return [self.export(multipliers, state, 0)[0]]

    # What helps the judge with unbounded variables, and the solvers with speed.

    def moves(self, multipliers: Any, prices: Floats, free: Indices, rescale: bool) -> Moves:
        """Return how the multipliers can move the priced gradient, in some variables."""
        return Moves(0.0, lambda _: multipliers)

    def idle(self, multipliers: Any) -> Any:
        """Return multipliers near these with as little gradient as the term can have."""
        return multipliers

    def range_under(self, level: float) -> tuple[Floats, Floats] | None:
        """Return bounds on x where the term is at most `level`. Only one never below zero may."""
        return None

    def in_units(self, units: Floats) -> "Term | None":
        """Return the term as a function of ``x / units``, or None if it has no such form."""
        return None

    def from_units(self, multipliers: Any, units: Floats) -> Any:
        """Return this term's multipliers, from those of the term `in_units`."""
        return multipliers

    def affine_form(self, value: int) -> Minorant | None:
        """Return a value as a linear function, if it is one."""
        return None

    def by_variable(self, value: int, points: Floats) -> tuple[float, Floats] | None:
        """Return a constant, and each variable's part of a value at some points, if it is a sum.

        A point may be infinite. Each part is linear on either side of `center`.
        """
        if (line := self.affine_form(value)) is None:
            return None
        return line.constant, np.where(line.gradient == 0, 0.0, points) * line.gradient

    @property
    def plain_matrix(self) -> Floats | None:
        """The one float64 array whose product with x gives its losses, if it is such a CVaR."""
        return None

    def count_kinks(self, used: Mask) -> int | None:
        """Return how many rows `standard_form` would give the simplex, or None if it cannot."""
        return 0 if self.is_piecewise_linear else None

    def standard_form(self, used: Mask) -> Part:
        """Write a piecewise linear term whole in standard form, around 0 and in its own units."""
        origin = np.zeros(self.n_variables)
        return self.evaluate(origin).standard_form(origin == 0, origin + 1)
