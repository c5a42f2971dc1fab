"""What a solve raises or warns of. Bad input is a plain ``ValueError``."""

import inspect
import warnings

from cvar_opt._data.public import public


@public("cvar_opt")
class SolveError(RuntimeError):
    """A well-formed problem gave no answer.

    It is the base of `InfeasibleError`, `UnboundedError` and `TimeLimitError`. By itself it means
    that no feasible point was found, and that nothing proves that there is none. Input that is
    wrong, or too large for memory, raises ``ValueError`` instead.
    """


@public("cvar_opt")
class InfeasibleError(SolveError):
    """No point meets all the requirements. The message says which ones clash."""


@public("cvar_opt")
class UnboundedError(SolveError):
    """The objective falls without limit. The message says in which direction."""


@public("cvar_opt")
class TimeLimitError(SolveError):
    """``time_limit`` ran out before any feasible point was found."""


@public("cvar_opt")
class ConvergenceWarning(UserWarning):
    """The answer is feasible, but its certificate does not reach ``tol``.

    The answer is returned all the same, with ``certificate.optimal`` false. This is not
    scikit-learn's class of the same name, so filter it as ``cvar_opt.ConvergenceWarning``.
    """


@public("cvar_opt")
class InputWarning(UserWarning):
    """An input was read rightly, but at a cost or with a use that may not be meant.

    One cause is a Dask frame that has to be collected into memory. An input that could be misread
    never gives this warning: it raises ``ValueError``.
    """


@public("cvar_opt")
class ConstantRuleWarning(UserWarning):
    """A fitted rule gives every training example the same action. The message says what to try.

    That can be the best rule. There is no warning if you asked for a constant rule.
    """


def warn_of_input(message: str) -> None:
    """Give an `InputWarning` at the user's own line."""
    warn_caller(message, InputWarning)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Give a warning at the first caller outside the package, however deep its cause."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("cvar_opt.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
