"""Solving in rounds, each on the rows, columns and limits that are likely to matter."""
