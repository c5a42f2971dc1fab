import dataclasses
import pickle
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap, norm

import cvar_opt as co
from cvar_opt._learn.comparison.bootstrap import Measures

RNG = np.random.default_rng(0)
A, B = RNG.lognormal(size=(2, 400))
WEIGHTS = RNG.uniform(0.5, 2, 400)


def compare(costs, beta=0.9, **options):
    return co.compare(costs, beta, **{"n_resamples": 200} | options)


def find(comparison, rule, measure):
    (found,) = (e for e in comparison.estimates if (e.rule, e.measure) == (rule, measure))
    return found


def figures(comparison):
    return np.array([dataclasses.astuple(e)[2:-1] for e in comparison.estimates])


def test_known_values():
    table = compare({"a": np.tile(np.arange(1, 11), 10), "b": np.full(100, 7)}, 0.75)
    assert [e.value for e in table.estimates] == pytest.approx([5.5, 7, 8, 7, 9.2, 7])
    assert [e.tail_rows for e in table.estimates] == [100, 100, 25, 25, 25, 25]
    risk = find(table, "b", "cvar")
    assert (risk.low, risk.high, risk.difference) == pytest.approx((7, 7, -2.2))
    assert (risk.verdict, find(table, "b", "mean").verdict) == ("better", "worse")


@pytest.mark.parametrize("levels", [[0.9], [0.0, 0.5, 1.0], [0.95, 0.999]])
@pytest.mark.parametrize("weights", [np.ones(400), WEIGHTS, WEIGHTS**30])
def test_each_resample_has_the_measures_of_its_rows(levels, weights):
    table = np.column_stack([A, B.round()])
    rows = np.random.default_rng(1).integers(400, size=(5, 400))
    rows[0] = np.argsort(A)[rows[0] // 8]  # none of the usual tail is drawn
    found = Measures(table, weights, levels)(rows)
    for resample, drawn in enumerate(rows):
        wanted = [np.average(table[drawn], axis=0, weights=weights[drawn])]
        for level in levels:
            for measure in (co.value_at_risk, co.cvar):
                wanted.append(measure(table[drawn], level, sample_weight=weights[drawn]))
        np.testing.assert_allclose(found[..., resample], wanted, rtol=1e-9)


def test_intervals_are_those_of_a_plain_paired_bootstrap():
    order = np.argsort(A)
    wanted = bootstrap(
        (A[order], B[order]),
        lambda a, b: co.cvar(b, 0.9) - co.cvar(a, 0.9),
        paired=True,
        n_resamples=200,
        method="percentile",
        confidence_level=0.8,
        rng=np.random.default_rng(3),
    ).confidence_interval
    risk = find(compare({"a": A, "b": B}, confidence_level=0.8, random_state=3), "b", "cvar")
    assert (risk.difference_low, risk.difference_high) == pytest.approx(tuple(wanted))


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    truth = norm.pdf(norm.ppf(0.8)) / 0.2
    table = compare(np.random.default_rng(2).normal(size=(500, 200)), 0.8, confidence_level=0.8)
    covered = [e.low < truth < e.high for e in table.estimates if e.measure == "cvar"]
    assert 0.72 < np.mean(covered) < 0.88


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    table = compare({"a": A, "cheaper": 0.98 * A, "shuffled": A[::-1], "same": A})
    assert find(table, "cheaper", "cvar").high > find(table, "a", "cvar").low
    verdicts = [e.verdict for e in table.estimates if e.measure == "cvar"]
    assert verdicts == ["baseline", "better", "unclear", "unclear"]


@pytest.mark.parametrize("baseline", ["b", 1, np.int64(1)])
def test_baseline(baseline):
    table = compare({"a": A, "b": A + 1}, baseline=baseline)
    assert table.baseline == "b"
    assert find(table, "a", "cvar").difference == pytest.approx(-1)


def test_the_form_order_and_units_of_the_data_do_not_matter():
    whole = np.column_stack([A, B]).round().astype(int)
    before, wanted = whole.copy(), figures(compare(whole.astype(float)))
    frame = pd.DataFrame(whole, columns=["a", "b"])
    forms = whole, whole.tolist(), whole.astype("f4"), frame, dict(frame.items()), whole[::-1]
    for form in (*forms, frame.convert_dtypes()):
        np.testing.assert_allclose(figures(compare(form)), wanted)
    for unit in (1e-9, 1e12):
        scaled = figures(compare(whole * unit))[:, 2:] / unit
        np.testing.assert_allclose(scaled, wanted[:, 2:], atol=1e-9)
    np.testing.assert_array_equal(whole, before)


def test_weights():
    table = compare({"a": A}, sample_weight=WEIGHTS)
    assert find(table, "a", "cvar").value == pytest.approx(co.cvar(A, 0.9, sample_weight=WEIGHTS))
    assert find(table, "a", "mean").tail_rows == pytest.approx(
        WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)
    )
    padded = compare({"a": np.r_[A, 1e9]}, sample_weight=np.r_[np.full(400, 0.3), 0])
    assert padded == compare({"a": A})


