"""Reading and writing lists of locations, captures and URLs."""
