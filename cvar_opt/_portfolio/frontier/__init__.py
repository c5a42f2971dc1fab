"""The efficient frontier between the least CVaR and the least mean."""
