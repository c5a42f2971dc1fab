"""Everything that proposes a point and multipliers. Start at `workspace.py`."""
