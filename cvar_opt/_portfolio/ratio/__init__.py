"""The portfolio with the most excess return for its CVaR."""
