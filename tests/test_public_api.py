"""The public names and signatures are promised, and their docstrings cover them all.

`stored/signatures.txt` is the promise. Add to it when a name or a keyword is added.
"""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.dummy import DummyClassifier

import cvar_opt as co
from docs._ext import reference

ROOT = Path(__file__).parents[1]
PACKAGES = [co, co.baselines, co.datasets, co.imbalanced, co.plots]
MODULES = [*PACKAGES, co.terms]
PUBLIC = {
    f"{module.__name__}.{name}".removeprefix("cvar_opt."): getattr(module, name)
    for module in MODULES
    for name in module.__all__
}
RESULTS = co.Certificate, co.Solution, co.imbalanced.SearchResult  # users never build these


def signature(function):
    """Write the names, kinds and defaults of the parameters, without `self` or annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"').replace("e-0", "e-")


def members(cls):
    """Return the fields, properties and methods that the package gives a class."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    fields = [field for field in fields if field.name[0] != "_"]
    found = dict.fromkeys([*getattr(cls, "_fields", ()), *(field.name for field in fields)], "")
    for base in reversed(cls.__mro__):
        for name, value in vars(base).items() if base.__module__.startswith("cvar_opt") else ():
            if name[0] == "_" and name != "__call__":
                continue
            method = getattr(cls, name)  # through any descriptor, such as `available_if`
            if inspect.isroutine(method) and method.__module__.startswith("cvar_opt"):
                found[name] = signature(method)
            elif isinstance(value, property):
                found[name] = ""
    return {name: found[name] for name in sorted(found) if name[0] != "_" or name == "__call__"}


def heading(name, value):
    if inspect.ismodule(value) or value in RESULTS:
        return name
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"{name}: {value.__base__.__name__}"
    return name + signature(value)


@pytest.fixture(scope="module")
def classes():
    """The public classes, and those that users meet only as results, by how they are reached."""
    X, costs = [[0], [1], [2], [3]], [[4, 0], [0, 2], [0, 0], [0, 0]]
    frontier = co.efficient_frontier(costs, 0.75, n_points=2)
    stalled = co.baselines.alternate(frontier[0].problem)
    comparison = co.compare(np.arange(50), 0.5, n_resamples=20)
    plug_in = co.PlugInPolicy(DummyClassifier(), 1 - np.eye(2)).fit(X, [0, 0, 1, 1])
    results = {
        "Problem.limits[key]": co.terms.Absolute() <= 1,
        "Problem.terms": co.terms.Absolute() + 1,
        "Solution.limit_table()": frontier[0].limit_table(),
        "Solution.history[0]": frontier[0].history[0],
        "baselines.alternate()": stalled,
        "baselines.alternate().rounds[0]": stalled.rounds[0],
        "compare()": comparison,
        "compare().estimates[0]": comparison.estimates[0],
        "decide_book()": co.decide_book(plug_in, X, n_scenarios=400),
        "efficient_frontier()": frontier,
        "logged_costs()": co.logged_costs([0, 1], [0, 0], propensity=0.5),
        "maximize_ratio()": co.maximize_ratio(costs, 0.75, expected_returns=[3, 2]),
        "rule_frontier()": co.rule_frontier(
            co.CVaRAllocator(l2=1), X, costs, cv=2, mean_weights=[0]
        ),
        "PlugInPolicy.explain()": plug_in.explain(X),
        "solve_cvxpy()": co.solve_cvxpy(co.to_cvxpy(frontier[0].problem).problem),
        "to_cvxpy()": co.to_cvxpy(frontier[0].problem),
        "walk_forward()": co.walk_forward(np.eye(3) / 9, co.CVaRPortfolio(), window=2, step=1),
    }
    network = co.imbalanced.ExpectedCostMLP(n_epochs=1)
    for model in (
        co.CVaREnsemble(n_rounds=0),
        co.baselines.BoostingAllocator(),
        co.baselines.CostProportionate(network),
        co.baselines.CostSensitivePerceptron(),
        co.baselines.MetaRisk(),
    ):
        results[f"{type(model).__name__}.history_[0]"] = model.fit(X, costs).history_[0]
    named = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
    kinds = {name: type(result).__mro__ for name, result in results.items()}
    return named | {name: own[own[0].__name__[0] == "_"] for name, own in kinds.items()}


def surface(classes):
    lines = [heading(name, value) for name, value in PUBLIC.items()]
    for name, cls in classes.items():
        lines += [f"{name}.{member}{rest}" for member, rest in members(cls).items()]
    return sorted(lines)


def test_names_and_signatures_are_as_promised(classes):
    assert surface(classes) == (ROOT / "tests/stored/signatures.txt").read_text().splitlines()


