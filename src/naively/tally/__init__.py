"""Count: tallies that add and subtract."""
