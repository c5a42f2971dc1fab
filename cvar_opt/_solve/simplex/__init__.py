"""The compiled simplex, for programs that are piecewise linear. It is optional at install."""
