"""What `decide_book` returns."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from cvar_opt._certify.certificate import Certificate
from cvar_opt._data.types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Book:
    """The decisions on a book, and the risk of its total cost. A profit is a negative cost.

    Attributes
    ----------
    decisions : ndarray of shape (n,), or (n, n_actions) if `allocate`
        One of the policy's ``actions_`` for each row of X, or its shares of them.
    mean, value_at_risk, cvar : float
        Those of the book's total cost under the forecast. They are measured on fresh scenarios,
        since the scenarios that were solved on flatter the decisions.
    contributions : ndarray of shape (n,)
        Each example's mean cost in the tail of the fresh scenarios. They sum to `cvar`.
    solved_cvar : float
        The CVaR on the scenarios that were solved on. This is the one that `max_cvar` limits.
    gap : float
        On those scenarios, no decisions within the limits have an objective that is lower by more
        than this. Nearly all of it is what rounding the shares to whole actions cost.
    prices : dict
        What a unit more of each limit would take off the objective. The keys are ``"max_cvar"``
        and the actions in `capacity`. An action with a list of limits has a list of prices.
    certificate : Certificate
        The proof for the best shares on those scenarios. It says nothing of the forecast itself.
    """

    decisions: NDArray[Any]
    mean: float
    value_at_risk: float
    cvar: float
    contributions: Floats
    solved_cvar: float
    gap: float
    prices: dict[Any, Any]
    certificate: Certificate

    def __repr__(self) -> str:
        return (
            f"Book({len(self.decisions):,} examples, mean={self.mean:.6g}, cvar={self.cvar:.6g}, "
            f"gap={self.gap:.3g}, optimal={self.certificate.optimal})"
        )
