"""What the judge and the solvers ask of a term: in itself, at a point, and in a round."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.parts import Form, Minorant, Moves, Net, RowCosts, Sizes
from cvar_opt._model.losses.rotation import Rotation
from cvar_opt._model.standard_form.program import Block
from cvar_opt._solve.simplex.driver import Vertex
from cvar_opt._solve.simplex.program import KinkProgram

WORTH_SCREENING = 0.7  # of the rows: a band any larger saves less than another round costs
NO_ROWS: Indices = np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """How a value varies at a point. It is exact, and sets the judge's scale."""

    spread: float  # of what the value averages, in its own units
    slopes: Floats  # how far a unit step in each variable moves that
    offset: float = 0.0  # the size of the losses' constant part
    curvatures: Floats | None = None


@dataclass(frozen=True)
class Profile:
    """The rows that screening could save on a term."""

    n_rows: int = 0
    in_play: float = 1.0  # the share of them on the thinner side of a kink
    costs: RowCosts = field(default_factory=lambda: RowCosts(direct_rows=0, margin=1.0))
    n_values: int = 1


@dataclass(frozen=True, eq=False)
class Window:
    """Which rows a band is to hold: about `size` that are closest to a kink, and `keep`."""

    size: int = 0
    keep: Indices = field(default_factory=lambda: NO_ROWS)


@dataclass(frozen=True, eq=False)
class Part:
    """A term near a reference point x, where each variable moves by ``steps * z``.

    Its values are ``values + gradients @ (steps * z) + unit * members @ (the block's values)``.
    """

    values: Floats  # (values,)
    gradients: Floats  # (values, all variables)
    block: Block | None = None
    unit: float = 0.0
    members: Floats | None = None  # (values, the block's values)
    variables: Mask | None = None  # those that have a row of their own in the block


@dataclass(frozen=True, eq=False)
class Reading:
    """What an inner solver's result says of a term."""

    multipliers: Any
    alphas: Floats | None = None  # one for each value
    #: The price, in the program's units, at which each variable is held on the term's kink.
    kink_prices: Floats | None = None


@dataclass(frozen=True, eq=False)
class Report:
    """What a solution tells of its first CVaR term."""

    cvar: float
    value_at_risk: float
    mean: float
    tail_weights: Any


@dataclass(frozen=True, eq=False)
class Given:
    """The multipliers that a user gave for a value, and for its loss's pieces, with their names."""

    own: Any
    pieces: Any
    own_name: str
    pieces_name: str


class Band(ABC):
    """What one round keeps of a term. The defaults suit one with no rows, which is kept whole."""

    index: Indices = NO_ROWS  # the rows kept
    width: float = np.inf  # how far the losses can move before a frozen row changes sides

    @property
    @abstractmethod
    def slopes(self) -> Floats:
        """How far a unit step in each variable moves the term."""

    @property
    def curvatures(self) -> Floats | float:
        """The same, in the square of the step."""
        return 0.0

    def n_entries(self, columns: Mask) -> int:
        """Return how many numbers its rows hold on these columns."""
        return 0

    @abstractmethod
    def relax(self, columns: Mask, steps: Floats) -> Part:
        """Return a function that is nowhere above the term, and is exact near the reference."""

    @abstractmethod
    def read(self, part: Part, result: Any, move: Floats) -> Reading:
        """Turn the result of the part's block, at ``x + move``, into multipliers for the term."""

    def ranked_by(self, part: Part, result: Any, move: Floats) -> bool:
        """Tell whether this small move of x is most of what sets the rows apart."""
        return False

    def violators(self, state: "State", reading: Reading, binding: Mask) -> tuple[Indices, bool]:
        """Return the frozen rows that are on another side in `state`, and whether they are few.

        Of many, only a sample is returned. Only the values that are `binding` are looked at.
        """
        return NO_ROWS, True

    def support(self, reading: Reading) -> Indices:
        """Return the rows of the band that carry weight."""
        return NO_ROWS

    def row_space(self) -> "tuple[Rotation, Band] | None":
        """Return a smaller basis that spans this band, and the band in it."""
        return None

    def rotated(self, rotation: Rotation) -> "Band":
        """Return the band of an isotropic term in the basis of another."""
        raise NotImplementedError


class State(ABC):
    """A term at a point x."""

    values: Floats

    @abstractmethod
    def sensitivity(self, value: int, net: Net) -> Sensitivity:
        """Say how a value varies, with its gradient taken `net` of what the equalities fix."""

    @abstractmethod
    def exact_multipliers(self, needed: Mask) -> Any:
        """Return multipliers whose minorants touch the term at x, for the values needed."""

    @abstractmethod
    def band(self, window: Window, active: Mask) -> Band:
        """Return what a round around x keeps, for the values that are active in it."""

    def summed(self, value: int) -> Floats | float:
        """Return the size of the rows' slopes, if the value's own are only their mean."""
        return 0.0

    def absorb(self, multipliers: Any, excess: Floats) -> Any:
        """Return other multipliers that are exact at x, or None if the term has no such freedom.

        They take as much as they can of `excess` off the minorant's gradient.
        """
        return None

    def report(self, multipliers: Any, value: int, tight: bool) -> Report:
        """Describe a CVaR, with the multipliers' tail weights if their minorant is `tight`."""
        raise NotImplementedError("Only a term with rows has a tail.")

    def worst_rows(self, count: int) -> Indices:
        """Return the rows with the largest losses."""
        return NO_ROWS

    def undecided_share(self, multipliers: Any, prices: Floats) -> float:
        """Return the share of the rows that these multipliers leave between two sides."""
        return 0.0

    @abstractmethod
    def extrapolated(self, before: Any) -> "State | None":
        """Return the state as far beyond this one as `before` is behind, if that needs no pass."""


