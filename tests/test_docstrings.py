"""Run the examples of the public classes. Their public `__module__` hides them from pytest."""

import doctest
import importlib
import pkgutil

import pytest

import cvar_opt as co


def public_classes():
    """Yield each public class, with the module that defines it."""
    for found in pkgutil.walk_packages(co.__path__, "cvar_opt."):
        if found.ispkg or found.name.endswith(("_build", "kernel")):
            continue
        module = importlib.import_module(found.name)
        source = module.__loader__.get_source(found.name)
        for name, value in vars(module).items():
            is_own = isinstance(value, type) and f"\nclass {name}" in source
            if is_own and value.__name__ == name and value.__module__ != found.name:
                yield pytest.param(value, module, id=name)


@pytest.mark.parametrize(("cls", "module"), list(public_classes()))
def test_the_examples_of_a_public_class(cls, module):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(cls, module=False, globs=dict(vars(module))):
        assert runner.run(example).failed == 0
