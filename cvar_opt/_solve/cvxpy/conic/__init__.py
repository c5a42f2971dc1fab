"""Solving the cone program that CVXPY compiles, in any units. Start at `backend.py`."""
