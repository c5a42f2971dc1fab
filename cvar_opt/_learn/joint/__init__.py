"""Linear and kernel models that are fitted together with the VaR, as one certified `Problem`."""