def test_oversampling_the_tail_thickens_it():
    weights = np.r_[np.full(100, 0.99), np.full(100, 0.01)]
    table = compare(np.arange(200), 0.99, sample_weight=weights)
    assert find(table, "costs", "cvar").tail_rows == pytest.approx(100)


def test_a_thin_tail_warns_and_is_starred():
    assert "*" not in repr(compare(A[:200], 0.9))  # exactly 20 rows
    with pytest.warns(UserWarning, match=r"beta=0.99: .* 4 of the 400 rows.* 2,000 rows") as caught:
        table = compare(A, [0.9, 0.99])
    assert caught[0].filename == __file__
    assert " *4 " in repr(table)
    with pytest.warns(UserWarning, match="Use a lower beta.$"):
        assert find(compare(A, 1), "costs", "cvar").value == A.max()


def test_prints_as_a_table():
    assert repr(compare({"pay 1": np.ones(40), "pay 3": np.full(40, 3)}, 0.5)).splitlines() == [
        "          tail rows  value  95% interval  difference  95% interval",
        "mean",
        "  pay 1                  1        [1, 1]",
        "  pay 3                  3        [3, 3]          +2      [+2, +2]  worse",
        "VaR 0.5",
        "  pay 1          20      1        [1, 1]",
        "  pay 3          20      3        [3, 3]          +2      [+2, +2]  worse",
        "CVaR 0.5",
        "  pay 1          20      1        [1, 1]",
        "  pay 3          20      3        [3, 3]          +2      [+2, +2]  worse",
        "40 rows; lower is better. Differences are from 'pay 1', paired by row.",
    ]


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e-3, 0), (1e12, 0), (1, 1e6)])
def test_printed_digits_suit_the_units(unit, offset):
    table = compare(A * unit + offset)
    shown = float(repr(table).splitlines()[2].split()[1].replace(",", ""))
    assert shown - offset == pytest.approx(A.mean() * unit, rel=0.05, abs=0)


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1, 1e12])
def test_small_figures_keep_their_digits_beside_large_ones(unit):
    costs = {"a": 1e3 * A, "b": 1e3 * B, "a and a fee": 1e3 * A + 0.002, "small": 1e-4 * A}
    table = compare({name: unit * each for name, each in costs.items()}, 0.9)
    lines = [line for line in repr(table).splitlines()[1:] if line.startswith("  ")]
    for line, estimate in zip(lines, table.estimates, strict=True):
        shown = [float(each.replace(",", "")) for each in re.findall(r"[-+]?\d[\d,.e+-]*", line)]
        if estimate.verdict == "baseline":
            continue
        value, low, high, difference, *ends = shown[-6:]
        assert value == pytest.approx(estimate.value, rel=0.1, abs=(high - low) / 2)
        assert low < high
        assert np.sign(ends).tolist() == [
            np.sign(estimate.difference_low),
            np.sign(estimate.difference_high),
        ]
        if estimate.rule == "a and a fee":
            assert difference == pytest.approx(0.002 * unit, rel=0.01, abs=0)


def test_frame_and_pickle():
    table = compare({"a": A, "b": B}, [0.8, 0.9])
    frame = table.to_frame().set_index(["rule", "measure", "beta"])
    assert len(frame) == 10
    assert frame.loc[("b", "cvar", 0.8), "value"] == pytest.approx(co.cvar(B, 0.8))
    assert pickle.loads(pickle.dumps(table)) == table


def test_only_the_frame_needs_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    table = compare({"a": A, "b": B})
    assert "CVaR 0.9" in repr(table)
    with pytest.raises(ImportError, match="pip install pandas"):
        table.to_frame()


@pytest.mark.parametrize(
    ("costs", "options", "message"),
    [
        ({}, {}, "costs is empty"),
        ([], {}, "no rows"),
        ({"a": 1.0, "b": 2.0}, {}, r"costs\['a'\] must be 1-D"),
        ([1.0], {}, "nothing to resample"),
        ({"a": A, "b": B[1:]}, {}, "different numbers of rows.*399"),
        ({"a": [1, np.nan]}, {}, r"costs\['a'\] must be finite"),
        ({"a": np.ones((5, 2))}, {}, "realized_costs"),
        ([A, B], {}, "transpose"),
        (pd.DataFrame(np.ones((5, 2)), columns=["a", "a"]), {}, "repeated column names"),
        ({"a": pd.Series(A)[1:-1], "b": pd.Series(B)[2:]}, {}, "index of costs.'b'. does not"),
        (pd.Series(A)[1:-1], {"sample_weight": pd.Series(WEIGHTS)[2:]}, "index of sample_weight"),
        (A, {"sample_weight": -WEIGHTS}, "must not be negative"),
        (A, {"beta": [0.9, 95]}, "pass 0.95"),
        (A, {"beta": []}, "beta"),
        ({"a": A}, {"baseline": "c"}, r"\['a'\], got 'c'"),
        (A, {"confidence_level": 95}, "pass 0.95"),
        (A, {"confidence_level": 1}, "below 1"),
        (A, {"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_input(costs, options, message):
    with pytest.raises(ValueError, match=message):
        compare(costs, **options)
