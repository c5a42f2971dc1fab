"""What scoring asks of a `y` that holds only some of the costs. `logged/log.py` is the one kind."""

from abc import ABC, abstractmethod
from typing import Any

from cvar_opt._data.inputs.labels import LabelledRows


class PartialCosts(LabelledRows, ABC):
    """Costs from which a rule's risk can be estimated, though its cost on each row is unknown."""

    @abstractmethod
    def _risk(
        self, decisions: Any, X: Any, beta: float, mean_weight: float, weights: Any, groups: Any
    ) -> float:
        """Return the mean-CVaR mix of some decisions. All the rows are in one order already."""
