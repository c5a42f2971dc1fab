"""What a solve raises or warns of. Bad input is a plain ``ValueError``."""

import inspect
import warnings


class SolveError(RuntimeError):
    """A well-formed problem gave no answer.

    It is the base of `InfeasibleError`, `UnboundedError` and `TimeLimitError`. By itself it means
    that no feasible point was found, and that nothing proves that there is none. Input that is
    wrong, or too large for memory, raises ``ValueError`` instead.
    """


class InfeasibleError(SolveError):
    """No point meets all the requirements. The message says which ones clash."""


class UnboundedError(SolveError):
    """The objective falls without limit. The message says in which direction."""


class TimeLimitError(SolveError):
    """``time_limit`` ran out before any feasible point was found."""


class ConvergenceWarning(UserWarning):
    """The answer is feasible, but its certificate does not reach ``tol``.

    The answer is returned all the same, with ``certificate.optimal`` false. This is not
    scikit-learn's class of the same name, so filter it as ``cvar_opt.ConvergenceWarning``.
    """


class InputWarning(UserWarning):
    """An input was read rightly, but at a cost or with a use that may not be meant.

    One cause is a Dask frame that has to be collected into memory. An input that could be misread
    never gives this warning: it raises ``ValueError``.
    """


def warn_of_input(message: str) -> None:
    """Give an `InputWarning` at the first caller outside the package, however deep the check."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("cvar_opt.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)
