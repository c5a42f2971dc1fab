"""`Certificate`: what the judge has proved about a point."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from cvar_opt._data.public import public


@public("cvar_opt")
@dataclass(frozen=True)
class Certificate:
    """What is proved about a point x. All but the relative figures are in the losses' units.

    Attributes
    ----------
    objective : float
        The objective at x.
    lower_bound : float
        No feasible point has a lower objective. It is ``-inf`` if nothing could be proved. If x
        breaks a limit by less than `tol`, it is lowered by what that breach gains.
    gap : float
        ``objective - lower_bound``: the most that any feasible point can improve on x.
    relative_gap : float
        ``gap / scale``, for a feasible x.
    violation : float
        The worst breach of a bound or a limit, each over its own size.
    optimal : bool
        Whether `relative_gap` and `violation` are both within `tol`.
    rests_on_residuals : bool
        Whether the bound takes as zero a gradient that is zero only up to rounding. That is
        needed for variables with no bound and no ridge, other than intercepts, and can be at an
        optimum of zero.
    tol : float
        The tolerance asked for.
    scale : float
        What the gap is measured against: how much the objective varies at x. For a CVaR that is
        usually the mean absolute deviation of the losses in its tail. It is NaN in a certificate
        that release 1.0 or 1.1 stored.
    """

    objective: float
    lower_bound: float
    gap: float
    relative_gap: float
    violation: float
    optimal: bool
    rests_on_residuals: bool
    tol: float
    scale: float = math.nan

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain JSON values, with None for one that is not finite."""
        return {key: value if math.isfinite(value) else None for key, value in asdict(self).items()}

    def __repr__(self) -> str:
        note = ", rests_on_residuals=True" if self.rests_on_residuals else ""
        return (
            f"Certificate(optimal={self.optimal}, objective={self.objective:.9g}, "
            f"lower_bound={self.lower_bound:.9g}, relative_gap={self.relative_gap:.1e}, "
            f"violation={self.violation:.1e}{note})"
        )
