"""Labels are matched, or a clash is named, at every entry point."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import cvar_opt as co
from cvar_opt._model.losses.squared import SquaredLoss
from cvar_opt.terms import CVaR, Linear, Mean

N = 60
DATES = pd.date_range("2020-01-01", periods=N)
LOSSES = pd.DataFrame(co.datasets.make_scenarios(N, 3, random_state=0), DATES, list("abc"))
LOSSES -= LOSSES.mean() + 0.001
ONES = pd.Series(1.0, DATES)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)), DATES, ["u", "v"])
CLASSES = (X.u > 0).astype(int)
COSTS = co.cost_table(CLASSES, fp_cost=1, fn_cost=3, actions=["wait", "act"])
LIBRARIES = {"polars": pl.DataFrame, "pyarrow": pa.table}

ON_LOSSES = {
    "minimize_cvar": lambda losses, **w: co.minimize_cvar(losses, **w).x,
    "minimize": lambda losses, **w: co.minimize(CVaR(losses, **w), lower=0, budget=1).x,
    "Mean": lambda losses, **w: Mean(losses, **w)([1, 2, 3]),
    "maximize_ratio": lambda losses, **w: co.maximize_ratio(losses, **w).x,
    "risk_parity": lambda losses, **w: co.risk_parity(losses, **w).x,
    "frontier": lambda losses, **w: co.efficient_frontier(losses, n_points=2, **w)[0].x,
    "CVaRPortfolio": lambda losses, **w: co.CVaRPortfolio().fit(losses, **w).weights_,
    "MaxLoss": lambda losses, **w: co.minimize_cvar(co.MaxLoss(losses, 0), **w).objective,
    "cvar": co.cvar,
    "compare": lambda losses, **w: co.compare(losses, 0.5, n_resamples=200, **w) and 0,
}
UNWEIGHTED = {
    "cvar_bound": lambda losses: co.cvar_bound(losses, max_loss=100),
    "walk_forward": lambda losses: (
        co.walk_forward(
            losses, lambda past, held: co.minimize_cvar(past), window=40, step=10
        ).losses
    ),
}
EVERYWHERE = ON_LOSSES | UNWEIGHTED
ESTIMATORS = {
    "policy": (co.CVaRPolicy(0.5, l2=0.1, surrogate="margin"), COSTS),
    "regressor": (co.CVaRRegressor(0.5, l2=0.1), X.u + X.v**2),
    "classifier": (co.CVaRClassifier(0.5, l2=0.1), CLASSES),
    "plug-in": (co.PlugInPolicy(LogisticRegression(C=100), [[0, 1], [3, 0]]), CLASSES),
    "forecast": (co.ForecastPolicy(LogisticRegression(), cv=2), COSTS),
    "wrapper": (co.baselines.CostProportionate(LogisticRegression()), COSTS),
}


def converted(frame, library):
    return LIBRARIES[library]({name: column.to_numpy() for name, column in frame.items()})


@pytest.mark.parametrize("kind", ["ub", "eq"])
@pytest.mark.parametrize("as_row", [False, True])
def test_a_frame_of_limits_is_matched_by_label_and_gaps_are_zeros(kind, as_row):
    matrix = pd.DataFrame([{"a": 1}, {"b": 1}], index=["first", "second"])
    limits = pd.DataFrame({"most": [0.02, 0.01]}, index=["second", "first"])
    given = {f"A_{kind}": matrix, f"b_{kind}": limits.T if as_row else limits}
    solution = co.minimize(CVaR(LOSSES) - Linear({"a": 1, "b": 1}), lower=0, budget=1, **given)
    np.testing.assert_allclose(solution.x, [0.01, 0.02, 0.97], atol=1e-7)
    assert matrix.isna().sum().sum() == 2


def test_a_frame_of_limits_with_other_labels_is_refused():
    matrix = pd.DataFrame([{"a": 1}, {"b": 1}], index=["first", "second"])
    with pytest.raises(ValueError, match="only b_eq has 'x', 'y'"):
        co.minimize_cvar(LOSSES, A_eq=matrix, b_eq=pd.DataFrame([0.1, 0.2], ["x", "y"]))


def test_a_limit_of_nothing_but_gaps_is_refused():
    with pytest.raises(ValueError, match="row 1, column 'a'"):
        co.minimize_cvar(LOSSES, A_ub=pd.DataFrame([{"a": 1}, {}]), b_ub=[1, 1])


@pytest.mark.parametrize(
    "build",
    [co.LinearLoss, lambda a, b: co.LinearLoss(a) + b, co.MaxLoss],
    ids=["offset", "sum", "max"],
)
def test_an_offset_goes_by_label(build):
    found = build(LOSSES, -LOSSES.a[::-1])([1, 0, 0])
    np.testing.assert_array_equal(found, build(LOSSES, -LOSSES.a.to_numpy())([1, 0, 0]))
    with pytest.raises(ValueError, match=r"index.* has 2020-03-01, and only .* has 2020-01-01"):
        build(LOSSES, -LOSSES.a.shift(1, freq="D"))


@pytest.mark.parametrize("entry", ON_LOSSES)
def test_weights_go_by_label(entry):
    weights = pd.Series(np.arange(1.0, N + 1), DATES)
    losses = LOSSES - np.average(LOSSES, axis=0, weights=weights) - 0.001
    wanted = ON_LOSSES[entry](losses, sample_weight=weights.to_numpy())
    np.testing.assert_array_equal(ON_LOSSES[entry](losses, sample_weight=weights[::-1]), wanted)
    with pytest.raises(ValueError, match="index of sample_weight does not match"):
        ON_LOSSES[entry](losses, sample_weight=weights.shift(1, freq="D"))


def test_indexes_that_say_nothing_or_the_same_are_silent():
    assert co.cvar(LOSSES.a, sample_weight=pd.Series(np.ones(N))) == co.cvar(LOSSES.a)
    utc = LOSSES.a.tz_localize("UTC")
    assert co.cvar(utc, sample_weight=utc.tz_convert("Asia/Tokyo") * 0 + 1) == co.cvar(utc)


@pytest.mark.parametrize(
    ("loss", "target"),
    [(co.MarginLoss, COSTS), (co.SimplexHingeLoss, COSTS), (SquaredLoss, X.u + X.v**2)],
)
def test_the_target_of_a_loss_goes_by_label(loss, target):
    x = np.array([0.3, -0.2, 0.1])
    np.testing.assert_array_equal(loss(X, target[::-1])(x), loss(X, target)(x))
    weights = pd.Series(np.arange(N), DATES)
    wanted = Mean(loss(X, target), sample_weight=weights)(x)
    assert Mean(loss(X.to_numpy(), target), sample_weight=weights[::-1])(x) == wanted


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_refuse_masked_features_and_name_a_gap(name):
    model, y = ESTIMATORS[name]
    masked = np.ma.masked_greater(X.to_numpy(), 1)
    with pytest.raises(ValueError, match="X has masked entries"):
        model.fit(masked, y)
    model.fit(np.ma.array(X.to_numpy()), y)
    with pytest.raises(ValueError, match="X has masked entries"):
        model.predict(masked)
    if name not in ("wrapper", "forecast"):  # which leave a gap to the estimator inside
        with pytest.raises(ValueError, match="row 2020-01-04, column 'v'"):
            model.fit(X.assign(v=X.v.mask(DATES[3] == DATES)), y)
    with pytest.raises(ValueError, match="X has the column 'Unnamed: 0'"):
        model.fit(X.assign(**{"Unnamed: 0": range(N)}), y)


@pytest.mark.parametrize(("y", "labels"), [([1, 2, 3], None), ([0, 1, 1], [1, 0])])
def test_labels_that_are_positions_of_other_columns(y, labels):
    matrix = 1 - np.eye(len(set(y)))
    with pytest.raises(ValueError, match="the decision 1 would mean column 1, not column 0"):
        co.cost_table(y, matrix, labels=labels)
    table = co.cost_table(y, matrix, labels=labels, actions=labels or y)
    assert co.realized_costs([*y[:2], y[2] - 1], table).tolist() == [0, 0, 1]


LEVELS = ["low", "mid", "high"]


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(LEVELS, LEVELS, ordered=True),
        pd.Series(pd.Categorical(LEVELS, LEVELS, ordered=True)),
        pl.Series(LEVELS, dtype=pl.Enum(LEVELS)),
    ],
)
def test_ordered_categories_beside_a_bare_matrix(y):
    matrix = [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(ValueError, match=r"categories are in the order \['low', 'mid'"):
        co.cost_table(y, matrix)
    assert co.cost_table(y, matrix, labels=LEVELS).tolist() == matrix


def test_the_positive_class_is_named():
    y, costs = ["fraud", "legit"], {"fn_cost": 500, "fp_cost": 5}
    with pytest.raises(ValueError, match="pos_label='fraud' or pos_label='legit'"):
        co.cost_table(y, **costs)
    for told in ({"pos_label": "fraud"}, {"labels": ["legit", "fraud"]}):
        assert co.cost_table(y, **costs, **told).tolist() == [[500, 0], [0, 5]]
    for told in ({"pos_label": "Fraud"}, {"pos_label": "fraud", "labels": y}):
        with pytest.raises(ValueError, match="pos_label is"):
            co.cost_table(y, **costs, **told)
    with pytest.raises(ValueError, match="is for tp_cost"):
        co.cost_table(y, np.eye(2), pos_label="fraud")


@pytest.mark.parametrize("entry", ["minimize_cvar", "minimize", "CVaRPortfolio", *UNWEIGHTED])
def test_row_numbers_from_a_csv(entry):
    returns = pd.read_csv(io.StringIO((-LOSSES).reset_index(drop=True).to_csv()))
    with pytest.raises(ValueError, match="column 'Unnamed: 0', which looks like row numbers"):
        EVERYWHERE[entry](-returns)


def test_row_numbers_under_any_name():
    with pytest.raises(ValueError, match="column 'n'"):
        co.minimize_cvar(LOSSES.assign(n=-np.arange(1, N + 1)))
    for fit in (co.MarginLoss, ESTIMATORS["policy"][0].fit):
        with pytest.raises(ValueError, match="column 'id'"):
            fit(X, COSTS.assign(id=range(N)))
    co.minimize_cvar(LOSSES.assign(count=np.arange(N) % 7))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("entry", EVERYWHERE)
def test_every_library_gives_the_same(entry, library):
    found = EVERYWHERE[entry](converted(LOSSES, library))
    np.testing.assert_allclose(found, EVERYWHERE[entry](LOSSES), atol=1e-9)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_keeps_its_names(library):
    make = LIBRARIES[library]
    found = co.minimize_cvar(converted(LOSSES, library), A_eq=make({"c": [1]}), b_eq=[0.9])
    assert found.weights["c"] == pytest.approx(0.9)
    table = co.cost_table([0, 1, 1], matrix := make({"wait": [0, 5], "act": [1, 0]}))
    assert type(table) is type(matrix)
    assert co.realized_costs(["act", "wait", "act"], table).tolist() == [1, 5, 0]
    for model, y in ESTIMATORS.values():
        wanted = model.fit(X, y).predict(X)
        features, y = converted(X, library), converted(y, library) if y.ndim == 2 else y
        assert model.fit(features, y).predict(features).tolist() == pytest.approx(wanted.tolist())
    dated = converted(LOSSES[::-1].reset_index(names="day"), library)
    walk = UNWEIGHTED["walk_forward"]
    np.testing.assert_allclose(walk(dated), walk(LOSSES))
    with pytest.raises(ValueError, match="date or time column 'day'"):
        co.minimize_cvar(dated)
    with pytest.raises(ValueError, match=r"NaN at \[1, 0\], column 'a'"):
        co.minimize_cvar(make({"a": [True, None], "b": [1.5, 2]}))


@pytest.mark.parametrize("entry", sorted(EVERYWHERE.keys() - {"cvar", "walk_forward"}))
def test_nan_is_located_by_its_labels(entry):
    with pytest.raises(ValueError, match=r"NaN at \[3, 1\], row 2020-01-04, column 'b'"):
        EVERYWHERE[entry](LOSSES.assign(b=LOSSES.b.mask(DATES[3] == DATES)))


def test_the_cells_of_a_confusion_matrix_are_no_actions():
    cells = pd.DataFrame({"FP": 1.0, "FN": 5.0, "TP": 0.0, "TN": 0.0}, DATES)
    with pytest.raises(ValueError, match=r"read as actions.*cost_table"):
        ESTIMATORS["wrapper"][0].fit(X, cells)


@pytest.mark.parametrize("entry", sorted(EVERYWHERE.keys() - {"MaxLoss"}))
def test_a_function_as_losses(entry):
    with pytest.raises(ValueError, match=r"got the function.*Call it"):
        EVERYWHERE[entry](lambda x: x)


def test_a_regression_target_points_to_the_regressor():
    with pytest.raises(ValueError, match="CVaRRegressor"):
        co.CVaRPolicy().fit(X, X.u)
    with pytest.raises(ValueError, match="CVaRRegressor"):
        co.cost_table(X.u, fp_cost=1)


def test_the_plug_in_names_the_remedy():
    classifier = LogisticRegression()
    with pytest.raises(ValueError, match="CVaRRegressor"):
        co.PlugInPolicy(classifier, np.eye(2)).fit(X, X.u)
    with pytest.raises(ValueError, match=r"Pass a function costs\(X\)"):
        co.PlugInPolicy(classifier, np.ones((N, 2, 2))).fit(X, CLASSES)
    y, matrix = pd.cut(X.u, 3, labels=LEVELS), 1 - np.eye(3)
    with pytest.raises(ValueError, match="categories are in the order"):
        co.PlugInPolicy(classifier, matrix, cv=2).fit(X, y)
    co.PlugInPolicy(classifier, pd.DataFrame(matrix, LEVELS), cv=2).fit(X, y)


def test_plain_input_loads_no_library_of_frames():
    code = (
        "import sys, numpy as np, cvar_opt as co; L = np.eye(3);"
        "co.minimize_cvar(co.LinearLoss(L, L[0]), sample_weight=L[0] + 1, A_ub=L, b_ub=[1] * 3);"
        "co.cvar([1, 2]); print({'narwhals', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
