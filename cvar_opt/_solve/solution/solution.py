"""What a solve returns."""

import math
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from cvar_opt._certify.certificate import Certificate
from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.multipliers import Multipliers, export
from cvar_opt._data.public import public
from cvar_opt._data.rows.backend import Array
from cvar_opt._data.types import Floats
from cvar_opt._model.losses.parts import Minorant
from cvar_opt._model.problem import Problem
from cvar_opt._model.terms.scenario_term import Report
from cvar_opt._solve.solution.prices import shadow_prices


class Progress(NamedTuple):
    """The two bounds at one moment of a solve.

    Attributes
    ----------
    seconds : float
        The time since the solve began. A saved file has no timings, so after `load` it is NaN.
    objective, lower_bound : float
        The bounds on the optimum, from above and from below.
    checked : bool
        Whether they were checked on all rows. If not, they are the solver's own estimates.
    """

    seconds: float
    objective: float
    lower_bound: float
    checked: bool = True


@public("cvar_opt")
@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """An answer with its certificate. Figures are in the units of the losses.

    It holds no copy of the scenarios, and none of its figures changes if their array is reused.
    Only `problem` refers to them, so `save` raises an error once they have changed.

    Attributes
    ----------
    x : ndarray of shape (d,)
        The variables. `weights` has them by name.
    objective : float
        The whole objective at x, with any ridge and fees.
    cvar, value_at_risk, mean : float
        Those of the first CVaR term's losses at x, at its level: the objective's first, or else
        the limits'. They are free of weights, fees and forecasts. Without a CVaR term they are
        those of the first `Mean` that is minimised or capped, at level 0, or else NaN.
    tail_weights : array of shape (n,), of the input's kind
        The worst-case probabilities: they sum to 1, and weight the losses to the CVaR.
    multipliers : Multipliers
        What `certify` needs to check the answer again.
    shadow_prices : dict
        ``d objective / d limit``, with a key for each limit that was given:

        - ``"lower"``, ``"upper"``: one for each variable; at least 0, and at most 0.
        - ``"budget"``: a float of either sign.
        - ``"b_eq"``, ``"b_ub"``: one for each row; of either sign, and at most 0. A row of `A_eq`
          or `A_ub` that has a label also has a float under that label.
        - ``"max_mean"``, ``"max_cvar"``: a float, and ``{level: price}``; at most 0.
        - A key or a position in `subject_to`: a float, which is at most 0 for ``<=``, at least 0
          for ``>=``, and of either sign for ``==``.

        Each vector is a list that computes and indexes as an array does, so `json.dumps` writes the
        whole dict, if your own keys and labels are strings or numbers.
    certificate : Certificate
        What is proved about x.
    problem : Problem
        It refers to the caller's data, and holds no copy.
    solver : str
        The solver that answered.
    history : tuple of Progress
        An entry for each check on all rows (`checked` is true), and the native solver's own
        estimates at each iteration in between, which prove nothing.
    """

    x: Floats
    objective: float
    cvar: float
    value_at_risk: float
    mean: float
    tail_weights: Array
    multipliers: Multipliers
    shadow_prices: dict[Any, Any]
    certificate: Certificate
    problem: Problem
    solver: str
    history: tuple[Progress, ...] = field(default=())
    # What each variable and the offset add to the CVaR, if the loss is linear.
    _split: tuple[Floats, float] | None = field(default=None, kw_only=True)

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The variables' names, if the terms have any."""
        return self.problem.names

    @property
    def weights(self) -> dict[Any, float]:
        """The variables by name, or by position if they have none."""
        return dict(zip(self.names or range(len(self.x)), self.x.tolist(), strict=True))

    @property
    def contributions(self) -> Floats:
        """Each variable's part of the CVaR: its size times its mean loss under the tail weights.

        With `offset_contribution` they sum to the CVaR. Only a linear loss has them.
        """
        return self._linear_split()[0].copy()

    @property
    def offset_contribution(self) -> float:
        """The part of the CVaR that the loss's offset adds: its mean under the tail weights."""
        return self._linear_split()[1]

    def _linear_split(self) -> tuple[Floats, float]:
        if self.problem._risk is None:
            raise ValueError("Contributions are to a CVaR, and this problem has no such term.")
        if self._split is None:
            raise ValueError("Only a linear loss has contributions: no other is a sum over x.")
        return self._split

    def save(self, path: str | PathLike[str], *, data: bool = True) -> None:
        """Write the problem, x and its proof to one .npz file, which every later release reads.

        `load` gives the solution back, and ``python -m cvar_opt.verify`` checks the file.

        Parameters
        ----------
        path : str or path
            Used as it is. An older file there is replaced only once the new one is whole, and
            never if it is read-only.
        data : bool, default True
            If False, each matrix of scenarios or features leaves only its SHA-256. Offsets,
            weights, costs and targets are still stored.

        Raises
        ------
        ValueError
            If the data or x has changed since the solve.
        PermissionError
            If the file or its folder is read-only.
        """
        from cvar_opt._io.saving import save  # which is built on this class

        save(self, path, data)

    def __repr__(self) -> str:
        x = np.array2string(self.x, precision=4, suppress_small=True, threshold=8)
        if self.names is not None:
            largest = np.sort(np.argsort(-np.abs(self.x))[:8])
            held = [f"{self.names[place]!r}: {self.x[place]:.4g}" for place in largest]
            x = "{" + ", ".join(held + ["..."] * (len(self.x) > len(held))) + "}"
        return (
            f"{type(self).__name__}(x={x}, objective={self.objective:.6g}, cvar={self.cvar:.6g}, "
            f"value_at_risk={self.value_at_risk:.6g}, mean={self.mean:.6g}, "
            f"optimal={self.certificate.optimal}, solver={self.solver!r})"
        )


