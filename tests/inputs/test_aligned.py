"""The one rule by which the rows of several inputs are paired."""

import numpy as np
import pandas as pd
import pytest

from cvar_opt._data.inputs.labels import aligned

DAYS = pd.date_range("2024-01-01", periods=4)
GRID = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["path", "step"])
ORDER = [2, 0, 3, 1]


def series(index=None):
    return pd.Series([1.0, 2, 3, 4], index)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DAYS, DAYS),
        (None, None),
        (None, [0.0, 1, 2, 3]),
        (None, pd.CategoricalIndex(range(4))),
        (DAYS, DAYS.date),
        (pd.IntervalIndex.from_arrays(range(4), range(2, 6)),) * 2,
        (GRID, GRID),
        (GRID, GRID.swaplevel()),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (DAYS.as_unit("s"), DAYS.as_unit("ns")),
        (list("abcd"), pd.CategoricalIndex(list("abcd"))),
        ([1.5, np.nan, 3, 0], [1.5, np.nan, 3, 0]),
    ],
)
def test_the_same_labels_in_another_order_are_aligned(first, second):
    X = series(first).to_frame()
    same, y, nothing, number = aligned(X=X, y=series(second).iloc[ORDER], w=None, cost=5)
    assert (same is X, y.tolist(), nothing, number) == (True, [1, 2, 3, 4], None, 5)


def test_a_default_index_follows_a_reordering_of_itself():
    _, y = aligned(X=series().iloc[ORDER], y=series())
    assert y.index.tolist() == ORDER


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.ones(4), series().iloc[ORDER]),
        (series(DAYS), series()),
        (series(), series([7, 3, 9, 1])),
        (series(list("aabb")), series(list("aabb"))),
    ],
)
def test_anything_else_goes_by_position(first, second):
    X, y = aligned(X=first, y=second)
    assert X is first
    assert y is second


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (DAYS, DAYS.shift(1), "only y has 2024-01-05, and only X has 2024-01-01"),
        (DAYS, DAYS.tz_localize("UTC"), r"only y has 2024-01-01 00:00:00\+00:00, .* and 1 more"),
        (list("aabb"), list("abab"), "'a', 'b' repeat"),
        (GRID, list("abcd"), "only y has 'a'"),
        (pd.RangeIndex(4, name="id"), [1, 2, 3, 4], "only y has 4"),
    ],
)
def test_other_labels_are_refused(first, second, words):
    with pytest.raises(ValueError, match=f"index of y .*{words}"):
        aligned(X=series(first), y=series(second))


def test_an_array_goes_with_the_order_before_it():
    _, _, w = aligned(X=np.ones(4), y=series(DAYS), w=series(DAYS).iloc[ORDER])
    assert w.tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="the order of w is not known"):
        aligned(X=series(DAYS), y=series(DAYS).iloc[ORDER], w=np.ones(4))
