"""Passes over all rows, for each kind of array. A new kind is a backend, named in `choice.py`."""