class Term(ABC):
    """A convex function of x with one value, or several that share their rows.

    Each value is the largest of some simple functions. Multipliers, which only the term itself
    looks inside, pick one of them: its minorant.
    """

    n_variables: int
    n_values: int = 1
    has_rows: bool = False
    #: Where each variable has a kink inside its bounds, or NaN. Many end on one, as on a bound.
    kinks: Floats | None = None
    #: The point at which a penalty is zero.
    center: Any = None

    @abstractmethod
    def evaluate(self, x: Floats) -> State:
        """Return the term at x."""

    @abstractmethod
    def recession(self) -> tuple["Term", Floats]:
        """Return how fast the term grows far out along each direction d.

        That rate is finite where ``rows @ d == 0``. If `rows` is 1-D it marks a diagonal.
        """

    @abstractmethod
    def to_cvxpy(self, x: Any, used: Mask, unit: float = 1.0, center: float = 0.0) -> Form:
        """Write each ``(value - center * sum(x)) / unit`` that is used."""

    def check_size_in_cvxpy(self) -> None:  # noqa: B027
        """Refuse, before any pass over its rows, a term whose CVXPY form would not fit."""

    def fresh(self) -> "Term":
        """Return the term with no memory of the caller's data, which may since have changed."""
        return self

    @property
    def penalized(self) -> Mask:
        """Which variables are not intercepts."""
        return np.ones(self.n_variables, dtype=bool)

    # For the judge.

    def repair(self, multipliers: Any) -> Any:
        """Return valid multipliers near these, whatever numbers they hold."""
        return multipliers

    @abstractmethod
    def minorant(self, multipliers: Any, value: int) -> Minorant:
        """Return a function that is nowhere above a value, from valid multipliers."""

    @abstractmethod
    def magnitude(self, multipliers: Any, value: int, variables: Mask) -> Minorant:
        """Return the sizes of all that `minorant` sums, for at least these variables."""

    def leeway(self, multipliers: Any, value: int, variables: Mask) -> Floats | float:
        """Return the gradient's sizes if each row's gentlest piece were on.

        A piece's weight is a share of 1, so one within a rounding of 0 counts as being off.
        """
        return 0.0

    def moves(self, multipliers: Any, prices: Floats, free: Indices, rescale: bool) -> Moves:
        """Return how the multipliers can move the priced gradient, in some variables."""
        return Moves(0.0, lambda _: multipliers)

    def idle(self, multipliers: Any) -> Any:
        """Return multipliers near these with as little gradient as the term can have."""
        return multipliers

    def export(self, multipliers: Any, state: State, value: int) -> tuple[Any, Any]:
        """Return a value's multipliers as users see them: its own, and its loss's."""
        return multipliers, None

    def adopt(self, multipliers: Any, value: int, given: Given) -> Any:
        """Return the multipliers with whatever a user gave for a value put in."""
        return multipliers

    # For the solvers.

    @property
    @abstractmethod
    def sizes(self) -> Sizes:
        """Rough sizes, which may come from a sample."""

    @property
    def n_entries(self) -> int:
        """About how many numbers its rows hold."""
        return 0

    @property
    def size_in_cvxpy(self) -> float:
        """About how many numbers its rows take in CVXPY: infinitely many if they are not here."""
        return 0.0

    def in_units(self, units: Floats) -> "Term | None":
        """Return the term as a function of ``x / units``, or None if it has no such form."""
        return None

    def from_units(self, multipliers: Any, units: Floats) -> Any:
        """Return this term's multipliers, from those of the term `in_units`."""
        return multipliers

    def affine_form(self, value: int) -> Minorant | None:
        """Return a value as a linear function, if it is one."""
        return None

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether its values are sums of plain kinks, wherever its rows may lie."""
        return self.count_kinks(np.zeros(self.n_values, dtype=bool)) is not None

    def count_kinks(self, used: Mask) -> int | None:
        """Return how many plain kinks these values are a sum of, or None if they are not one."""
        return None

    def is_separable(self, value: int) -> bool:
        """Tell whether a value's kinks are each in one variable, so that a simplex can cap it."""
        return self.affine_form(value) is not None

    def add_kinks(self, kinks: KinkProgram, weights: Floats) -> Callable[[Vertex], Any]:
        """Add the values to a simplex, by output. The function gives the multipliers."""
        raise NotImplementedError

    def profile(self, used: Mask) -> Profile:
        """Describe the rows that these values depend on."""
        return Profile()

    def sample(self, count: int) -> "Term":
        """Return the term on a seeded sample of about `count` rows, on the host."""
        return self

    def is_isotropic(self, variables: Mask) -> bool:
        """Tell whether a term with no rows looks the same in any basis of these variables."""
        return False

    def shortcuts(self, used: Mask, tol: float) -> Iterator[tuple[Floats, Any]]:
        """Yield any points that are the term's minimum by inspection, with their multipliers."""
        return iter(())

    # For stored format 1.

    def stored(self) -> dict[str, Any]:
        """Return the term as docs/file-format.md describes it, with its arrays in place."""
        raise ValueError(f"Stored format 1 has no form for a {type(self).__name__}.")

    def stored_multipliers(self, multipliers: Any, state: State) -> list[Any]:
        """Return each value's own multipliers and then those that they share, on the host."""
        return [self.export(multipliers, state, 0)[0]]
