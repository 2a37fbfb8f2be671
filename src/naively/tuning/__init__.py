"""Choosing what to count, and how to read the counts."""
