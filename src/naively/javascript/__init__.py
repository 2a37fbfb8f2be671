"""A model as JavaScript: the scorer in runtime/, and the data that it reads."""
