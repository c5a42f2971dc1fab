"""Decision rules learned from examples, as scikit-learn estimators.

The estimators are in `joint`, `ensemble` and `policies`. Each states a problem for `_solve`, and
holds no solver. They share `base`, `costs`, `features` and `validation`.
"""
