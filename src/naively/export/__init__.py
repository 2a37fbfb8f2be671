"""A model in other forms: a query, a page, or a smaller file."""
