"""Models of each example's outcome and costs, from which the policies decide."""
