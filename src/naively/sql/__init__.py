"""A model as a SQL query."""
