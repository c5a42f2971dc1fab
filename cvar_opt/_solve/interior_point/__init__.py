"""The interior point method, for any program in the standard form."""
