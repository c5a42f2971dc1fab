"""The rows on which cost matrices are judged."""

from dataclasses import dataclass

import numpy as np

from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Indices
from cvar_opt.imbalanced._costs import decide
from cvar_opt.imbalanced._metrics import confusion_matrix


@dataclass(frozen=True)
class LabelledProbabilities:
    """Labelled rows with their probabilities. Every class has positive weight."""

    y: Indices
    proba: Floats
    weight: Floats
    groups: Indices | None = None  # rows that must stay in one fold

    @property
    def n_classes(self) -> int:
        return self.proba.shape[1]

    @cached_property
    def support(self) -> Floats:
        """The total weight of each class."""
        return np.bincount(self.y, self.weight, minlength=self.n_classes).astype(float)

    @cached_property
    def class_order(self) -> Indices:
        """The classes from the rarest up: an order that does not depend on their names."""
        return np.lexsort(((self.weight @ self.proba).astype(np.float32), self.support))

    def confusion(self, costs: Floats) -> Floats:
        """Return the confusion matrix of the least-cost decisions."""
        return self.tally(decide(self.proba, costs))

    def tally(self, predicted: Indices) -> Floats:
        """Return the confusion matrix of the given decisions."""
        return confusion_matrix(self.y, predicted, self.weight, self.n_classes)

    def take(self, rows: Indices) -> "LabelledProbabilities":
        """Return the given rows."""
        groups = None if self.groups is None else self.groups[rows]
        return LabelledProbabilities(self.y[rows], self.proba[rows], self.weight[rows], groups)
