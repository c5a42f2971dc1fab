"""Cross-validation: the folds that every estimator uses, and predictions on held-out rows."""
