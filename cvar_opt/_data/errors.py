"""What a solve raises or warns of. Bad input is a plain ``ValueError``."""

import inspect
import warnings
from typing import Any

from cvar_opt._data.caching import cached_property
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
    """No point meets all the requirements. The message says which ones clash.

    The two attributes take a few solves, which are made when you first read them. Do that before
    you change the data. Both are empty for the limits of a learned rule or of `decide_book`.

    Attributes
    ----------
    limits : tuple
        The names of some requirements that clash, and that would not without any one of them. A
        name is a key or a place in `subject_to`, a row's label, or an argument such as "upper".
    nearest : dict
        For each of those, the nearest bound that can be met if every other requirement is kept.
        It is None if no bound will do, as when there is a second clash.
    """

    _clash: Any = None

    @property
    def limits(self) -> tuple[Any, ...]:
        """The names of a minimal set of requirements that clash."""
        return self._limits

    @property
    def nearest(self) -> dict[Any, Any]:
        """For each of those, the nearest bound that can be met."""
        return self._nearest

    @cached_property
    def _limits(self) -> tuple[Any, ...]:
        return () if self._clash is None else self._clash.limits()

    @cached_property
    def _nearest(self) -> dict[Any, Any]:
        return {name: self._clash.nearest(name) for name in self.limits}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy, as from another process, takes the answers and leaves the problem's data behind.
        found = {"_limits": self.limits, "_nearest": self.nearest, "_clash": None}
        return type(self), self.args, vars(self) | found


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
