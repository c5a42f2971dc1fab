"""No rule sees a later row, through the rows' labels or through its limits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import cvar_opt as co
from cvar_opt.terms import CVaR, Linear, Mean, Quadratic

DAYS = pd.bdate_range("2021-01-04", periods=120)
L = pd.DataFrame(co.datasets.make_scenarios(120, 3, random_state=0) - 0.005, DAYS, list("abc"))
WEIGHTS = pd.Series(np.random.default_rng(0).uniform(0.5, 1, 120), DAYS)


def run(losses, rule, **options):
    return co.walk_forward(losses, rule, **{"window": 60, "step": 30} | options)


def least_cvar(past, held):
    return co.minimize_cvar(past, 0.9)


def best_mean(*limits):
    """With no budget, the positions grow until a cap binds, so they show its rows."""
    return co.CVaRPortfolio(mean_weight=1, budget=None, upper=3, subject_to=list(limits))


def test_dates_that_were_sorted_as_text():
    wanted, days = run(L, least_cvar), DAYS.strftime("%d-%b-%y")
    in_polars = pl.DataFrame({"day": list(days), **L.to_dict("list")}).sort("day")
    for losses in (L.set_axis(days).sort_index(), in_polars):
        backtest = run(losses, least_cvar)
        assert_allclose(backtest.losses, wanted.losses, atol=1e-12)
        assert list(backtest.dates) == list(days[60:])


@pytest.mark.parametrize("zones", [("Asia/Tokyo", "America/New_York"), ("UTC", "Europe/London")])
def test_two_time_zones_are_not_two_rows_a_day(zones):
    series = [
        L[name].tz_localize(zone).tz_convert("UTC") for name, zone in zip("ab", zones, strict=True)
    ]
    joined = pd.concat(series, axis=1, sort=True).assign(cash=0.0)
    with pytest.raises(ValueError, match=r"not in the same row.*time zones"):
        run(joined, least_cvar, max_gap=3)


CAP = 0.03
LIMITS = {
    "dated": lambda rows: CVaR(rows, 0.9) <= CAP,
    "newest first": lambda rows: CVaR(rows[::-1], 0.9) <= CAP,
    "text dates": lambda rows: CVaR(rows.set_axis(rows.index.strftime("%m/%d/%Y")), 0.9) <= CAP,
    "weights": lambda rows: CVaR(rows, 0.9, sample_weight=WEIGHTS[rows.index][::-1]) <= CAP,
    "offset": lambda rows: CVaR(co.LinearLoss(rows, offset=rows.b / 4), 0.9) <= CAP,
    "maximum": lambda rows: Mean(co.MaxLoss(rows, 0)) + CVaR(rows, 0.9) <= CAP,
    "array": lambda rows: CVaR(rows.to_numpy(), 0.9) <= CAP,
    "sparse": lambda rows: CVaR(sparse.csr_array(rows.to_numpy()), 0.9) <= CAP,
    "shuffled": lambda rows: CVaR(rows.sample(frac=1, random_state=0).to_numpy(), 0.9) <= CAP,
    "per cent": lambda rows: CVaR(100 * rows.reset_index(drop=True), 0.9) <= 100 * CAP,
}


@pytest.mark.parametrize("kind", LIMITS)
def test_a_limit_on_the_whole_table_is_cut_to_the_window(kind):
    limit = LIMITS[kind]
    wanted = run(L, lambda past, held: co.minimize(Mean(past), [limit(past)], lower=0, upper=3))
    assert not np.allclose(wanted.weights, run(L, best_mean()).weights, atol=0.01)
    model = best_mean(limit(L))
    assert_allclose(run(L, model).weights, wanted.weights, atol=1e-6)
    assert_allclose(
        run(L[:70].to_numpy() if kind == "array" else L[:70], model).weights,
        wanted.weights[:1],
        atol=1e-6,
    )
    inside = run(L, lambda past, held: clone(model).fit(past))
    assert_allclose(inside.weights, wanted.weights, atol=1e-6)


def test_a_negated_mean_is_taken_on_the_window():
    floor = -2 * L[:60].mean().min()
    wanted = run(L[:70], co.CVaRPortfolio(budget=None, subject_to=[Mean(L[:60]) <= -floor]))
    found = run(L[:70], co.CVaRPortfolio(budget=None, subject_to=[-Mean(L[:70]) >= floor]))
    assert_allclose(found.weights, wanted.weights, atol=1e-6)


@pytest.mark.parametrize("dates", [None, pd.bdate_range("2008-01-01", periods=120)])
def test_scenarios_from_elsewhere_or_from_before_are_kept_whole(dates):
    stress = pd.DataFrame(co.datasets.make_scenarios(120, 3, random_state=1), dates, L.columns)
    limit = CVaR(stress, 0.9) <= 1.02 * co.minimize_cvar(stress, 0.9).cvar
    for weights in run(L, best_mean(limit)).weights.to_numpy():
        assert limit.term(weights) == pytest.approx(limit.bound)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (best_mean(CVaR(L[100:]) <= 1), "none with any weight in the window"),
        (best_mean(Quadratic(252 * L.cov()) <= 1), "covariance of the whole"),
        (best_mean(Linear(L.mean()) <= 1), "mean of the whole"),
        (best_mean(Linear(16 * L.std()) <= 1), "volatility of the whole"),
        (best_mean(-Mean(L[:100]) >= -1), "Mean that is negated"),
        (
            lambda past, held: co.minimize(Mean(past), [CVaR(L) <= 1], lower=0, budget=1),
            "built on rows from 2021-03-29 or later",
        ),
    ],
)
def test_a_limit_that_cannot_be_cut_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        run(L, rule)


def test_a_search_at_each_rebalance_with_sector_limits_and_a_late_listing():
    losses = L.copy()
    losses.iloc[:20, 0] = np.nan
    limits = [Linear({"a": 1, "b": 1}) >= 0.6, CVaR(losses.fillna(0), 0.9) <= 0.05]
    model = co.CVaRPortfolio(0.9, upper={"a": 0.2}, subject_to=limits, fees=0.001)
    search = GridSearchCV(model, {"l2": [0.01]}, cv=TimeSeriesSplit(2), error_score="raise")
    tuned = run(losses, lambda past, held: search.fit(past, held=held).best_estimator_)
    assert_allclose(tuned.weights, run(losses, clone(model).set_params(l2=0.01)).weights, atol=1e-6)
    assert "_rebalance" not in vars(search.best_estimator_)
    with pytest.raises(ValueError, match="'a'"):  # outside a backtest, such a name may be a slip
        model.fit(L[["b", "c"]])


def test_a_clone_keeps_to_the_window_in_another_process():
    model, sent = best_mean(LIMITS["dated"](L)), []

    def rule(past, held):
        sent.append(pickle.dumps((clone(model), past)))
        return held

    run(L, rule)
    twin, past = pickle.loads(sent[0])
    assert_allclose(clone(twin).fit(past).weights_, run(L, model).weights.iloc[0], atol=1e-6)


def test_a_limit_on_the_assets_on_offer_may_stand_beside_one_on_all():
    losses = L.copy()
    losses.iloc[:20, 0] = np.nan

    def rule(past, held):
        limits = [Linear({"a": 1, "b": 1}) >= 0.6, CVaR(past) <= 1, Quadratic(past.cov()) <= 1]
        return co.CVaRPortfolio(subject_to=limits).fit(past)

    assert run(losses, rule).weights.iloc[0, 1] >= 0.6 - 1e-7


def test_round_scenarios_are_not_taken_for_the_tables_own_rows():
    losses = L[["a", "b"]].round(2)
    stress = co.datasets.make_scenarios(500, 2, random_state=1).round(2)
    limit = CVaR(stress, 0.9) <= CAP
    for weights in run(losses, best_mean(limit)).weights.to_numpy():
        assert limit.term(weights) == pytest.approx(CAP)


def test_the_covariance_of_a_table_with_a_late_listing_is_refused():
    late = L.assign(c=L.c.mask(np.arange(120) < 30))
    with pytest.raises(ValueError, match="covariance of the whole"):
        run(late, best_mean(Quadratic(late.cov()) <= 1))


def test_a_month_that_is_dated_by_its_first_day_is_not_known_then():
    first, last = (
        run(L, best_mean(CVaR(L.resample(rule).sum() + 0.2, 0) <= 0.1), window=50).weights
        for rule in ("MS", "ME")
    )
    assert_allclose(first, last, atol=1e-9)
