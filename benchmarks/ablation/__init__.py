"""Turn off each outcome and each finishing pass of the native solver, and see what is lost."""
