"""Estimate: tallies and settings give log evidence. One family a file."""
