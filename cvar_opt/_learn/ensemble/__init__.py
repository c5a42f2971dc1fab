"""`CVaREnsemble`: a mixture of base rules, grown by column generation."""
