"""The standard form: the small program, made of a few kinds of block, that inner solvers take."""
