"""`CVaRPortfolio`, alone, in scikit-learn and in `walk_forward`."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvar_opt as co
from cvar_opt._portfolio.backtest import mandate
from cvar_opt.terms import Absolute, Linear

NAMES = list("abcde")
LOSSES = pd.DataFrame(
    co.datasets.make_scenarios(200, 5, random_state=0),
    pd.bdate_range("2020-01-01", periods=200),
    NAMES,
)
HELD = pd.Series([0.1, 0.4, 0.3, 0.0, 0.2], NAMES)
OTHER_WORDS = (
    "check_complex_data",
    "check_dtype_object",
    "check_estimators_empty_data_messages",
    "check_fit2d_predict1d",
)


@parametrize_with_checks(
    [co.CVaRPortfolio()],
    expected_failed_checks=lambda _: dict.fromkeys(OTHER_WORDS, "refused in the package's words"),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_minimize_cvar():
    options = {"mean_weight": 0.3, "l2": 0.01, "lower": {"b": -0.1, "c": None}, "budget": 0.9}
    options["upper"], weights = {"d": 0.3}, np.linspace(0, 1, 200)
    model = co.CVaRPortfolio(0.9, **options).fit(LOSSES, sample_weight=weights)
    wanted = co.minimize_cvar(LOSSES, 0.9, sample_weight=weights, **options)
    assert model.named_weights_ == pytest.approx(wanted.weights, abs=1e-9)
    assert model.certificate_.optimal
    assert model.score(LOSSES, sample_weight=weights) == pytest.approx(
        -0.3 * wanted.mean - 0.7 * wanted.cvar
    )


@pytest.mark.parametrize("fees", [0.002, np.array([0.001, 0.02, 0.0, 0.004, 0.002])])
@pytest.mark.parametrize("max_turnover", [None, 0.25])
def test_fees_and_limits_agree_with_cvxpy(fees, max_turnover):
    model = co.CVaRPortfolio(
        0.9, fees=fees, max_turnover=max_turnover, subject_to=[Linear({"c": 1, "b": 1}) >= 0.65]
    ).fit(LOSSES, held=HELD[::-1])
    x = cp.Variable(5, nonneg=True)
    trades = cp.abs(x - HELD.to_numpy())
    objective = cp.sum_largest(LOSSES.to_numpy() @ x, 20) / 20 + cp.sum(cp.multiply(fees, trades))
    limits = [cp.sum(x) == 1, x[1] + x[2] >= 0.65, cp.sum(trades) <= (max_turnover or 2)]
    value = cp.Problem(cp.Minimize(100 * objective), limits).solve(solver="HIGHS") / 100
    assert model.certificate_.objective == pytest.approx(value, rel=1e-7)
    assert_allclose(model.weights_, x.value, atol=1e-6)


def test_the_turnover_limit_waits_until_something_is_held():
    free = co.CVaRPortfolio().fit(LOSSES).weights_
    assert_allclose(co.CVaRPortfolio(max_turnover=0.1).fit(LOSSES).weights_, free)
    nearly = HELD * (1 - 1e-9)
    still = co.CVaRPortfolio(max_turnover=0).fit(LOSSES, held=nearly)
    assert_allclose(still.weights_, HELD, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "forced"),
    [
        ({"budget": 1.3}, 0.3),
        ({"upper": 0.4, "max_assets": 3}, 0.2),
        ({"upper": 0.25}, 0.4),
        ({"upper": 0.25, "budget": None}, 0.2),
        ({"subject_to": [Linear({"d": 1}) >= 0.35]}, 0.7),
    ],
)
def test_a_turnover_limit_that_cannot_be_met_says_what_is_needed(options, forced):
    with pytest.raises(co.InfeasibleError, match=rf"force a turnover of {forced}\."):
        co.CVaRPortfolio(max_turnover=0.1, **options).fit(LOSSES, held=HELD)
    model = co.CVaRPortfolio(max_turnover=forced, **options).fit(LOSSES, held=HELD)
    assert np.abs(model.weights_ - HELD).sum() == pytest.approx(forced)


def test_limits_that_no_trade_can_meet_are_an_error():
    model = co.CVaRPortfolio(max_turnover=0.1, subject_to={"much d": Linear({"d": 1}) >= 1.5})
    with pytest.raises(co.InfeasibleError, match="much d"):
        model.fit(LOSSES, held=HELD)


def test_predict_goes_by_name_and_keeps_the_dates():
    model = co.CVaRPortfolio(upper=0.4).fit(LOSSES)
    wanted = LOSSES.to_numpy() @ model.weights_
    predicted = model.predict(LOSSES[NAMES[::-1]])
    assert predicted.index.equals(LOSSES.index)
    assert_allclose(predicted, wanted)
    assert_allclose(model.predict(LOSSES.to_numpy().tolist()), wanted)
    assert model.score(LOSSES) == pytest.approx(-np.sort(wanted)[-10:].mean())
    assert list(model.feature_names_in_) == list(model.named_weights_) == NAMES
    with pytest.raises(ValueError, match=r"lacks \['a'\] and adds \['z'\]"):
        model.predict(LOSSES.rename(columns={"a": "z"}))
    assert not hasattr(model.fit(LOSSES.to_numpy()), "feature_names_in_")
    with pytest.raises(NotFittedError):
        _ = clone(model).named_weights_


def test_rows_of_zero_weight_may_be_missing():
    losses, weights = LOSSES.copy(), np.arange(200) >= 50
    losses.iloc[:50, 0] = np.nan
    model = co.CVaRPortfolio(0.9).fit(losses, sample_weight=weights)
    wanted = co.minimize_cvar(LOSSES.iloc[50:], 0.9)
    assert model.score(losses, sample_weight=weights) == pytest.approx(-wanted.cvar)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.float32, sparse.csr_array, np.flipud])
def test_any_container_gives_the_same(convert):
    losses = (1000 * LOSSES.to_numpy()).astype(int)
    model = co.CVaRPortfolio().fit(convert(losses))
    assert_allclose(model.weights_, co.minimize_cvar(losses).x, atol=1e-6)


def test_a_pickle_holds_no_data_and_a_clone_keeps_its_limits():
    model = co.CVaRPortfolio(subject_to={"a": Linear({"a": 1}) >= 0.5}).fit(LOSSES)
    assert_array_equal(clone(model).fit(LOSSES).weights_, model.weights_)
    assert pickle.loads(pickle.dumps(model)).predict(LOSSES).equals(model.predict(LOSSES))
    stored = pickle.dumps(co.CVaRPortfolio().fit(LOSSES))
    assert len(stored) < LOSSES.to_numpy().nbytes / 4
    assert b"pandas" not in stored


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_over_time_with_holdings(routing):
    ridges, splits = [0.0, 0.1], TimeSeriesSplit(2)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = co.CVaRPortfolio(0.8, fees=0.002)
        model = model.set_fit_request(held=True) if routing else model
        search = GridSearchCV(model, {"l2": ridges}, cv=splits).fit(LOSSES, held=HELD)
    for fold, (train, test) in enumerate(splits.split(LOSSES)):
        for ridge, score in zip(ridges, search.cv_results_[f"split{fold}_test_score"], strict=True):
            fitted = co.CVaRPortfolio(0.8, fees=0.002, l2=ridge).fit(LOSSES.iloc[train], held=HELD)
            assert score == pytest.approx(-co.cvar(LOSSES.iloc[test] @ fitted.weights_, 0.8))


def test_a_pipeline_passes_the_names_on():
    holed = LOSSES.mask(LOSSES > 0.05)
    imputer = SimpleImputer(strategy="constant").set_output(transform="pandas")
    pipeline = make_pipeline(imputer, co.CVaRPortfolio(upper={"d": 0.1})).fit(holed)
    wanted = co.minimize_cvar(holed.fillna(0), upper={"d": 0.1})
    assert pipeline.score(holed) == pytest.approx(-wanted.cvar)


@pytest.fixture
def starts(monkeypatch):
    """The warm start of each solve."""
    found, read_start = [], mandate.read_start

    def recorded(problem, guess, settings):
        found.append(guess)
        return read_start(problem, guess, settings)

    monkeypatch.setattr(mandate, "read_start", recorded)
    return found


def test_a_warm_start_follows_the_names(starts):
    model = co.CVaRPortfolio(upper=0.4, warm_start=True).fit(LOSSES[["a", "b", "c", "d"]])
    before, later = model.named_weights_, LOSSES[["e", "d", "a"]]
    model.fit(later)
    assert_array_equal(starts[1], [0, before["d"], before["a"]])
    warm = model.weights_
    assert_allclose(model.set_params(warm_start=False).fit(later).weights_, warm, atol=1e-6)
    assert starts[0] is starts[2] is None


def test_a_walk_under_fees_starts_from_the_holdings_and_leaves_the_estimator_unfitted(starts):
    model = co.CVaRPortfolio(fees=1e-4)
    backtest = co.walk_forward(LOSSES, model, window=100, step=50)
    assert starts[0] is None
    assert np.abs(backtest.weights.iloc[1] - starts[1]).sum() == backtest.turnover.iloc[1]
    assert not hasattr(model, "weights_")


@pytest.mark.parametrize("named", [True, False])
def test_in_a_walk_its_arguments_may_refer_to_assets_that_are_not_on_offer(named):
    losses = LOSSES.copy()
    losses.iloc[:70, 0], losses.iloc[130:, 2] = np.nan, np.nan
    lower, fees = pd.Series([0.1, 0, 0.05, 0, 0], NAMES), HELD / 100
    group = pd.Series([1.0, 0, 0, 1, 0], NAMES)

    def model_for(pick):
        limits = [Linear(pick(group)) <= 0.4]
        return co.CVaRPortfolio(
            0.8, lower=pick(lower), fees=pick(fees), subject_to=limits, max_turnover=0.3
        )

    def by_hand(past, held):
        return model_for(lambda values: values[past.columns]).fit(past, held=held)

    convert = (lambda values: values) if named else np.array
    backtest = co.walk_forward(convert(losses), model_for(convert), window=60, step=20)
    wanted = co.walk_forward(losses, by_hand, window=60, step=20)
    assert_allclose(backtest.weights, wanted.weights, atol=1e-6)
    assert_array_equal(np.asarray(backtest.weights)[:, 0] > 0, [0, 0, 0, 0, 1, 1, 1])
    assert all(certificate.optimal for certificate in backtest.certificates)


def test_a_walk_runs_the_fit_of_a_subclass():
    class Recent(co.CVaRPortfolio):
        def fit(self, losses, held=None):
            return super().fit(losses.tail(50), held=held)

    backtest = co.walk_forward(LOSSES, Recent(0.8, fees=0.001), window=100, step=50)
    wanted = co.walk_forward(LOSSES[50:], co.CVaRPortfolio(0.8, fees=0.001), window=50, step=50)
    assert_allclose(backtest.weights, wanted.weights, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 95}, r"pass 0\.95"),
        ({"mean_weight": 2}, "mean_weight must lie between 0 and 1"),
        ({"l2": -1}, "l2 must be at least 0"),
        ({"fees": -1}, "fees must be at least 0"),
        ({"max_turnover": -1}, "max_turnover must be at least 0"),
        ({"budget": "all"}, "budget must be a finite number"),
        ({"lower": {"z": 0}}, "lower names 'z'"),
        ({"upper": [1, 1]}, "upper has shape"),
        ({"subject_to": [0.2]}, r"subject_to\[0\] must be a limit"),
        ({"subject_to": {"max_turnover": Absolute() <= 2}}, "Use another key"),
        ({"solver": "best"}, "solver must be one of"),
        ({"tol": 0}, "tol must be above 0"),
        ({"time_limit": 0}, "time_limit must be above 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        co.CVaRPortfolio(**options).fit(LOSSES)


@pytest.mark.parametrize("losses", [[[1j]], [[{}]], np.empty((3, 0)), [1, 2], [[np.nan]]])
def test_bad_losses_are_named(losses):
    for method in (co.CVaRPortfolio().fit, co.CVaRPortfolio().fit([[1]]).predict):
        with pytest.raises(ValueError, match=r"^losses "):
            method(losses)
