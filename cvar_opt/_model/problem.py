"""`Problem`: the one form that every convex model in the package takes."""

import copy
from collections import Counter
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cvar_opt._data.inputs.checks import check_fraction, check_number
from cvar_opt._data.inputs.names import read_point
from cvar_opt._data.public import public
from cvar_opt._model import arguments
from cvar_opt._model.arguments import NamedLimit
from cvar_opt._model.assembly import assemble
from cvar_opt._model.losses.base import Loss, Rows
from cvar_opt._model.model import Model
from cvar_opt._model.positions import Positions
from cvar_opt._model.terms.algebra import Atom, Expression, Limit
from cvar_opt._model.terms.risk.atoms import CVaR, Mean, Risk, Sample
from cvar_opt._model.terms.variables import Variables, find_variables

_ARGUMENTS = "budget", "lower", "upper", "max_assets", "min_position"  # which name themselves


@public("cvar_opt")
class Problem:
    """A joint CVaR program: a sum of terms to minimise, under limits on terms.

    `Problem.from_terms` states any such problem. The constructor is a shorthand for::

        minimise    mean_weight * E[l(x)] + (1 - mean_weight) * CVaR_beta(l(x)) + l2 * ||x||^2
        subject to  lower <= x <= upper,  sum(x) = budget,  A_ub x <= b_ub,  A_eq x = b_eq,
                    E[l(x)] <= max_mean,  CVaR_level(l(x)) <= cap for each item of max_cvar

    Unlike `minimize_cvar`, it has no constraint unless one is given. Its properties are read-only.
    `loss`, `beta`, `sample_weight` and `mean_weight` describe the first CVaR term, or else the
    first `Mean`, and raise ``AttributeError`` if there is neither.

    Parameters
    ----------
    losses : LinearLoss, MaxLoss, SimplexHingeLoss, MarginLoss, or array-like of shape (n, d)
        The losses l(x); larger is worse. An array stands for ``LinearLoss(array)``.
    beta : float, default 0.95
        The level: 0.95 means the worst 5%, 0 the mean and 1 the maximum.
    sample_weight : array-like of shape (n,), optional
        Relative probabilities of the rows. Rows of zero weight are ignored.
    mean_weight : float, default 0
        The mean's share of the objective, from 0 to 1.
    l2 : float or one for each variable, default 0
        The ridge, in the units of the losses. One number leaves a hinge loss's intercepts free.
    lower, upper : float, array-like, dict or Series, optional
        Bounds. A dict or a Series goes by column name, and leaves the others unbounded. As in
        other solvers, 1e20 or more means no bound.
    budget : float, optional
        The sum of x.
    A_ub, b_ub, A_eq, b_eq : array-like, optional
        As in `scipy.optimize.linprog`. A DataFrame's columns are matched by name.
    max_mean : float, optional
        A cap on the mean loss.
    max_cvar : dict, optional
        Caps on CVaR, as ``{level: cap}``.
    max_assets : int, optional
        The most variables that may be other than zero.
    min_position : float, array-like, dict or Series, optional
        Each variable is zero or at least this large, long or short. Either of these two calls for
        a search, which can take long: see `time_limit`.

    Examples
    --------
    >>> problem = Problem([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75, lower=0, budget=1)
    >>> problem.objective([0.5, 0.5])
    2.0
    """

    def __init__(
        self,
        losses: Any,
        beta: float = 0.95,
        *,
        sample_weight: Any = None,
        mean_weight: float = 0.0,
        l2: Any = 0.0,
        lower: Any = None,
        upper: Any = None,
        budget: float | None = None,
        A_ub: Any = None,
        b_ub: Any = None,
        A_eq: Any = None,
        b_eq: Any = None,
        max_mean: float | None = None,
        max_cvar: Any = None,
        max_assets: int | None = None,
        min_position: Any = None,
    ) -> None:
        beta, mean_weight = check_fraction(beta, "beta"), check_fraction(mean_weight, "mean_weight")
        sample = Sample.of(losses, sample_weight)
        parts: list[tuple[float, Atom]] = [(1 - mean_weight, CVaR(sample, beta))]
        if mean_weight:
            parts.append((mean_weight, Mean(sample)))
        if (ridge := arguments.read_ridge(l2, sample)) is not None:
            parts += ridge._parts
        limits = arguments.read_caps(sample, max_mean, max_cvar)
        variables = Variables.free(sample.loss._names, sample.loss.n_variables)
        self._constrain(variables, lower, upper, budget, eq=(A_eq, b_eq), ub=(A_ub, b_ub))
        self._positions = Positions.read(max_assets, min_position, variables)
        self._state(Expression(parts), limits)

    @classmethod
    def from_terms(
        cls,
        objective: Expression,
        subject_to: Any = None,
        *,
        lower: Any = None,
        upper: Any = None,
        budget: float | None = None,
        A_ub: Any = None,
        b_ub: Any = None,
        A_eq: Any = None,
        b_eq: Any = None,
        max_assets: int | None = None,
        min_position: Any = None,
    ) -> Self:
        """State the problem that `minimize` solves, for `solve`, `certify` and `to_cvxpy`.

        Parameters
        ----------
        objective, subject_to, lower, upper, budget, A_ub, b_ub, A_eq, b_eq
            As in `minimize`. There is no constraint unless one is given.
        max_assets, min_position
            As in `minimize`.

        Returns
        -------
        Problem

        Examples
        --------
        >>> from cvar_opt.terms import Absolute, CVaR
        >>> risk = CVaR([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75)
        >>> problem = Problem.from_terms(risk, {"turnover": Absolute(center=[1, 0]) <= 1}, budget=1)
        >>> problem.terms, problem.limits
        (CVaR(<4 x 2>, 0.75), {'turnover': Absolute(center=<2 values>) <= 1})
        """
        objective, limits = arguments.read_objective(objective), arguments.read_limits(subject_to)
        variables = find_variables(
            objective._axes_of_terms(),
            [axis for each in limits for axis in each.limit.term._axes_of_terms()],
            lambda: arguments.count_variables(lower, upper, A_ub, A_eq),
        )
        problem = cls.__new__(cls)
        problem._constrain(variables, lower, upper, budget, eq=(A_eq, b_eq), ub=(A_ub, b_ub))
        problem._positions = Positions.read(max_assets, min_position, variables)
        problem._state(objective, limits)
        return problem

    @property
    def terms(self) -> Expression:
        """The objective, as a sum of terms."""
        return self._objective

    @property
    def limits(self) -> dict[Any, Limit]:
        """The limits on terms, by their keys in `subject_to` or their places in it.

        Those that came from `max_mean` and `max_cvar` are among them.
        """
        return {each.key: each.limit for each in self._limits}

    @property
    def loss(self) -> Loss:
        """The loss of the first CVaR term; ``problem.loss(x)`` gives its n losses at x."""
        return self._first_risk("loss")._sample.loss

    @property
    def beta(self) -> float:
        """The level of the first CVaR term."""
        return self._first_risk("beta")._level.beta

    @property
    def mean_weight(self) -> float:
        """The weight in the objective of the mean of those losses."""
        first, parts = self._first_risk("mean_weight"), self._objective._parts
        return float(
            sum(by for by, atom in parts if atom._joins(first) and not atom._risk._has_tail)
        )

    @property
    def sample_weight(self) -> Any:
        """The weights of the first CVaR term's rows, as they were given."""
        return self._first_risk("sample_weight")._sample.sample_weight

    @property
    def n_variables(self) -> int:
        """The length of x."""
        return len(self._variables)

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The variables' names, if the terms have any."""
        return self._variables.names

    def objective(self, x: Any, alpha: float | None = None) -> float:
        """Return the objective at x, feasible or not.

        Parameters
        ----------
        x : array-like of shape (d,), or a dict or Series by name
        alpha : float, optional
            If it is given, F(x, alpha) stands for the first CVaR term.

        Returns
        -------
        float
        """
        problem = self if alpha is None else self._at_alpha(alpha)
        model, point = problem._model.fresh(), read_point(x, "x", self._variables.keys)
        values = np.concatenate([term.evaluate(point).values for term in model.terms])
        return float(model.constant + model.outputs(values)[0])

    def __repr__(self) -> str:
        return (
            f"Problem({self._objective!r}, {self.n_variables:,} variables, "
            f"limits: {len(self._limits)}, linear constraints: {len(self._constraints.rhs)}"
            f"{f', {self._positions}' if self._positions else ''})"
        )

    @property
    def _model(self) -> Model:
        return self._assembly.model

    def _constrain(self, variables: Variables, *bounds: Any, **rows: tuple[Any, Any]) -> None:
        self._constraints = constraints = arguments.read_constraints(variables, *bounds, **rows)
        self._variables = Variables(variables.names, constraints.lower, constraints.upper)
        self._column_orders = arguments.column_orders(rows.values(), variables)
        arguments.check_one_order(self._column_orders)

    def _state(self, objective: Expression, limits: tuple[NamedLimit, ...], *earlier: Any) -> None:
        arguments.check_keys(limits, self._constraints)
        self._objective, self._limits = objective, limits
        self._assembly = assemble(
            objective, limits, self._variables, self._constraints, self._positions, *earlier
        )
        self._risk: Risk | None = self._assembly.risk

    def _named_for(self, expressions: list[Expression]) -> Self:
        """Return the problem with any names that further terms give its variables."""
        others = [axis for each in expressions for axis in each._axes_of_terms()]
        found = find_variables(self._first_risk("variables")._axes, others)
        if len(found) != self.n_variables or self.names not in (None, found.names):
            raise ValueError(
                f"The terms name the variables {list(found.keys)[:5]} and so on, but losses has "
                "fewer. Give losses a column of each of those names."
            )
        if found.names:
            arguments.check_one_order(self._column_orders | {found.names})
        problem = copy.copy(self)
        problem._variables = replace(self._variables, names=found.names)
        return problem

    def _restated(self, objective: Expression, limits: tuple[NamedLimit, ...]) -> Self:
        """Return another problem under the same constraints, without reading the data again."""
        problem = copy.copy(self)
        problem._state(objective, limits, self._assembly)
        return problem

    def _relaxed(self) -> Self:
        """Return the problem without `max_assets` and `min_position`."""
        problem = copy.copy(self)
        problem._positions = None
        return problem._restated(self._objective, self._limits)

    def _afresh(self) -> Self:
        """Return a copy for one call to work on, with no memory of what the data held."""
        problem = copy.copy(self)
        problem._assembly = replace(self._assembly, model=self._model.fresh())
        return problem

    def _row_names(self) -> list[Any]:
        """Name each linear constraint by its label, or else by its argument and its place there."""
        sources, labels = self._constraints.sources.tolist(), self._constraints.labels
        taken, seen, names = Counter([*labels, *self.limits, *_ARGUMENTS]), Counter[str](), []
        for source, label in zip(sources, labels, strict=True):
            plain = source if source == "budget" else f"{source}[{seen[source]}]"
            names.append(label if label is not None and taken[label] == 1 else plain)
            seen[source] += 1
        return names

    def _first_risk(self, wanted: str) -> Risk:
        if self._risk is None:
            raise AttributeError(f"This problem has no CVaR or Mean term, and so no {wanted}.")
        return self._risk

    @property
    def _risk_weight(self) -> float:
        return sum(weight for weight, atom in self._objective._parts if atom is self._risk)

    def _risk_rows(self) -> Rows:
        return self._first_risk("loss")._rows(self._variables)

    def _at_alpha(self, alpha: float) -> Self:
        """Return the problem of minimising F over x alone, with the first CVaR's alpha fixed."""
        risk, parts = self._risk, self._objective._parts
        if risk is None or not any(atom is risk for _, atom in parts):
            raise ValueError(
                f"The objective {self._objective!r} has no CVaR term, and so no alpha."
            )
        fixed = risk._at_alpha(check_number(alpha, "alpha"))
        parts = tuple((weight, fixed if atom is risk else atom) for weight, atom in parts)
        return self._restated(Expression(parts, self._objective._constant), self._limits)


def check_problem(problem: Any) -> None:
    """Refuse anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be a Problem, got {type(problem).__name__}. Build one with "
            "Problem(losses, ...), Problem.from_terms or an estimator's make_problem, or take a "
            "solution's .problem."
        )


def afresh(problem: Any) -> Problem:
    """Check a problem that a user stated earlier, and return a copy for one call to work on."""
    check_problem(problem)
    for expression in (problem.terms, *(each.limit.term for each in problem._limits)):
        for _, atom in expression._parts:
            atom._check_unchanged()
    return problem._afresh()
