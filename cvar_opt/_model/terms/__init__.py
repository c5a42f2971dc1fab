"""The terms that objectives and limits are sums of. A new one is one new file.

A file holds what users write (an `Atom`), and what that becomes once the problem's variables are
known (a `Term`). The judge and the solvers loop over terms, and never ask which kind one is.
"""
