"""Inner solvers: a small `Program` in; a point, multipliers and a status out.

They know nothing of screening, units or certificates.
"""
