"""`PlugInPolicy` and `ForecastPolicy`: forecast the costs, then take the least risky action."""
