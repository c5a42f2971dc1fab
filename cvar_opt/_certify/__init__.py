"""The judge: what a point and some multipliers prove. It imports no solver and trusts none."""
