"""The losses. A new one is one new file, and works on every solver."""
