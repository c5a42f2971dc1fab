"""Small, repeated and capped solves, each timed in turn with its peers."""
