"""A solver that needs only products with the features, for large linear models."""
