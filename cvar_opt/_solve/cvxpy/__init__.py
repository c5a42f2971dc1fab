"""All that goes through CVXPY: its solvers on our problems, and `solve_cvxpy` on a user's."""
