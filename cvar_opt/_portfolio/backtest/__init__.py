"""Portfolios through time: `CVaRPortfolio` and `walk_forward`. Only the first needs sklearn."""
