"""Each kind of loss twice: as the package takes it in awkward units, and as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import helmert

import cvar_opt as co
from benchmarks.stress.definitions import Book, Floats
from cvar_opt._model.losses.absolute import AbsoluteLoss
from cvar_opt._model.losses.logistic import LogisticLoss
from cvar_opt._model.losses.multinomial import MultinomialLoss
from cvar_opt._model.losses.squared import SquaredLoss

OF_WEIGHTS = ("linear", "maximum")
OF_RESIDUALS = ("absolute", "squared")
OF_SCORES: dict[str, Any] = {
    "simplex hinge": co.SimplexHingeLoss,
    "margin": co.MarginLoss,
    "logistic": LogisticLoss,
    "multinomial": MultinomialLoss,
}
SMOOTH = ("squared", "logistic", "multinomial")
_UNDER = 3.0  # the absolute loss's cost of a unit too little


@dataclass(frozen=True, eq=False)
class Data:
    """A loss's distinct rows, and the `order` in which they are handed over, repeats included.

    `matrix` holds losses or features. `side` holds the offsets, the targets or the costs. A
    "maximum" is the linear loss plus the largest of 0 and the pieces in `recourse`.
    """

    kind: str
    matrix: Floats
    side: Floats
    order: Any
    weights: Floats | None = None
    is_sparse: bool = False
    recourse: tuple[tuple[Floats, Floats], ...] = ()

    def loss(
        self, scale: float = 1.0, shift: float = 0.0, budget: float | None = None, units: Any = 1.0
    ) -> Any:
        """Return the loss times `scale`, after adding `shift`: to every column, under a budget.

        Each column is divided by its entry in `units`, so that its variables grow by that factor.
        """
        side, features = self.side[self.order], self.matrix / units
        if self.kind in OF_SCORES:
            return OF_SCORES[self.kind](self._handed(features), (side + shift) * scale)
        if self.kind == "absolute":
            return AbsoluteLoss(self._handed(features), side * scale, under=_UNDER, scale=scale)
        if self.kind == "squared":
            return SquaredLoss(self._handed(features), side * scale**0.5, scale=scale**0.5)
        matrix = (self.matrix + (shift / budget if budget else 0)) * scale / units
        loss = co.LinearLoss(self._handed(matrix), side * scale if side.any() else None)
        pieces = [
            co.LinearLoss(self._handed(slopes * scale / units), offset[self.order] * scale)
            for slopes, offset in self.recourse
        ]
        return loss + co.MaxLoss(0, *pieces) if pieces else loss

    def book(self) -> Book:
        """Return the distinct rows in clean units, each with the weight of all its repeats."""
        p = np.bincount(self.order, self.weights, len(self.matrix)).astype(float)
        if self.kind == "linear":
            return Book.of(p, self.matrix, self.side)
        if self.kind == "maximum":
            slopes, offsets = (
                np.stack([own, *(own + piece[part] for piece in self.recourse)], axis=1)[:, None]
                for part, own in enumerate((self.matrix, self.side))
            )
            return Book.of(p, slopes, offsets)
        features = np.column_stack([self.matrix, np.ones(len(p))])
        if self.kind in OF_SCORES:
            return self._of_scores(p, features)
        rates = np.array([[_UNDER, -1] if self.kind == "absolute" else [1]])
        slopes, offsets = -rates[..., None] * features[:, None, None], self.side[:, None, None]
        join = "max" if self.kind == "absolute" else "square"
        return Book.of(p, slopes, rates * offsets, join=join, move=float(np.abs(self.side).mean()))

    def _of_scores(self, p: Floats, features: Floats) -> Book:
        """The scores are ``1 / K + scores @ x``: x is in an orthonormal basis of sums of zero."""
        (n, k), least = self.side.shape, self.side.min(axis=1)
        scores = np.einsum("ba,if->iabf", helmert(k), features).reshape(n, k, -1)
        regrets, rest = self.side - least[:, None], {"move": np.ptp(self.side, axis=1).mean()}
        leads = scores - np.mean(scores, axis=1, where=regrets[..., None] == 0, keepdims=True)
        if self.kind == "margin":
            slopes = (regrets[..., None] * leads)[:, None]
            return Book.of(p, slopes, regrets[:, None], base=least, **rest)
        if self.kind == "multinomial":
            return Book.of(p, leads[:, None], 0, join="softmax", **rest)
        # A cheapest action has no regret, so its piece is left out.
        dear = np.arange(n)[:, None], np.argsort(regrets, axis=1)[:, 1:]
        slopes, regrets = np.stack([0 * scores[dear], scores[dear]], axis=2), regrets[dear]
        if self.kind == "logistic":
            return Book.of(p, k * slopes, 0, regrets / np.log(2), least, join="softmax", **rest)
        offsets = regrets[..., None] * [0, 1 / k]
        return Book.of(p, regrets[..., None, None] * slopes, offsets, base=least, **rest)

    def _handed(self, matrix: Floats) -> Any:
        return sparse.csr_array(matrix)[self.order] if self.is_sparse else matrix[self.order]


def uneven_weights(rng: np.random.Generator, losses: Floats, sometimes: Any) -> Floats | None:
    """Now and then, return weights that decay with age or are tilted towards the bad rows."""
    n = len(losses)
    if sometimes("decayed weights", 0.12):
        return np.asarray(0.5 ** (np.arange(n)[::-1] / n * rng.choice([2, 10, 60])))
    if sometimes("tilted weights", 0.12):
        standard = (losses - losses.mean()) / (losses.std() or 1)
        return np.asarray(np.exp(rng.choice([-1, 0.5, 3]) * np.clip(standard, -8, 8)))
    return None
