"""Let the pickles of earlier releases find the classes that have moved.

A pickle names each class by its module. Releases 1.0 and 1.1 named private modules, so importing
one of those gives a stand-in, which looks each name up where it lives now.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "cvar_opt."

#: From an old path to the new one. A class that left its module's other classes has its own entry.
MOVED = {
    "_backtest.estimator": "_portfolio.backtest.estimator",
    "_certificate": "_certify.certificate",
    "_comparison.table": "_learn.comparison.table",
    "_costs.scorer": "_learn.costs.scorer",
    "_estimators.classifier": "_learn.joint.classifier",
    "_estimators.deciding.explanation": "_learn.policies.explanation",
    "_estimators.deciding.lagrangian": "_solve.decomposition.lagrangian",
    "_estimators.deciding.limits": "_solve.decomposition.problem",
    "_estimators.deciding.scenarios": "_solve.decomposition.scenarios",
    "_estimators.ensemble": "_learn.ensemble.estimator",
    "_estimators.ensemble_tree": "_learn.ensemble.tree",
    "_estimators.features": "_learn.joint.features",
    "_estimators.forecast.costs": "_learn.forecast.costs",
    "_estimators.forecast.encoding": "_learn.features.encoding",
    "_estimators.forecast.policy": "_learn.policies.forecast",
    "_estimators.forecast.regression": "_learn.forecast.regression",
    "_estimators.joint": "_learn.joint.cost_rules",
    "_estimators.plug_in": "_learn.policies.plug_in",
    "_estimators.regressor": "_learn.joint.regressor",
    "_estimators.rule_frontier": "_learn.validation.rule_frontier",
    "_labels": "_data.inputs.labels",
    "_losses.groups": "_model.losses.groups",
    "_losses.linear": "_model.losses.linear",
    "_losses.linear.LinearRows": "_model.losses.linear_rows.LinearRows",
    "_losses.margin": "_model.losses.margin",
    "_losses.maximum": "_model.losses.linear",
    "_losses.maximum_rows": "_model.losses.maximum_rows",
    "_losses.piecewise": "_model.losses.piecewise",
    "_losses.simplex_hinge": "_model.losses.simplex_hinge",
    "_rows.dask": "_data.rows.dask",
    "_rows.device": "_data.rows.device",
    "_rows.host": "_data.rows.host",
    "_rows.sparse": "_data.rows.sparse",
    "_terms.absolute": "_model.terms.absolute",
    "_terms.algebra": "_model.terms.algebra",
    "_terms.linear": "_model.terms.linear",
    "_terms.quadratic": "_model.terms.quadratic",
    "_terms.risk": "_model.terms.risk.atoms",
    "_terms.risk.scenarios": "_model.terms.risk.scenarios",
    "_terms.variables": "_model.terms.variables",
}


class _StandIns(MetaPathFinder, Loader):
    """Python asks it last, so only for a module that is no longer there."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        old = name.removeprefix(_PACKAGE) + "."
        is_known = name.startswith(_PACKAGE) and any(f"{each}.".startswith(old) for each in MOVED)
        return ModuleSpec(name, self, is_package=True) if is_known else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved, module.__name__.removeprefix(_PACKAGE))


def _moved(module: str, name: str) -> Any:
    if f"{module}.{name}" in MOVED:
        module, _, name = MOVED[f"{module}.{name}"].rpartition(".")
    elif module in MOVED:
        module = MOVED[module]
    else:
        raise AttributeError(name)
    return getattr(import_module(_PACKAGE + module), name)


def install_migration() -> None:
    """Make the old modules importable."""
    sys.meta_path.append(_StandIns())
