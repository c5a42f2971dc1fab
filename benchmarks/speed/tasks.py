"""The kinds of work that solvers are handed, and the form of their answers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.speed.arrays import Floats
from benchmarks.speed.book import Book
from cvar_opt import Certificate, CVaRAllocator, CVaRPolicy, Problem, cvar, minimize_cvar


@dataclass(frozen=True)
class Answer:
    """A peer's point, or our certificates, with any further columns for the results."""

    x: Floats | None = None
    certificates: tuple[Certificate, ...] = ()
    columns: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Portfolio:
    """Least CVaR over weights that sum to 1. `limits` are arguments of `minimize_cvar`."""

    losses: Floats
    beta: float = 0.95
    limits: dict[str, Any] = field(default_factory=dict)

    @property
    def table(self) -> Floats:
        """The large input."""
        return self.losses

    def bounds(self) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each weight."""
        lower, upper = self.limits.get("lower", 0.0), self.limits.get("upper", np.inf)
        ones = np.ones(self.losses.shape[1])
        return ones * (-np.inf if lower is None else lower), ones * upper

    def linear_rows(self) -> tuple[Floats, Floats, Floats]:
        """Return (low, A, high) for ``low <= A @ x <= high``: equalities, or rows with no low."""
        rows = [(1.0, np.ones(self.losses.shape[1]), 1.0)]
        for row, limit in zip(*(self.limits.get(key, []) for key in ("A_eq", "b_eq")), strict=True):
            rows.append((limit, row, limit))
        for row, limit in zip(*(self.limits.get(key, []) for key in ("A_ub", "b_ub")), strict=True):
            rows.append((-np.inf, row, limit))
        if "max_mean" in self.limits:
            rows.append((-np.inf, self.losses.mean(axis=0), self.limits["max_mean"]))
        low, matrix, high = map(np.array, zip(*rows, strict=True))
        return low, matrix, high

    def problem(self) -> Problem:
        """Return the work as a `Problem`."""
        limits: dict[str, Any] = {"lower": 0.0, "budget": 1.0}
        return Problem(self.losses, self.beta, **limits | self.limits)

    def solve(self, losses: Any) -> Certificate:
        """Solve natively, on these losses held in any kind of array."""
        return minimize_cvar(losses, self.beta, solver="native", **self.limits).certificate


@dataclass(frozen=True)
class Learning:
    """Fit a policy (margin loss) or an allocator (simplex hinge) with a fixed ridge.

    `features` and `objective` restate the estimators' documented problem and share no code with
    them. So a peer starts from the raw arrays, and its agreement with us is a real check.
    """

    X: Floats
    costs: Floats
    surrogate: str
    beta: float = 0.95
    mean_weight: float = 0.0
    kernel: str = "linear"
    l2: float = 1e-3

    @property
    def table(self) -> Floats:
        """The large input."""
        return self.X

    def estimator(self) -> CVaRPolicy | CVaRAllocator:
        """Return our unfitted model, which `fit` solves once."""
        kind = CVaRPolicy if self.surrogate == "margin" else CVaRAllocator
        settings = {name: getattr(self, name) for name in ("mean_weight", "kernel", "l2")}
        return kind(self.beta, surrogate=self.surrogate, solver="native", **settings)

    def problem(self) -> Problem:
        """Return the work as a `Problem`."""
        return self.estimator().make_problem(self.X, self.costs)

    def features(self) -> Floats:
        """Return the scaled features. They are not centred, so that indicators stay sparse."""
        indicator = np.isin(self.X, (0, 1)).all(axis=0)
        scaled = self.X / np.where(indicator, 1, self.X.std(axis=0))
        if self.kernel == "linear":
            return scaled
        # A triangular factor has half the entries of one made from eigenvectors.
        gram = rbf_kernel(scaled, gamma=1 / scaled.var(axis=0).sum())
        return linalg.cholesky(gram + 1e-12 * np.eye(len(gram)), lower=True)

    def regrets(self) -> tuple[Floats, Floats, float]:
        """Return each row's least cost, the regrets over it, and the ridge's unit of cost."""
        least = self.costs.min(axis=1)
        regrets = self.costs - least[:, None]
        means = regrets.mean(axis=0)
        return least, regrets, float(means[means > 0].min())

    def objective(self, x: Floats) -> float:
        """Return the objective of x: a column for each action, with the intercepts last."""
        least, regrets, unit = self.regrets()
        x = x - x.mean(axis=1, keepdims=True)  # the scores sum to 1, whatever a solver left
        scores = self.features() @ x[:-1] + x[-1] + 1 / x.shape[1]
        if self.surrogate == "margin":
            cheapest = scores.mean(axis=1, where=regrets == 0, keepdims=True)
            losses = least + (regrets * (1 + scores - cheapest)).max(axis=1)
        else:
            losses = least + (regrets * scores.clip(min=0)).sum(axis=1)
        risk = self.mean_weight * losses.mean() + (1 - self.mean_weight) * cvar(losses, self.beta)
        return float(risk + self.l2 * unit * np.sum(x[:-1] ** 2))


Task = Portfolio | Learning | Book