def build_solution(
    problem: Problem, verdict: Verdict, solver: str, history: tuple[Progress, ...] = ()
) -> Solution:
    """Report a verdict in the user's terms."""
    point, dual, certificate = verdict.point, verdict.dual, verdict.certificate
    multipliers, report = export(problem, point, dual), Report(math.nan, math.nan, math.nan, None)
    split = None
    if (risk := problem._risk) is not None:
        term, place = point.model.owners[value := problem._assembly.values[risk]]
        tight = _is_tight(verdict, value)
        report = point.scenario_states[term].report(dual.terms[term], place, tight)
        if multipliers.tail_weights is None:
            multipliers = replace(multipliers, tail_weights=report.tail_weights)
        if not risk._has_pieces:
            losses = _tail_losses(verdict, value, tight and risk._level.alpha is None)
            split = point.x * losses.gradient, float(losses.constant)
    return Solution(
        point.x, point.objective, report.cvar, report.value_at_risk, report.mean,
        report.tail_weights, multipliers, shadow_prices(problem, verdict), certificate, problem,
        solver, history, _split=split,
    )  # fmt: skip


def _tail_losses(verdict: Verdict, value: int, by_multipliers: bool) -> Minorant:
    """Return the mean row of a linear loss under the tail weights that are reported.

    If those are the multipliers, the judge has it already. If not, only the tail's rows are read.
    """
    if by_multipliers:
        return verdict.lagrangian.minorants[value]
    index, place = verdict.point.model.owners[value]
    state: Any = verdict.point.states[index]
    term: Any = verdict.point.model.terms[index]
    mean_row: Minorant = term.affine_form(place) or term.rows.minorant(
        state.tail(place).weights, None
    )
    return mean_row


def _is_tight(verdict: Verdict, value: int) -> bool:
    """Tell whether the multipliers give a value a minorant that meets it at the point."""
    point, minorant = verdict.point, verdict.lagrangian.minorants.get(value)
    if minorant is None or not verdict.certificate.optimal:
        return False
    shortfall = point.values[value] - minorant.constant - minorant.gradient @ point.x
    return bool(shortfall <= verdict.certificate.tol * point.scale.of(0))
