"""Costs that were logged only for the action taken: reading them, judging a rule, forecasting."""
