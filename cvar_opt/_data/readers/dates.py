"""Read the labels of rows as dates, however they are held.

Text that is sorted as text is not in date order, and a rule that is shown such rows sees the
future. So labels are either read as dates in exactly one way, or they are not taken for dates.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.inputs.checks import format_label
from cvar_opt._data.inputs.labels import is_missing

Times = NDArray[np.datetime64]

YEARS = range(1700, 2201)  # four digits outside these are some other number
_CENTURY_PIVOT = 69  # as in POSIX: the two-digit year 69 is 1969, and 68 is 2068
_LONGEST_SHORT_SPAN = 50  # years: two-digit years that span more may lie across the pivot
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_FILLERS = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|m)(?![a-z])")
_CLOCK = re.compile(r"[ t](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(am|pm)?$")
# The orders in which dates are written: Y is a year of four digits, and y one of two.
_LONG_ORDERS = "Ymd", "mdY", "dmY", "Ym", "mY"
_SHORT_ORDERS = "mdy", "dmy", "ymd"
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2}  # in a date with no separators


def is_blank(label: Any) -> bool:
    """Tell whether a label is missing, or is text with nothing but spaces."""
    return not label.strip() if isinstance(label, str) else is_missing(label)


def read_dates(labels: Any, name: str) -> Times | None:
    """Return an index or an array as dates, with NaT for gaps, or None if it holds no dates.

    Times with a zone are in UTC. A period, such as a month, stands for its last moment.
    """
    if getattr(labels, "nlevels", 1) > 1:
        return _from_levels(labels, name)
    labels = getattr(labels, "end_time", labels)
    values = np.asarray(labels if getattr(labels, "tz", None) is None else labels.tz_convert(None))
    if values.dtype.kind in "mM":
        return values if values.dtype.kind == "M" else np.datetime64(0, "s") + values
    if values.dtype.kind in "iuf" and not np.fmax.reduce(values, initial=0) >= 1e5:
        return None  # too few digits
    items = values.tolist()
    known = np.array([not is_blank(item) for item in items], dtype=bool)
    texts = [str(item).strip().removesuffix(".0") for item in items if not is_blank(item)]
    if not texts or (dates := _from_texts(texts, name)) is None:
        return None
    times = np.full(len(items), "NaT", dtype="datetime64[us]")
    times[known] = dates
    return times


def count_up(labels: Any) -> bool:
    """Tell whether labels that are no dates plainly rise, as 3, 4, 5 or "week 9", "week 10" do."""
    if labels.dtype.kind in "iuf":
        return bool(labels.is_monotonic_increasing and labels.is_unique)
    texts = [str(label) for label in labels]
    if not re.search(rf"\d|\b({'|'.join(_MONTHS + _WEEKDAYS)})", " ".join(texts), re.IGNORECASE):
        return texts == sorted(set(texts))  # no calendar could order these in another way
    parts = [re.split(r"(\d+)", text) for text in texts]
    if len({tuple(each[::2]) for each in parts}) > 1:
        return False
    numbers = [tuple(map(int, each[1::2])) for each in parts]
    varying = [field for field in zip(*numbers, strict=True) if len(set(field)) > 1]
    if len(varying) > 1 and not (len(varying) == 2 and all(each in YEARS for each in varying[0])):
        return False  # nothing says which number counts for most
    return numbers == sorted(set(numbers))


def _from_levels(index: Any, name: str) -> Times | None:
    """Read a MultiIndex: one level of dates, or levels such as the year and the month."""
    levels = (read_dates(index.get_level_values(level), name) for level in range(index.nlevels))
    dated = [times for times in levels if times is not None]
    if distinct := [times for times in dated if len(np.unique(times)) == len(times)]:
        return distinct[0]
    texts = [" ".join(str(part).removesuffix(" 00:00:00") for part in label) for label in index]
    joined = _from_texts(texts, name)
    return dated[0] if joined is None and dated else joined


def _from_texts(texts: Sequence[str], name: str) -> Times | None:
    """Return the one reading that fits every label."""
    if texts[0][4:5] == "-":
        with suppress(ValueError):
            return np.array([_in_utc(datetime.fromisoformat(text)) for text in texts], "M8[us]")
    readings = dict(_readings(texts, _LONG_ORDERS)) or dict(_readings(texts, _SHORT_ORDERS))
    if "ymd" in readings and _longest_step(readings["ymd"]) > min(
        map(_longest_step, readings.values())
    ):
        del readings["ymd"]  # a rare spelling, which fits most dates in 2001 to 2031 by chance
    if not readings:
        return None
    first, *others = readings.values()
    way_out = "Convert them with pandas.to_datetime(dates, format=...), or polars' str.to_datetime."
    for other in others:
        for row in np.flatnonzero(first != other)[:1]:
            raise ValueError(
                f"The dates of {name} can be read in two ways: {format_label(texts[row])} may be "
                f"{first[row].astype('M8[D]')} or {other[row].astype('M8[D]')}. {way_out}"
            )
    span = np.ptp(first.astype("M8[Y]").astype(int))
    if readings.keys() <= set(_SHORT_ORDERS) and span > _LONGEST_SHORT_SPAN:
        raise ValueError(
            f"The dates of {name}, such as {format_label(texts[0])}, do not say which century "
            f"they are in. {way_out}"
        )
    return first


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _longest_step(times: Times) -> int:
    return int(np.diff(np.sort(times).astype(np.int64)).max(initial=0))


def _readings(texts: Sequence[str], orders: Sequence[str]) -> Iterator[tuple[str, Times]]:
    """Yield each order of the year, the month and the day that fits every label, with its dates."""
    for order in orders:
        with suppress(ValueError, OverflowError):
            yield order, np.array([_parse(text.lower(), order) for text in texts], "M8[us]")


def _parse(text: str, order: str) -> datetime:
    """Read one date whose fields come in this order, or raise a ValueError."""
    since_midnight = timedelta()
    if clock := _CLOCK.search(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        since_midnight = timedelta(hours=hours, minutes=int(clock[2]), seconds=float(clock[3] or 0))
        text = text[: clock.start()]
    fields = dict(zip(order, _fields(text, order), strict=True))
    written = fields.get("Y") or fields["y"]
    year = int(written)
    if "y" in order and len(written) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    elif "y" in order or year not in YEARS:
        raise ValueError(text)
    month = int(fields["m"]) if fields["m"].isdigit() else _MONTHS.index(fields["m"][:3]) + 1
    if "d" in order:
        return datetime(year, month, int(fields["d"])) + since_midnight
    if clock or not 1 <= month <= 12:
        raise ValueError(text)
    return datetime(year + month // 12, month % 12 + 1, 1) - timedelta(microseconds=1)


def _fields(text: str, order: str) -> list[str]:
    """Split a date at its separators, or by width. A quarter becomes its last month."""
    if not text.isdigit():
        text = re.sub(r"q([1-4])", lambda found: f" {_MONTHS[3 * int(found[1]) - 1]} ", text)
        return re.findall(r"[^\W\d_]+|\d+", _FILLERS.sub(" ", text))
    widths = [_WIDTHS[field] for field in order]
    padded = text if len(text) == sum(widths) else "0" + text  # which an integer has lost
    if not (found := re.fullmatch("".join(rf"(\d{{{width}}})" for width in widths), padded)):
        raise ValueError(text)
    return list(found.groups())
