"""`ForecastPolicy`: forecast each example's costs from a cost table, then decide."""
