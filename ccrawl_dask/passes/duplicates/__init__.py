"""Finding documents with the same or nearly the same text, and choosing the one to keep."""
