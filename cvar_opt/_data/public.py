"""Give a public class its public path, which is what its pickles then name."""

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(module: str) -> Callable[[_Class], _Class]:
    """Return a decorator for a class that users import from this module."""

    def decorate(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return decorate
