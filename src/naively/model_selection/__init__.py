"""Cross-validation, and the ways to split rows into folds."""
