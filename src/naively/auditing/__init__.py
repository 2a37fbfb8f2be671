"""Finding rows whose label is probably wrong."""
