"""Rows and variables go by label in limits, lists, Dask frames and terms, or are refused."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import cvar_opt as co
from cvar_opt._data.rows.backend import summed
from cvar_opt.terms import CVaR, Linear, Mean, Quadratic

N, NAMES = 200, list("abcd")
DAYS = pd.bdate_range("2021-01-04", periods=N)
LOSSES = pd.DataFrame(co.datasets.make_scenarios(N, 4, random_state=0), DAYS, NAMES)
WEIGHTS = pd.Series(np.random.default_rng(0).random(N) ** 4, DAYS)
FORECAST = pd.Series([0.02, 0.03, 0.04, 0.09], NAMES)
PLAIN = co.minimize_cvar(LOSSES)
WEIGHTED = co.minimize_cvar(LOSSES, sample_weight=WEIGHTS.to_numpy())
PART = LOSSES[["c", "a", "b"]]
RISKS = {
    "CVaR": lambda **options: CVaR(PART, **options),
    "named array": lambda **options: CVaR(PART.to_numpy(), names=PART.columns, **options),
    "Mean": lambda **options: Mean(PART, **options),
    "minus Mean": lambda **options: -Mean(PART, **options),
    "MaxLoss": lambda **options: Mean(co.MaxLoss(PART, 0), **options),
    "Quadratic": lambda **options: Quadratic(PART.cov(), **options),
    "diagonal": lambda **options: Quadratic(PART.var(), **options),
}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("kind", RISKS)
def test_a_risk_that_lacks_a_variable_names_it(kind):
    risk = RISKS[kind]()
    for call in (
        lambda: co.minimize(CVaR(LOSSES) + risk),
        lambda: co.minimize(-Linear(FORECAST), [risk <= 1]),
        lambda: co.minimize(CVaR(LOSSES.to_numpy()) - Linear(FORECAST), [risk <= 1]),
        lambda: co.maximize_ratio(LOSSES, costs=risk),
        lambda: co.efficient_frontier(LOSSES, subject_to=[risk <= 1]),
        lambda: risk(FORECAST),
    ):
        with pytest.raises(ValueError, match=r"no data for 'd'.*subset=True"):
            call()
    assert risk({"a": 1, "d": 0}) == RISKS[kind](subset=True)({"a": 1, "d": 5})


def test_a_sub_book_is_the_book_with_zeros(tmp_path):
    found, wanted = (
        co.minimize(10 * risk - Linear(FORECAST), lower=0, upper=0.4, budget=1)
        for risk in (CVaR(PART, subset=True), CVaR(LOSSES.assign(d=0.0)))
    )
    assert found.weights == pytest.approx(wanted.weights)
    found.save(tmp_path / "proof.npz")
    for kept in (co.load(tmp_path / "proof.npz"), pickle.loads(pickle.dumps(found))):
        assert kept.problem.terms(found) == pytest.approx(found.objective)
    with pytest.raises(ValueError, match="'glod'"):
        co.minimize(CVaR(PART, subset=True) - Linear({"glod": 1}))


def test_names_for_matrices_that_cannot_carry_them(tmp_path):
    np.save(tmp_path / "losses.npy", LOSSES)
    wanted = co.minimize_cvar(LOSSES, upper={"b": 0.1}).weights
    mapped, csr = np.load(tmp_path / "losses.npy", mmap_mode="r"), sparse.csr_array(LOSSES)
    for matrix in (mapped, csr, co.LinearLoss(csr)):
        found = co.minimize_cvar(matrix, names=np.array(NAMES), upper={"b": 0.1})
        assert found.weights == pytest.approx(wanted)
    assert np.shares_memory(CVaR(mapped, names=NAMES)._sample.loss._rows.matrix, mapped)
    assert np.shares_memory(Mean(csr, names=NAMES)._sample.loss._rows.matrix.data, csr.data)


def test_one_matrix_under_two_lists_of_names_is_two_terms():
    matrix = LOSSES.to_numpy()
    both = CVaR(matrix, names=NAMES) + CVaR(matrix, names=NAMES[::-1])
    wanted = co.cvar(LOSSES.a) + co.cvar(LOSSES.d)
    assert co.Problem.from_terms(both).objective({"a": 1}) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("names", "words"),
    [("abcd", "must list"), ({*NAMES}, "must list"), (NAMES[:3], "3 entries"),
     (NAMES[::-1], "its own names")],
)  # fmt: skip
def test_names_that_do_not_fit(names, words):
    with pytest.raises(ValueError, match=words):
        CVaR(LOSSES, names=names)


def test_frames_that_share_rows_in_other_orders():
    first, second = LOSSES[["a", "b"]], LOSSES[["d", "c"]].sample(frac=1, random_state=0)
    found = co.minimize_cvar(co.LinearLoss(first) + second, sample_weight=WEIGHTS[::-1])
    assert found.weights == pytest.approx(WEIGHTED.weights)
    # Powers of two make each product exact, so that BLAS rounds alike in any memory layout.
    x = {"a": 0.125, "b": 0.25, "c": 0.5, "d": 1.0}
    np.testing.assert_array_equal(
        co.MaxLoss(first, second)(x), co.MaxLoss(first, second.sort_index())(x)
    )
    with pytest.raises(ValueError, match="order of part 3 of MaxLoss is not known"):
        co.MaxLoss(first, second, np.zeros(N))


def test_aligned_weights_are_the_ones_saved(tmp_path):
    co.minimize_cvar(LOSSES, sample_weight=WEIGHTS.sort_values()).save(tmp_path / "proof.npz")
    assert co.load(tmp_path / "proof.npz").cvar == pytest.approx(WEIGHTED.cvar)


def test_a_point_and_its_tail_weights_go_by_label():
    x, tail = pd.Series(PLAIN.weights), pd.Series(PLAIN.tail_weights, DAYS)
    assert co.certify(PLAIN.problem, x[::-1], tail.sort_values()).optimal


def test_rows_in_a_list_go_by_name():
    rows = [row[:: 1 if at % 2 else -1] for at, (_, row) in enumerate(LOSSES.iterrows())]
    found = co.minimize_cvar(rows, sample_weight=WEIGHTS.sort_values())
    assert found.weights == pytest.approx(WEIGHTED.weights)
    assert co.minimize_cvar([dict(row) for row in rows]).weights == pytest.approx(PLAIN.weights)
    with pytest.raises(ValueError, match=r"NaN at \[1, 1\], column 'b'"):
        co.cvar([{"a": 1, "b": 2}, {"a": 1}])
    with pytest.raises(ValueError, match=r"pandas.DataFrame\(X\)"):
        co.CVaRRegressor(l2=1).fit(rows, LOSSES.a)
    with pytest.raises(ValueError, match="no names is not known"):
        co.cvar([*rows, [0, 0, 0, 0]])
    with pytest.raises(ValueError, match=r"masked entries, the first at \[1, 0\]"):
        co.cvar(list(np.ma.masked_equal([[1, 2], [3, 4]], 3)))


ROWS = pd.DataFrame({"a": [1, 0], "b": [0, 1]})
LISTED = [pd.Series({"a": 1}, name="x"), pd.Series({"b": 1}, name="y")]


@pytest.mark.parametrize(
    ("matrix", "limits"),
    [
        (ROWS, pd.Series([0.2, 0.1], [1, 0])),
        (ROWS[::-1], pd.Series([0.1, 0.2])),
        (ROWS.set_axis(["x", "y"]), {"y": 0.2, "x": 0.1}),
        (ROWS.set_axis([("x", 1), ("x", 2)]), {("x", 2): 0.2, ("x", 1): 0.1}),
        (LISTED, {"y": 0.2, "x": 0.1}),
        (pl.DataFrame(ROWS.to_dict("list")), {"y": 0.1, "x": 0.2}),
    ],
)
def test_limits_are_paired_with_their_rows(matrix, limits):
    np.testing.assert_allclose(co.minimize_cvar(LOSSES, A_eq=matrix, b_eq=limits).x[:2], [0.1, 0.2])


@pytest.mark.parametrize(
    ("matrix", "limits"),
    [
        (np.eye(4)[:2], pd.Series([0.2, 0.1], [1, 0])),
        (pl.DataFrame(ROWS.to_dict("list")), pd.DataFrame([0.2, 0.1], [1, 0])),
        ([{"a": 1}, {"b": 1}], {1: 0.2, 0: 0.1}),
        (ROWS[::-1], [0.1, 0.2]),
        (LISTED, {"y": 0.2, "z": 0.1}),
    ],
)
def test_limits_that_cannot_be_paired(matrix, limits):
    with pytest.raises(ValueError, match="label"):
        co.minimize_cvar(LOSSES, A_ub=matrix, b_ub=limits)


def test_columns_of_limits_beside_variables_with_no_names():
    matrix = LOSSES.to_numpy()
    found = co.minimize_cvar(
        matrix, A_eq=pd.DataFrame([[1, 0, 0, 0]], columns=[3, 2, 1, 0]), b_eq=1
    )
    assert found.x[3] == pytest.approx(1)
    with pytest.raises(ValueError, match="no names to match them to"):
        co.minimize_cvar(matrix, A_ub=LOSSES[:1], b_ub=1, A_eq=LOSSES[NAMES[::-1]][:1], b_eq=0)
    with pytest.raises(ValueError, match="no names to match them to"):
        co.efficient_frontier(matrix, mean=-Linear(FORECAST[::-1]), A_ub=LOSSES[:1], b_ub=1)


def test_dask_frames_go_by_label():
    lazy = dd.from_pandas(LOSSES.assign(w=WEIGHTS), npartitions=3)
    mixed = lazy.sample(frac=1, random_state=0)
    settled = lazy.shuffle("w").persist()
    for losses, weights in (
        (lazy[NAMES], WEIGHTS.sort_values()),
        (mixed[NAMES], lazy.w),
        (settled[NAMES], settled.w),
        (LOSSES, mixed.w),
    ):
        found = co.cvar(losses, sample_weight=weights)
        np.testing.assert_allclose(found, co.cvar(LOSSES, sample_weight=WEIGHTS))
    with pytest.raises(ValueError, match="index of sample_weight"):
        co.minimize_cvar(lazy[NAMES], sample_weight=WEIGHTS.shift(1, freq="D"))
    with pytest.raises(ValueError, match="losses_from_prices"):
        co.minimize_cvar((1 - lazy[NAMES]).cumprod())


def test_a_dask_frame_that_is_yet_to_be_shuffled():
    lazy = dd.from_pandas(LOSSES.assign(w=WEIGHTS), npartitions=3)
    for shuffled in (lazy.shuffle("w"), lazy.sort_values("w")):
        for weights in (shuffled.w, WEIGHTS.to_numpy()):
            with pytest.raises(ValueError, match="persist"):
                co.minimize_cvar(shuffled[NAMES], sample_weight=weights)
    assert co.minimize_cvar(lazy.shuffle("w")[NAMES]).cvar == pytest.approx(PLAIN.cvar)


def test_some_columns_of_a_parquet_file(tmp_path):
    dd.from_pandas(LOSSES.assign(w=WEIGHTS), npartitions=4).to_parquet(tmp_path / "losses")
    lazy = dd.read_parquet(tmp_path / "losses")
    found = co.minimize_cvar(lazy[["c", "a"]], sample_weight=lazy.w)
    wanted = co.minimize_cvar(LOSSES[["c", "a"]], sample_weight=WEIGHTS)
    assert found.weights == pytest.approx(wanted.weights)


def test_sums_over_chunks_go_in_pairs():
    assert summed([0.1] * 2**14) == 0.1 * 2**14
