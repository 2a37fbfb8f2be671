"""Results laid out for a terminal, a notebook or an Arrow table."""
