"""Text as the kernel reads it: strings in place, and their tokens."""
