"""What a model has learned, as `show` and `train` print it."""
