"""A Naive Bayes classifier for text and tables."""
