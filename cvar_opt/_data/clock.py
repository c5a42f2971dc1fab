"""Let a time limit stop long work, however deep in the calls it is.

Work that can be given up runs under `until`, and calls `check_clock` between its steps. Python sees
Ctrl-C between the same steps, so each should be a small part of a second.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_DEADLINES = ContextVar[tuple[Callable[[], bool], ...]]("deadlines", default=())


class _OutOfTimeError(Exception):
    pass


@contextmanager
def until(expired: Callable[[], bool]) -> Iterator[None]:
    """Leave the block at the first check after this deadline, or an enclosing one, has passed."""
    token = _DEADLINES.set((*_DEADLINES.get(), expired))
    try:
        with suppress(_OutOfTimeError):
            yield
    finally:
        _DEADLINES.reset(token)


def check_clock() -> None:
    """Leave the innermost `until` if the time is up. Outside of any, do nothing."""
    if any(expired() for expired in _DEADLINES.get()):
        raise _OutOfTimeError
