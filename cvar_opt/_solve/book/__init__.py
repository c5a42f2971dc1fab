"""One action for each of many examples, so that the tail of their total cost is small."""
