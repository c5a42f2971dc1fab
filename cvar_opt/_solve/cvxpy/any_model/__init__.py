"""`solve_cvxpy`: any CVXPY model with a CVaR in it, solved on merged rows."""
