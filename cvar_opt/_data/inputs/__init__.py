"""Checks of what users pass in, and the one rule for labels."""
