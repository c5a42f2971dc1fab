"""`cached_property` without a lock.

In Python 3.11 the standard one holds a lock for the whole class while it computes. That makes
solves in different threads wait for one another, and costs a small solve a few per cent.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Works a value out on first use, and keeps it in the instance."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
