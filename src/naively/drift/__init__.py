"""Comparing a batch of new rows with the training rows, column by column."""
