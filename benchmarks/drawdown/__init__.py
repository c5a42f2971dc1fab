"""The least CDaR, beside HiGHS on the sparse linear program."""
