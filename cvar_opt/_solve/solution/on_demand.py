"""Fields of a frozen dataclass that are worked out when they are first read."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def on_demand(*names: str) -> Callable[[type[T]], type[T]]:
    """Let these fields of a finished dataclass take their value, or a function that gives it."""

    def install(cls: type[T]) -> type[T]:
        for name in names:
            setattr(cls, name, _OnDemand(name))
        return cls

    return install


class _OnDemand:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        held = instance.__dict__
        if callable(value := held[self._name]):
            value = held[self._name] = value()
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self._name] = value
