"""`InfeasibleError.limits` and `.nearest`: a least set of requirements that clash, and ways out.

A set counts as clashing only if a solve proves that. A nearest bound is one that a point has met.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cvar_opt._data.errors import InfeasibleError, SolveError
from cvar_opt._data.inputs.not_losses import losses_checked
from cvar_opt._data.types import Floats
from cvar_opt._model.arguments import NamedLimit
from cvar_opt._model.constraints import Constraints
from cvar_opt._model.losses.linear import LinearLoss
from cvar_opt._model.positions import Positions
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.algebra import Expression
from cvar_opt._model.terms.linear import Linear
from cvar_opt._model.terms.risk.atoms import CVaR
from cvar_opt._model.terms.variables import Variables, Vector

_BEYOND = object()  # the key of a limit of our own
_HALVINGS = 20  # of the search for a least position, which gives six digits


class Clash:
    """An infeasible problem's requirements, by name. `least` solves a problem, or raises."""

    def __init__(self, problem: Problem, least: Callable[[Problem], float]) -> None:
        self._problem, self._least = problem, least
        constraints, positions = problem._constraints, problem._positions
        self._rows = {name: row for row, name in enumerate(problem._row_names())}
        self._limits: dict[Any, NamedLimit] = {each.key: each for each in problem._limits}
        names: list[Any] = [name for name in ("lower", "upper") if name in constraints.bounded]
        names += [*self._rows, *self._limits]
        if positions is not None:
            names += ["max_assets"] * (positions.most < problem.n_variables)
            names += ["min_position"] * bool(positions.least.any())
        self._names = names

    def limits(self) -> tuple[Any, ...]:
        """Return requirements that clash, and do not without any one of them."""
        needed = self._needed([], self._names, is_new=False) * self._clashes(self._names)
        return tuple(sorted(needed, key=lambda name: name not in self._limits))

    def nearest(self, name: Any) -> Any:
        """Return a requirement's nearest bound under all the others, or None if none will do."""
        others = [each for each in self._names if each != name]
        with suppress(SolveError):
            if name in self._limits:
                limit = self._limits[name].limit
                return limit._turn * self._reach(limit.term, limit.sense, limit.bound, others)
            if name in self._rows:
                constraints, row = self._problem._constraints, self._rows[name]
                term, sense = self._linear(constraints.rows([row])[0]), constraints.equal[row]
                return self._reach(term, "==" if sense else "<=", constraints.rhs[row], others)
            if name in ("lower", "upper"):
                return self._nearest_bounds(name, others)
            self._least(self._under(others))  # if no portfolio is left, no search is needed
            return (self._fewest_assets if name == "max_assets" else self._largest_position)(
                cast(Positions, self._problem._positions)
            )
        return None

    def _needed(self, kept: list[Any], doubtful: list[Any], is_new: bool) -> list[Any]:
        """Return the doubtful names that the kept ones need, by Junker's QuickXplain.

        It prefers the earlier names, and so keeps the bounds, which make each solve easier.
        """
        if is_new and self._clashes(kept):
            return []
        if len(doubtful) <= 1:
            return doubtful
        first, second = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
        later = self._needed(kept + first, second, is_new=True)
        return self._needed(kept + later, first, is_new=bool(later)) + later

    def _clashes(self, names: list[Any]) -> bool:
        try:
            self._least(self._under(names))
        except SolveError as error:
            return isinstance(error, InfeasibleError)
        return False

    def _reach(self, term: Expression, sense: str, bound: float, others: list[Any]) -> float:
        """Return the value of a term that is nearest to a bound which it cannot reach."""
        if sense == "==":  # under `min_position`, the bound can lie between two values that will do
            found = []
            for sign, side in ((1, term), (-1, -term)):
                beyond = NamedLimit(_BEYOND, side >= sign * bound, "", "", (_BEYOND,))
                with suppress(SolveError):
                    found.append(sign * self._least(self._under(others, side, extra=(beyond,))))
            if not found:
                raise SolveError("no value will do")
            return min(found, key=lambda value: abs(value - bound))
        if sense == "<=":
            return self._least(self._under(others, term))
        return -self._least(self._under(others, -term))

    def _nearest_bounds(self, name: str, others: list[Any]) -> Any:
        """Move all the bounds on one side by the same amount."""
        from scipy import sparse  # SciPy is slow to import

        bounds, side = getattr(self._problem._constraints, name), 1 if name == "upper" else -1
        (finite,), names = np.isfinite(bounds).nonzero(), self._problem.names
        rows = side * sparse.eye_array(len(bounds), format="csr")[finite]
        with losses_checked():
            breach = CVaR(LinearLoss(rows, -side * bounds[finite], names=names), 1.0)
        return self._by_variable(bounds + side * self._least(self._under(others, breach)))

    def _fewest_assets(self, positions: Positions) -> int:
        too_few, enough = positions.most, self._problem.n_variables
        while enough - too_few > 1:
            count = min((too_few + enough) // 2, 2 * too_few)
            is_met = self._is_met(replace(positions, most=count))
            too_few, enough = (too_few, count) if is_met else (count, enough)
        return enough

    def _largest_position(self, positions: Positions) -> Any:
        """Scale all the least sizes by the same factor."""
        factor = 0.0
        for step in 0.5 ** np.arange(1, _HALVINGS + 1):
            factor += step * self._is_met(
                replace(positions, least=(factor + step) * positions.least)
            )
        return self._by_variable(factor * positions.least)

    def _is_met(self, positions: Positions) -> bool:
        with suppress(SolveError):
            self._least(self._under(self._names, positions=positions))
            return True
        return False

    def _under(
        self,
        names: list[Any],
        objective: Expression | None = None,
        positions: Any = None,
        extra: tuple[NamedLimit, ...] = (),
    ) -> Problem:
        """Return a problem with only these requirements. By default, any feasible point is best."""
        problem, own, kept = copy.copy(self._problem), self._problem._constraints, set(names)
        size, rows = problem.n_variables, [row for key, row in self._rows.items() if key in kept]
        lower = own.lower if "lower" in kept else np.full(size, -np.inf)
        upper = own.upper if "upper" in kept else np.full(size, np.inf)
        problem._constraints = Constraints(
            lower, upper, own.matrix[rows], own.rhs[rows], own.equal[rows], own.sources[rows],
            tuple(own.labels[row] for row in rows),
        )  # fmt: skip
        problem._variables = Variables(problem.names, lower, upper)
        if given := positions or problem._positions:
            most = given.most if "max_assets" in kept else size
            least = given.least * ("min_position" in kept)
            problem._positions = Positions(most, least) if most < size or least.any() else None
        limits = tuple(each for key, each in self._limits.items() if key in kept) + extra
        problem._state(self._linear(np.zeros(size)) if objective is None else objective, limits)
        return problem

    def _linear(self, coefficients: Floats) -> Expression:
        return Linear(Vector(coefficients, self._problem.names))

    def _by_variable(self, values: Floats) -> Any:
        """Return one number if they are all alike, and else a dict by name or an array."""
        if (values == values[0]).all():
            return float(values[0])
        names = self._problem.names
        return values if names is None else dict(zip(names, values.tolist(), strict=True))
