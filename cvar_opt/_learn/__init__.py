"""Decision rules learned from examples, as scikit-learn estimators."""
