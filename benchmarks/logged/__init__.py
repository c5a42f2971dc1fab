"""Rules that are learned, and judged, from costs logged only for the action taken."""
