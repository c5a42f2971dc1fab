"""What the estimators share: reading X and y, wrapping other learners, caps and advice."""
