"""How like the training rows new rows are."""
