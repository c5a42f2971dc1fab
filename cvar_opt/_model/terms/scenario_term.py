"""What a term that measures rows of scenarios offers beyond `base.py`: mostly, to screening."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.parts import RowCosts
from cvar_opt._model.terms.base import State, Term

_NO_COSTS = RowCosts(direct_rows=0, margin=1.0)


@dataclass(frozen=True)
class Profile:
    """The rows that screening could save on a term."""

    n_rows: int = 0
    in_play: float = 1.0  # the share of them on the thinner side of a kink
    costs: RowCosts = _NO_COSTS
    n_values: int = 1
    n_peaks: float = 0.0  # about how many of a drawdown's peaks have rows in the tail


@dataclass(eq=False)
class Report:
    """What a solution tells of its first CVaR term."""

    cvar: float
    value_at_risk: float
    mean: float
    tail_weights: Any


class ScenarioState(State):
    """The rows' losses at a point x."""

    def summed(self, value: int) -> Floats | float:
        """Return the size of the rows' slopes, if the value's own are only their mean."""
        return 0.0

    def report(self, multipliers: Any, value: int, tight: bool) -> Report:
        """Describe a CVaR, with the multipliers' tail weights if their minorant is `tight`."""
        raise NotImplementedError

    def worst_rows(self, count: int) -> Indices:
        """Return the rows with the largest losses, for a loss whose features outnumber its tail."""
        return np.empty(0, np.intp)

    def undecided_share(self, multipliers: Any, prices: Floats) -> float:
        """Return the share of the rows that these multipliers leave between two sides."""
        return 0.0


class ScenarioTerm(Term):
    """A term whose multipliers include a weight for each row."""

    has_rows = True
    n_rows: int
    on_host: bool  # whether the rows are in NumPy's or SciPy's memory

    @property
    @abstractmethod
    def n_entries(self) -> int:
        """About how many numbers its rows hold."""

    @property
    @abstractmethod
    def penalized(self) -> Mask:
        """Which variables are not intercepts."""

    @abstractmethod
    def fresh(self) -> "ScenarioTerm":
        """Return the term with no memory of the caller's data, which may since have changed."""

    def leeway(self, multipliers: Any, value: int, variables: Mask) -> Floats | float:
        """Return the gradient's sizes if each row's gentlest piece were on.

        A piece's weight is a share of 1, so one within a rounding of 0 counts as being off.
        """
        return 0.0

    def without_traces(self, multipliers: Any, share: float) -> Any:
        """Drop the weights that are under a share of the largest."""
        return multipliers

    @abstractmethod
    def profile(self, used: Mask) -> Profile:
        """Describe the rows that these values depend on."""

    @abstractmethod
    def sample(self, count: int) -> "ScenarioTerm":
        """Return the term on a seeded sample of about `count` rows, on the host."""

    def shortcuts(self, used: Mask, tol: float) -> Iterator[tuple[Floats, Any]]:
        """Yield any points that are the term's minimum by inspection, with their multipliers."""
        return iter(())