def described(value, *sections):
    """Return the names that have an entry in these sections of a docstring."""
    docstring = NumpyDocString(inspect.getdoc(value) or "")
    entries = [entry for section in sections for entry in docstring[section]]
    return {name.strip(" *") for entry in entries for name in entry.name.split(",")}


def test_every_parameter_is_documented_and_no_other(classes):
    callables = {
        name: value
        for name, value in PUBLIC.items()
        if heading(name, value).endswith(")") and not dataclasses.is_dataclass(value)
    }
    for name, cls in classes.items():
        methods = [member for member, rest in members(cls).items() if rest]
        callables |= {f"{name}.{member}": getattr(cls, member) for member in methods}
    mismatches = {
        name: described(value, "Parameters") ^ (set(inspect.signature(value).parameters) - {"self"})
        for name, value in callables.items()
    }
    assert {name: wrong for name, wrong in mismatches.items() if wrong} == {}


def test_every_name_member_and_field_is_documented(classes):
    missing = [name for name, value in PUBLIC.items() if not value.__doc__]
    for name, cls in classes.items():
        for member, rest in members(cls).items():
            value = getattr(cls, member, None)
            if rest or isinstance(value, property):
                documented = bool(inspect.getdoc(value))
            else:
                documented = any(member in described(base, "Attributes") for base in cls.__mro__)
            missing += [] if documented else [f"{name}.{member}"]
    assert missing == []


@pytest.mark.filterwarnings("ignore::UserWarning")  # about how little data this is
def test_every_fitted_attribute_is_documented():
    X = np.random.default_rng(0).normal(size=(20, 2))
    labels, costs = np.arange(20) % 2, np.abs(X)
    dummy = DummyClassifier()
    models = [
        co.CVaRAllocator(l2=1).fit(X, costs),
        co.CVaRClassifier(l2=1).fit(X, labels),
        co.CVaREnsemble(n_rounds=0).fit(X, costs),
        co.CVaRPolicy(l2=1).fit(X, costs),
        co.CVaRPortfolio().fit(X),
        co.CVaRRegressor(l2=1).fit(X, labels),
        co.ForecastPolicy(dummy, cv=2).fit(X, costs),
        co.PlugInPolicy(dummy, 1 - np.eye(2)).fit(X, labels),
        co.baselines.Alternating(co.CVaRPolicy(l2=1), max_iter=1).fit(X, costs),
        co.baselines.BoostingAllocator(n_rounds=1, max_iter=1).fit(X, costs),
        co.baselines.CostProportionate(dummy).fit(X, costs),
        co.baselines.CostSensitivePerceptron().fit(X, costs),
        co.baselines.MetaRisk(max_iter=1).fit(X, costs),
        co.imbalanced.CostMatrixSearch(dummy, cv=2).fit(X, labels),
        co.imbalanced.ExpectedCostMLP(n_epochs=1).fit(X, labels),
    ]
    assert set(map(type, models)) == {each for each in PUBLIC.values() if hasattr(each, "fit")}
    missing = [
        f"{type(model).__name__}.{name}"
        for model in models
        for name in vars(model).keys() - described(type(model), "Attributes")
        if name.endswith("_") and name[0] != "_" and name != "n_features_in_"  # scikit-learn's own
    ]
    assert missing == []


def test_the_reference_has_every_name_result_and_member(classes):
    # By name, as collecting doctests can run a module again and so define its classes twice.
    entries = {(entry.value.__module__, entry.name) for entry in reference.find_entries()}
    wanted = {*PUBLIC.values(), *classes.values()} - set(MODULES)
    assert entries >= {(value.__module__, value.__name__) for value in wanted}
    for cls in classes.values():
        assert set(members(cls)) <= {*reference.members(cls), *reference.attributes(cls)}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_nothing_else_looks_public(module):
    assert [name for name in dir(module) if not name.startswith("_")] == sorted(module.__all__)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_no_other_file_looks_public(package):
    folder = Path(package.__file__).parent
    sources = [*folder.glob("*.py"), *(path.parent for path in folder.glob("*/__init__.py"))]
    public = {path.stem for path in sources if not path.name.startswith("_")}
    assert public <= {*package.__all__, "verify"}  # which is a command, and has no public names


def test_importing_and_solving_load_no_heavy_library():
    code = (
        "import sys, cvar_opt\n"
        "cvar_opt.minimize_cvar([[4, 0], [0, 2], [0, 0], [0, 0]], 0.75)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "numpy" in loaded
    assert not {"cvxpy", "sklearn", "matplotlib", "pandas", "dask"} & set(loaded)
