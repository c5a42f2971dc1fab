"""CVaR and the mean of a loss: the terms that have rows."""
