"""Comparing rules on held-out rows: `compare` and `cvar_bound`."""
