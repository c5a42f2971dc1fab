"""Saved solutions, in the format of docs/file-format.md, and the migration of pickles."""
