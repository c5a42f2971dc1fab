"""Passes over all rows, for each kind of array. A new kind is one new backend."""
