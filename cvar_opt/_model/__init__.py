"""What a problem is: terms, losses and constraints, and their standard form. It solves nothing."""
