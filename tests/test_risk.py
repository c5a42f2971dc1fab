import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt._data.measures import tail_weights

TEN = list(range(1, 11))


@pytest.mark.parametrize(
    ("losses", "beta", "cvar", "var"),
    [
        (TEN, 0.9, 10, 9),
        (TEN, 0.75, 9.2, 8),
        (TEN, 0.99, 10, 10),
        (TEN, 0, 5.5, 1),
        (TEN, 1, 10, 10),
        ([0] * 98 + [100] * 2, 0.95, 40, 0),
        ([-4, -3, -2, -1], 0.5, -1.5, -3),
    ],
)
@pytest.mark.parametrize("kind", [list, np.array, pd.Series, np.float32])
def test_known_answers(losses, beta, cvar, var, kind):
    assert co.cvar(kind(losses), beta) == pytest.approx(cvar, rel=1e-14)
    assert co.value_at_risk(kind(losses), beta) == var


def test_weights():
    assert co.cvar([0, 10], 0.5, sample_weight=[9, 1]) == pytest.approx(2)


@pytest.mark.parametrize(("beta", "expected"), [(0, 1), (1, 2)])
def test_rows_of_zero_weight_are_ignored(beta, expected):
    assert co.value_at_risk([-9, 1, 2, 9], beta, sample_weight=[0, 1, 3, 0]) == expected


def test_one_value_for_each_column():
    table = pd.DataFrame({"a": TEN, "b": [2 * value for value in TEN]})
    np.testing.assert_allclose(co.cvar(table, 0.75), [9.2, 18.4])


@pytest.mark.parametrize("n_rows", [50, 60_000])
@pytest.mark.parametrize("distinct", [3, 40, 10**9])
@pytest.mark.parametrize("beta", [0, 1e-4, 0.5, 0.9, 0.9999, 1])
def test_weights_act_as_repeats(n_rows, distinct, beta):
    rng = np.random.default_rng(n_rows)
    losses, counts = rng.integers(distinct, size=n_rows), rng.integers(4, size=n_rows)
    repeated = np.sort(np.repeat(losses, counts))
    var = repeated[max(int(np.ceil(round(beta * len(repeated), 6))) - 1, 0)]
    assert co.value_at_risk(losses, beta, sample_weight=counts) == var
    assert co.value_at_risk(repeated, beta) == var
    assert co.cvar(losses, beta, sample_weight=counts) == pytest.approx(co.cvar(repeated, beta))


@pytest.mark.parametrize("beta", [0, 0.3, 0.95, 1])
def test_a_few_heavy_rows_among_many(beta):
    rng = np.random.default_rng(1)
    losses, weights = rng.normal(size=100_000), np.zeros(100_000)
    weights[[5, 777, 90_001]] = 1, 2, 4
    used = weights > 0
    expected = co.value_at_risk(losses[used], beta, sample_weight=weights[used])
    assert co.value_at_risk(losses, beta, sample_weight=weights) == expected


def test_tail_weights_share_ties():
    np.testing.assert_allclose(tail_weights(np.array([0.0, 1, 1, 5]), 0.5), [0, 0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"losses": [1, np.nan]}, r"losses.*NaN at \[1\]"),
        ({"losses": [[1, 2], [3, np.inf]]}, r"losses.*infinity.*\[1, 1\]"),
        ({"losses": np.ma.array([1, 2], mask=[0, 1])}, "losses.*NaN"),
        ({"losses": []}, "losses has no rows"),
        ({"losses": 3.0}, "losses must be 1-D or 2-D"),
        ({"losses": ["a", "b"]}, "losses.*numbers"),
        ({"losses": [1j]}, "losses.*real"),
        ({"losses": [1, 2], "beta": 95}, "beta.*95.*pass 0.95"),
        ({"losses": [1, 2], "beta": np.nan}, "beta.*nan"),
        ({"losses": [1, 2], "sample_weight": [1, -1]}, "sample_weight.*negative.*-1"),
        ({"losses": [1, 2], "sample_weight": [0, 0]}, "sample_weight is all zero"),
        ({"losses": [1, 2], "sample_weight": [1]}, "sample_weight.*2 rows"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        co.cvar(**arguments)


def test_the_thinnest_tail_is_within_the_losses():
    assert co.cvar([0, 1, 2.0], 1 - 2**-53, sample_weight=[1, 1e-16, 2e-16]) == pytest.approx(2)
