"""Decisions about portfolios. Each is a short loop over a `Workspace`."""
