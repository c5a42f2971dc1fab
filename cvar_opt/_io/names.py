"""The names of variables, rows and limits in JSON, each with its type kept."""

import math
from datetime import date, datetime
from typing import Any

import numpy as np

_TIMES: dict[str, Any] = {"datetime": datetime, "date": date}  # a datetime is also a date


def encoded(name: Any) -> Any:
    """Return a name as JSON, or refuse one that would not come back equal."""
    if isinstance(name, np.datetime64) and name == (coarse := name.astype("datetime64[us]")):
        return encoded(coarse.item() if isinstance(name.item(), int) else name.item())
    plain = name.item() if isinstance(name, np.generic) else name
    if isinstance(plain, tuple):
        return [encoded(each) for each in plain]
    if plain is None or (isinstance(plain, str | int) and not isinstance(name, np.datetime64)):
        return plain
    if isinstance(plain, float) and math.isfinite(plain):
        return plain
    for key, kind in _TIMES.items():
        if isinstance(plain, kind) and kind.fromisoformat(plain.isoformat()) == plain:
            return {key: plain.isoformat()}
    raise ValueError(
        f"The name {name!r} cannot be saved, as it is a {type(name).__name__}. Use strings, "
        "numbers, dates or tuples of those."
    )


def encoded_label(label: Any) -> Any:
    """Return a row's label as JSON, or as text: it is no part of the proof."""
    try:
        return encoded(label)
    except ValueError:
        return str(label)


def decoded(stored: Any) -> Any:
    """Undo `encoded`."""
    if isinstance(stored, dict):
        ((key, text),) = stored.items()
        return _TIMES[key].fromisoformat(text)
    return tuple(map(decoded, stored)) if isinstance(stored, list) else stored
