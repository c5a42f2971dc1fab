"""The terms that objectives and limits are made of.

Terms add, and scale by numbers that are not negative. ``term <= number`` is a limit for
`minimize`, and ``term(x)`` is a term's value.
"""

from cvar_opt._model.terms.absolute import Absolute
from cvar_opt._model.terms.drawdown import CDaR
from cvar_opt._model.terms.linear import Linear
from cvar_opt._model.terms.quadratic import Quadratic
from cvar_opt._model.terms.risk.atoms import CVaR, Mean

__all__ = ["Absolute", "CDaR", "CVaR", "Linear", "Mean", "Quadratic"]
