"""What a solve returns, in the terms in which the user stated the problem."""
