"""Check and time whole mandates: ``python -m benchmarks.mandates``."""
