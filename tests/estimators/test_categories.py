import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from cvar_opt import ForecastPolicy, PlugInPolicy

rng = np.random.default_rng(0)
JOB, CODE = rng.choice(["Clerk", "Coal miner", "Pilot"], 150), rng.choice([7, 20, 31], 150)
AMOUNT = rng.uniform(1, 5, 150).round(2)
BAD = rng.random(150) < 0.1 + 0.4 * (JOB == "Coal miner") + 0.4 * (CODE == 20)
X = pd.DataFrame({"job": JOB, "code": pd.Categorical(CODE), "amount": AMOUNT}, rng.permutation(150))
COSTS = np.column_stack([AMOUNT * BAD, np.ones(150)])
ENCODED = make_pipeline(
    make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0, 1])), LogisticRegression()
)


@pytest.fixture(scope="module", params=["default", "own classifier", "plug-in"])
def rule(request):
    if request.param == "plug-in":
        return PlugInPolicy(ENCODED, [[0, 1], [3, 1]], mean_weight=1).fit(X, BAD)
    classifier = None if request.param == "default" else ENCODED
    return ForecastPolicy(classifier, mean_weight=1, cv=2).fit(X, COSTS)


SHOUTED = {"job": np.char.upper(JOB).tolist(), "code": CODE.astype(str).tolist(), "amount": AMOUNT}


@pytest.mark.parametrize(
    "new",
    [
        X.assign(job=" " + X["job"].str.lower().str.replace(" ", "  ")),
        X.assign(job=X["job"].str.upper().astype("category"), code=CODE * 1.0),
        X.assign(code=(CODE * 1.0).astype(str), amount=AMOUNT.astype(str)),
        X.assign(code=pd.Categorical(CODE, [31, 99, 7, 20])),
        pl.DataFrame(SHOUTED),
        pl.DataFrame(SHOUTED).cast({"job": pl.Categorical}),
    ],
)
def test_another_spelling_gives_the_same_forecast(rule, new):
    before = new.to_numpy().copy()
    assert_allclose(rule.decision_function(new), rule.decision_function(X))
    assert_array_equal(new.to_numpy(), before)


@pytest.mark.parametrize(
    "form",
    [
        pa.table,
        lambda columns: pd.Series(columns["job"]),
        lambda columns: list(zip(*columns.values(), strict=True)),
    ],
)
def test_tables_and_lists_are_respelt_too(form):
    plain = {"job": JOB.tolist(), "amount": AMOUNT}
    policy = ForecastPolicy(cv=2).fit(form(plain), COSTS)
    shouted = form(plain | {"job": SHOUTED["job"]})
    assert_allclose(policy.outcome_proba(shouted), policy.outcome_proba(form(plain)))


def test_another_vocabulary_is_refused_but_a_new_value_now_and_then_is_not(rule):
    message = r"'job' of X holds categories that fit never saw.*'P'"
    is_own = isinstance(rule, PlugInPolicy)  # only the user's classifier reads the column
    with pytest.warns(match=message) if is_own else pytest.raises(ValueError, match=message):
        rule.predict(X.assign(job=X["job"].str[0]))
    with pytest.warns(UserWarning, match=r"never saw.*'Diver'"):
        rule.predict(X.replace("Pilot", "Diver"))
    assert len(rule.predict(X.assign(job=["Diver", *JOB[1:]]))) == 150


def test_stray_spaces_a_slip_and_numbers_as_text_do_not_change_a_fit():
    jobs = [job + " " * (row % 2) for row, job in enumerate(JOB)]
    untidy = X.assign(job=[jobs[0].upper(), *jobs[1:]], amount=AMOUNT.astype(str))
    first, second = (ForecastPolicy(cv=2).fit(each, COSTS) for each in (X, untidy))
    assert_allclose(second.decision_function(X), first.decision_function(X))
    with pytest.raises(ValueError, match=r"'amount' of X must hold numbers.*'[?]'"):
        first.fit(untidy.assign(amount=["?", *untidy["amount"][1:]]), COSTS)


def test_categories_that_differ_only_in_case_stay_apart():
    grades = pd.DataFrame({"grade": np.where(BAD, "ab", "AB")})
    policy = ForecastPolicy(mean_weight=1, cv=2).fit(grades, COSTS)
    assert policy.predict(pd.DataFrame({"grade": ["AB", "ab "]})).tolist() == [0, 1]
    with pytest.raises(ValueError, match="'Ab', which could be any of the categories"):
        policy.predict(pd.DataFrame({"grade": ["Ab"]}))


def test_the_groups_of_a_rate_gap_are_matched_in_the_same_way():
    policy = ForecastPolicy(mean_weight=1, cv=2, max_rate_gap=0.2)
    policy.fit(X, COSTS, groups=[job + " " * (row % 2) for row, job in enumerate(JOB)])
    totals = [policy.explain(X, groups=each).total for each in (JOB, SHOUTED["job"])]
    assert_array_equal(*totals)
    with pytest.raises(ValueError, match=r"groups holds.*Diver"):
        policy.predict(X[:1], groups=["Diver"])
