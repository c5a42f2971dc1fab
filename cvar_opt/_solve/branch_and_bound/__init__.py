"""The search over which variables are held, for `max_assets` and `min_position`."""
